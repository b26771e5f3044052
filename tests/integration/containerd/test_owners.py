"""Nodes whose containerd something else manages. The daemons are real; the owners are only their file layouts."""

from tests.lab import wait_for

from .machine import CONFIG, new_version, old_version

K3S = "/var/lib/rancher/k3s"


def test_kubesprays_config_is_left_alone_while_its_tarball_is_upgraded(boot):
    machine = boot()
    config = machine.node.read(CONFIG)
    machine.containerd(version=old_version(), source="tarball", configure=False)
    machine.node.sh("mkdir -p /etc/kubernetes; cd /etc/kubernetes; touch kubelet.env kubelet-config.yaml")
    fixes = " ".join(item["fix"] for item in machine.containerd(version=new_version())["findings"])
    assert "containerd_additional_runtimes" in fixes
    assert f"containerd_version: {new_version()}" in fixes
    assert machine.node.read(CONFIG) == config
    assert machine.facts()["running_version"] == new_version()


def test_an_embedded_containerd_is_told_from_the_one_beside_it_and_never_replaced(boot):
    machine = boot()
    machine.containerd(version=new_version(), source="tarball", download_only=True)
    config = f"{K3S}/agent/etc/containerd/config.toml"
    machine.node.write(
        config,
        'version = 3\nroot = "/var/lib/containerd/k3s"\nstate = "/run/k3s/containerd"\n'
        '[grpc]\naddress = "/run/k3s/containerd/containerd.sock"\n',
    )
    machine.node.sh(
        f"mkdir -p {K3S}/data/abc/bin; cp /var/cache/gpufleet-rollout/containerd/{new_version()}/c* {K3S}/data/abc/bin;"
        f"systemd-run --unit k3s {K3S}/data/abc/bin/containerd -c {config}"
    )
    wait_for("the embedded containerd", lambda: machine.facts()["cri_serving"])
    facts = machine.facts()
    assert (facts["owner"], facts["version"], facts["config_path"]) == ("k3s", new_version(), config)

    assert "Upgrade k3s instead" in machine.refusal(version="2.3")
    assert "no second one" in machine.refusal(source="tarball")
    state = machine.state()
    result = machine.containerd()
    assert not result["changed"]
    assert "k3s adds it when it starts" in machine.output
    assert machine.state() == state
