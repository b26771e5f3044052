"""The distribution's containerd, with its real daemon."""

import pytest

from .machine import CONFIG, CRI, new_version, old_version

RUNTIME, IMAGES = "io.containerd.cri.v1.runtime", "io.containerd.cri.v1.images"
PASSWORD = "correct-horse-battery"


@pytest.mark.sample
def test_an_upgrade_is_staged_quietly_then_applied_offline_and_keeps_the_sites_settings(boot):
    machine = boot(python39=True)
    machine.append(f"[{CRI}.registry.configs.'private.example.test'.auth]\n  password = '{PASSWORD}'\n")
    config, state, limit = machine.node.read(CONFIG), machine.state(), machine.unit("LimitNOFILESoft")

    assert machine.containerd(version=new_version(), download_only=True)["changed"]
    assert machine.state() == state

    machine.lab.fault("repository-down")
    result = machine.containerd("-vvv", "--diff", version=new_version(), offline=True)
    assert (result["previous"], result["version"], result["restarted"]) == (old_version(), new_version(), True)
    assert "+  BinaryName" in machine.output
    assert PASSWORD not in machine.output + machine.out("journalctl --no-pager")

    assert machine.node.read(CONFIG).startswith(config)
    plugins = machine.dump()
    assert plugins[IMAGES]["registry"]["configs"]["private.example.test"]["auth"]["password"] == PASSWORD
    assert plugins[IMAGES]["registry"]["mirrors"]["docker.io"]["endpoint"] == ["https://mirror.example.test"]
    assert plugins[RUNTIME]["cni"]["bin_dirs"] == ["/usr/lib/cni"]
    assert sorted(plugins[RUNTIME]["containerd"]["runtimes"]) == ["nvidia", "runc"]
    assert machine.unit("LimitNOFILESoft") == limit != "1024"

    facts = machine.facts()
    assert (facts["running_version"], facts["cri_serving"], facts["pinned"]) == (new_version(), True, True)
    assert PASSWORD not in machine.output
    state = machine.state()
    assert not machine.containerd(version=new_version())["changed"]
    assert machine.state() == state


def test_check_mode_shows_the_change_and_writes_nothing(boot):
    machine = boot()
    state = machine.state()
    assert machine.containerd("--check", "--diff", version=new_version())["changed"]
    assert f"+containerd {new_version()}" in machine.output
    assert "runtimes.nvidia" in machine.output
    assert machine.state() == state
    assert machine.out("ls -d /var/*/gpufleet-rollout* /var/tmp/gpufleet* /run/gpufleet* 2>/dev/null || true") == ""


def test_a_pin_restarts_nothing_and_keeps_a_distribution_update_away(boot):
    machine = boot()
    pid = machine.unit("MainPID")
    assert machine.containerd(version=old_version(), configure=False)["changed"]
    machine.node.sh("apt-get -q update && apt-get -qy upgrade")
    assert (machine.unit("MainPID"), machine.facts()["version"]) == (pid, old_version())


def test_refusals_name_the_cause_and_change_nothing(boot):
    machine = boot()
    config = machine.node.read(CONFIG)
    assert f"It offers: {old_version()}, {new_version()}" in machine.refusal(version="9.9")
    assert "quotes" in machine.refusal(version=2.1)
    assert "download_only" in machine.refusal(version=new_version(), offline=True)
    machine.node.write(CONFIG, config + f'password = "{PASSWORD}\n')
    assert "not valid TOML" in machine.refusal(version=new_version())
    assert PASSWORD not in machine.output
    machine.node.write(CONFIG, f"version = 2\n[{CRI}.containerd]\nsnapshotter = 'aufs'\n")
    assert "aufs" in machine.refusal(version=new_version())
    machine.node.write(CONFIG, config + "[plugins.'io.containerd.gc.v1.scheduler']\npause_threshold = 'often'\n")
    assert f"containerd {new_version()} cannot use" in machine.refusal(version=new_version(), download_only=True)
    machine.node.write(CONFIG, config)
    machine.node.sh("apt-mark hold containerd")
    assert "apt-mark hold" in machine.refusal(version=new_version())


