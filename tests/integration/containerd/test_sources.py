"""Moving between the distribution's package, Docker's and the tarball, and back."""

import pytest

from .machine import CONFIG, new_version, old_version


def summary(machine):
    facts = machine.facts()
    assert facts["cri_serving"]
    assert not facts["restart_owed"]
    return facts["source"], facts["running_version"], list(facts["packages"])


@pytest.mark.parametrize(
    ("kind", "source", "packages"),
    [
        ("outdated", "tarball", []),
        ("outdated", "docker", ["containerd.io"]),
        ("el", "keep", ["containerd.io"]),
        ("el", "tarball", []),
    ],
)
def test_a_node_moves_to_a_source_survives_a_reboot_and_goes_back(boot, kind, source, packages):
    machine = boot(kind, cluster=True)
    before, config, limit = summary(machine), machine.node.read(CONFIG), machine.unit("LimitNOFILESoft")
    state = machine.state()
    machine.containerd(version=new_version().rpartition(".")[0], source=source, download_only=True)
    assert machine.state() == state
    machine.journal("staged", target={"containerd": new_version()})
    machine.journal("changing")
    machine.containerd(version=new_version(), source=source, offline=True)
    assert not machine.containerd(version=new_version(), source=source)["changed"]

    machine.node.reboot()
    machine.lab.wait_until_ready("gpu1")
    assert summary(machine) == ("docker" if packages else "tarball", new_version(), packages)
    assert machine.node.read(CONFIG).startswith(config)
    assert machine.unit("LimitNOFILESoft") == limit
    assert machine.node.sh("test -e /usr/bin/containerd", check=False).returncode == (0 if packages else 1)
    machine.run_pod("survivor")

    machine.journal("restoring")
    assert summary(machine) == before
    assert machine.node.read(CONFIG) == config
    machine.run_pod("later")
    shims = machine.out("for p in /proc/[0-9]*; do readlink $p/exe; done | grep containerd-shim || true")
    assert "deleted" not in shims
    machine.node.reboot()
    machine.lab.wait_until_ready("gpu1")


def test_a_tarball_is_upgraded_in_place_and_gives_way_to_a_package(boot):
    machine = boot()
    machine.containerd(version=old_version(), source="tarball")
    assert summary(machine) == ("tarball", old_version(), [])
    assert machine.containerd(version=new_version())["source"] == "tarball"
    assert summary(machine) == ("tarball", new_version(), [])
    assert machine.out("command -v runc") == "/usr/local/bin/runc"
    machine.containerd(source="distro")
    machine.node.reboot()
    assert summary(machine) == ("distro", new_version(), ["containerd"])
    assert machine.out("command -v containerd") == "/usr/bin/containerd"


def test_a_tarball_with_another_checksum_or_no_file_is_refused(boot):
    machine = boot()
    assert "Nothing was installed" in machine.refusal(
        version=new_version(), source="tarball", checksum="sha256:" + "0" * 64
    )
    assert "404" in machine.refusal(version="2.1.99", source="tarball")


@pytest.mark.parametrize("source", ["docker", "tarball"])
def test_a_node_without_containerd_gets_one_that_serves_cri(boot, source):
    machine = boot()
    machine.node.sh("apt-get -qy purge containerd runc; rm -rf /etc/containerd")
    assert "Give a version" in machine.attempt()["msg"]
    assert machine.containerd(version=new_version(), source=source)["previous"] is None
    facts = machine.facts()
    assert (facts["cri_serving"], facts["effective"]["runtimes"]) == (True, ["nvidia", "runc"])
    assert machine.unit("UnitFileState") == "enabled"
