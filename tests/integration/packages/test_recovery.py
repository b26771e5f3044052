"""Forward and back from a transaction that failed or was cut short."""

import pytest

OLD, R580 = "535.261.03", "580.178.04"
# dpkg runs the old package's postrm while that package is half unpacked.
KILL_DPKG_ONCE = "#!/bin/sh\nif mkdir /run/killed; then kill -9 $PPID; fi\n"


def begin(gpu):
    gpu.run("driver", version=R580, flavor="open", download_only=True)
    journal = gpu.run(
        "node_journal", state="changing", target={"driver": R580}, repositories="{{ rollout_repositories }}"
    )
    assert journal["journal"]["unsecured"] == []
    gpu.lab.fault("repository-down")


@pytest.mark.parametrize("kind", ["nvswitch", "ubuntu", "ubuntu-prebuilt", "el"])
def test_goes_back_to_the_very_packages_without_a_repository(boot, kind):
    gpu = boot(kind)
    packages = gpu.packages()
    begin(gpu)
    # A build that fails leaves the new packages half configured.
    gpu.node.fault("driver-does-not-build", "580")
    assert gpu.attempt("driver", version=R580, flavor="open", offline=True)["failed"] == (kind != "ubuntu-prebuilt")
    gpu.run("node_journal", state="restoring")
    assert {name: build for name, build in gpu.packages().items() if "versionlock" not in name} == packages
    assert gpu.sh("modinfo -F version nvidia") == OLD
    assert "gpufleet" not in gpu.live_state()[0]


@pytest.mark.parametrize(("state", "version"), [("changing", R580), ("restoring", OLD)])
def test_dpkg_killed_while_unpacking(boot, state, version):
    gpu = boot("outdated")
    begin(gpu)
    gpu.node.write("/var/lib/dpkg/info/libcuda1.postrm", KILL_DPKG_ONCE)
    gpu.sh("chmod +x /var/lib/dpkg/info/libcuda1.postrm")
    assert gpu.attempt("driver", version=R580, flavor="open", offline=True)["failed"]
    assert "half-installed" in gpu.sh("dpkg-query -W -f '${Status}' libcuda1")
    gpu.run("node_journal", state=state)
    assert gpu.sh("dpkg --audit") == ""
    assert (gpu.driver_builds(), gpu.sh("modinfo -F version nvidia")) == ({version}, version)