def test_an_active_unit_with_dead_cri_is_a_failure_and_the_config_is_put_back(boot):
    machine = boot()
    # Valid TOML that `config dump` takes, and that the CRI plugin refuses at its next start.
    config = machine.node.read(CONFIG).replace("disable_apparmor", "stream_idle_timeout = 'soon'\n  disable_apparmor")
    machine.node.write(CONFIG, config)
    result = machine.attempt()
    assert result["failed"]
    assert "invalid stream idle timeout" in result["msg"]
    assert machine.node.read(CONFIG) == config
    assert machine.unit("ActiveState") == "active"
    assert not machine.facts()["cri_serving"]


def test_when_only_the_edited_config_fails_cri_serves_again_on_the_old_one(boot):
    machine = boot()
    config = machine.node.read(CONFIG)
    guard = f"[Service]\nRestart=no\nExecStartPre=/bin/sh -c '! grep -q nvidia {CONFIG}'\n"
    machine.node.write("/etc/systemd/system/containerd.service.d/site.conf", guard)
    assert "containerd serves CRI with it." in machine.attempt()["msg"]
    assert machine.node.read(CONFIG) == config
    assert machine.facts()["cri_serving"]


def test_a_run_that_died_before_the_restart_is_finished(boot):
    machine = boot()
    machine.node.write("/usr/sbin/policy-rc.d", "#!/bin/sh\nexit 101\n")
    machine.node.sh("chmod +x /usr/sbin/policy-rc.d; apt-get -q update")
    machine.node.sh("apt-get -qy -o Dpkg::Options::=--force-confold install containerd")
    facts = machine.facts()
    assert (facts["version"], facts["running_version"], facts["restart_owed"]) == (new_version(), old_version(), True)
    assert machine.containerd(version=new_version(), offline=True, configure=False)["restarted"]
    facts = machine.facts()
    assert (facts["running_version"], facts["restart_owed"]) == (new_version(), False)


def test_a_migrated_config_with_converted_registries_runs_pods(boot):
    machine = boot(cluster=True)
    machine.append(f'[{CRI}.registry.configs."mirror.example.test".tls]\n  insecure_skip_verify = true\n')
    machine.containerd(version=new_version(), migrate_config=True, default_runtime=True)
    config = machine.node.read(CONFIG)
    assert config.startswith("# Site settings")
    assert "version = 3" in config
    assert len(config.splitlines()) < 40
    assert machine.dump()[RUNTIME]["containerd"]["default_runtime_name"] == "nvidia"
    pull = machine.node.sh("ctr images pull --hosts-dir /etc/containerd/hosts.d docker.io/library/a:1", check=False)
    assert "https://mirror.example.test/v2/library/a" in pull.stdout + pull.stderr + machine.out(
        "journalctl -u containerd"
    )
    machine.run_pod("after")
    assert not machine.containerd(migrate_config=True, default_runtime=True)["changed"]


def test_cdi_on_1x_goes_into_the_import_that_replaces_the_cri_table(boot):
    machine = boot()
    machine.node.write("/etc/containerd/conf.d/site.toml", machine.node.read(CONFIG))
    machine.node.write(CONFIG, 'version = 2\nimports = ["conf.d/*.toml"]\n')
    machine.containerd()
    cri = machine.dump()["io.containerd.grpc.v1.cri"]
    assert (cri["enable_cdi"], cri["sandbox_image"]) == (True, "registry.example.test/busybox:1")
    assert sorted(cri["containerd"]["runtimes"]) == ["nvidia", "runc"]


def test_converted_registries_go_with_a_rollback_and_no_dormant_file_comes_into_effect(boot):
    machine = boot()
    machine.append(f'[{CRI}.registry.configs."mirror.example.test".tls]\n  insecure_skip_verify = true\n')
    dormant, converted = (f"/etc/containerd/hosts.d/{name}/hosts.toml" for name in ("quay.io", "docker.io"))
    machine.node.write(dormant, '[host."https://retired.example.test"]\n')
    assert dormant in machine.refusal(version=new_version())
    machine.node.sh(f"rm {dormant}")

    machine.containerd(version=new_version(), download_only=True)
    machine.journal("changing", target={"containerd": new_version()})
    machine.containerd(version=new_version(), offline=True)
    machine.journal("done")
    text = machine.node.read(converted)
    machine.node.write(converted, text.replace("mirror.", "rotated."))
    assert converted in machine.module("node_journal", state="restoring")["msg"]
    machine.node.write(converted, text)
    machine.journal("restoring")
    assert machine.out("find /etc/containerd/hosts.d -type f") == ""
