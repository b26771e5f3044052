"""What the site has set in the unit and its drop-ins, through a change of source and back, under the real systemd."""

import pytest

from .machine import new_version

PACKAGED = "/usr/lib/systemd/system/containerd.service"
SITE = "LimitMEMLOCK=infinity\nCPUWeight=50\nEnvironment=HTTPS_PROXY=http://me:hunter2@proxy.example.test\n"
PROPERTIES = ("LimitMEMLOCK", "CPUWeight", "Environment", "OOMScoreAdjust", "LimitNOFILESoft")


def settings(machine):
    arguments = machine.out(f"tr '\\0' ' ' < /proc/{machine.unit('MainPID')}/cmdline").partition(" ")[2]
    return {"arguments": arguments, **{name: machine.unit(name) for name in PROPERTIES}}


@pytest.mark.parametrize(
    ("path", "directory", "source"),
    [
        ("/etc/systemd/system/containerd.service", "/usr/local/bin", "docker"),
        ("/usr/local/lib/systemd/system/containerd.service", "/usr/local/bin", "distro"),
        (PACKAGED, "/usr/bin", "tarball"),
        (PACKAGED, "/usr/bin", "keep"),
    ],
    ids=["kubespray-like", "as-upstream-documents", "package-to-tarball", "package-edited-in-place"],
)
def test_the_sites_unit_settings_survive(boot, path, directory, source):
    machine = boot()
    node = machine.node
    start = f"ExecStart={directory}/containerd --log-level warn\n"
    node.write(path, node.read(PACKAGED).replace("ExecStart=/usr/bin/containerd\n", start + SITE))
    # The drop-in overrules the unit, and has to go on doing so.
    drop_in = f"[Service]\nCPUWeight=70\nExecStartPre={directory}/ctr --version\n"
    node.write("/etc/systemd/system/containerd.service.d/00-site.conf", drop_in)
    node.sh(
        f"cp -n /usr/bin/containerd* /usr/bin/ctr {directory}; systemctl daemon-reload; systemctl restart containerd"
    )
    before, files = settings(machine), machine.out("systemctl cat containerd")
    assert (before["LimitMEMLOCK"], before["CPUWeight"], before["arguments"]) == ("infinity", "70", "--log-level warn")

    machine.containerd(version=new_version(), source=source, download_only=True)
    machine.journal("staged", target={"containerd": new_version()})
    machine.journal("changing")
    result = machine.containerd("--diff", "-v", version=new_version(), source=source, offline=True)
    assert "containerd-unit-settings-kept" in [item["id"] for item in result["findings"]]
    assert "+LimitMEMLOCK=infinity" in machine.output
    assert "hunter2" not in machine.output
    assert (settings(machine), machine.facts()["running_version"]) == (before, new_version())
    assert not machine.containerd(version=new_version(), source=source)["changed"]

    machine.journal("restoring")
    assert (settings(machine), machine.out("systemctl cat containerd")) == (before, files)
