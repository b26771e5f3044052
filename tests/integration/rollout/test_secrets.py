"""No secret reaches the terminal, a report or the node's log, at any verbosity and however it is spelt."""

import yaml

from .support import hook, play, statuses

SECRET = "Zq8w"
PASSWORD = f"{SECRET}/{SECRET}@{SECRET}#{SECRET}?{SECRET}%"
CONFIG = "/etc/containerd/config.toml"
CRI = 'plugins."io.containerd.grpc.v1.cri"'


def seen(lab, report):
    files = "".join(path.read_text() for path in (lab.directory / "rollout-report").iterdir())
    logs = lab.node("gpu1").sh("journalctl --no-pager | grep -a ansible").stdout
    return [line[:300] for line in (report["output"] + files + logs).splitlines() if SECRET in line]


def test_passwords_in_mirrors_and_registry_settings(make_lab):
    lab = make_lab(gpu1="outdated", cluster=False)
    node = lab.node("gpu1")
    # Inline TLS settings make the upgrade convert the mirrors, with their credentials, to hosts.toml files.
    config = node.read(CONFIG).replace("//mirror.example.test", f"//ops:{SECRET}%2F{SECRET}@mirror.example.test")
    config += f'[{CRI}.registry.configs."mirror.example.test".tls]\ninsecure_skip_verify = true\n'
    config += f'[{CRI}.registry.configs."mirror.example.test".auth]\npassword = "{PASSWORD}"\n'
    node.write(CONFIG, config + f"# was https://ops:{PASSWORD}@old.example.test\n")
    node.write(
        "/etc/containerd/certs.d/quay.io/hosts.toml", f'[host."https://quay.io".header]\nauthorization = "{SECRET}"\n'
    )
    node.sh("rm /etc/apt/sources.list.d/cuda-* /etc/apt/sources.list.d/nvidia-*")

    inventory = yaml.safe_load(lab.inventory.read_text())
    repositories = inventory["all"]["vars"]["rollout_repositories"]
    for entry in repositories.values():
        entry["url"] = entry["url"].replace("//", f"//ops:{PASSWORD}@")
    lab.inventory.write_text(yaml.safe_dump(inventory))

    lab.fault("repository-down")
    refused = play(lab, "plan", "-vvvv", succeeds=False)
    assert "cannot be read" in refused["verdict"]["headline"]
    assert seen(lab, refused) == []
    lab.fault("repository-down", on=False)

    done = play(lab, "upgrade", "-vvvv", "--diff")
    assert statuses(done) == {"gpu1": "done"}
    assert seen(lab, done) == []
    hosts = "/etc/containerd/hosts.d/docker.io/hosts.toml"
    assert SECRET in node.read(hosts)
    places = "/etc/apt /etc/containerd/hosts.d /var/cache /var/log /var/lib/gpufleet-rollout"
    readable = node.sh(f"grep -rl {SECRET} {places} | xargs -r stat -c '%a %n'").stdout
    assert [line for line in readable.splitlines() if not line.startswith("600")] == []

    leaky = hook(lab, "show-sources", "cat /etc/apt/sources.list.d/gpufleet* >&2; false")
    failed = play(lab, "rollback", succeeds=False, rollout_before_drain=leaky)
    assert ("***@" in failed["nodes"]["gpu1"]["note"], SECRET in failed["nodes"]["gpu1"]["note"]) == (True, False)
