"""What the site has around the driver goes with it, forward and back: fabric configs and DKMS modules."""

import os
import time

import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.errors import RolloutError
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.driver.install import ensure_driver
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.journal.edits import tracking
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.observe import Observer
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.packages import (
    Request,
    Staged,
    Transaction,
    package_manager,
)
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.packages.delivery import Mode
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.packages.dnf import Dnf
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.system import System
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.verify.checks import host_checks
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.verify.model import Expected
from ansible_collections.gpufleet.rollout.plugins.module_utils.version import find_version
from tests.unit.node.fake_host import KERNEL, FakeHost
from tests.unit.node.gpu_node import GpuNode
from tests.unit.node.test_journal import NEW, OLD, AptNode, Killed, journal

CONFIG = "/usr/share/nvidia/nvswitch/fabricmanager.cfg"
PEERS = "/etc/nvidia-imex/nodes_config.cfg"
EDITED = "FABRIC_MODE=1\n"
MODULE = f"/lib/modules/{KERNEL}/updates/dkms/nvidia.ko"
BUILD = f"/var/lib/dkms/nvidia-fs/2.26.6/{KERNEL}/x86_64/module/nvidia-fs.ko"
WHICH = ["-m", "nvidia-fs", "-v", "2.26.6", "-k", KERNEL]


class Node(AptNode):
    """Each change of driver overwrites Fabric Manager's config and removes IMEX's peers."""

    builds = True

    def __init__(self, root):
        super().__init__(root)
        self.program("dpkg", lambda argv: f"??5??????   {CONFIG}\n" * (self.read(CONFIG) != self.shipped))
        self.program("modinfo", lambda argv: f"filename: {MODULE}\nversion: {self.version}\nlicense: MIT\n")
        self.program("dkms", self._dkms).put(f"/boot/vmlinuz-{KERNEL}").unpack()

    @property
    def version(self):
        return "580.178.04" if "nvidia-dkms-580-open" in self.packages else "535.261.03"

    @property
    def shipped(self):
        return f"# {self.version}\nFABRIC_MODE=0\n"

    def unpack(self):
        self.path(PEERS).unlink(missing_ok=True)
        if self.exists(BUILD):
            os.utime(self.path(BUILD), (time.time() - 60,) * 2)
        return self.put(CONFIG, self.shipped).put(MODULE, self.version)

    def with_nvidia_fs(self, loaded=True):
        for version in ("2.9.0", "2.26.6"):
            self.put(f"/var/lib/dkms/nvidia-fs/{version}/source/dkms.conf")
        return self.put(BUILD, self.version).put("/proc/modules", "nvidia_fs 1 0 - Live 0x0\n" * loaded)

    def _listing(self, argv):
        if "--search" in argv:
            return f"nvidia-fabricmanager: {CONFIG}\n" if CONFIG in argv else (1, "", "no path found")
        return super()._listing(argv)

    def _apt(self, argv):
        super()._apt(argv)
        if "install" in argv:
            self.unpack()

    def _dkms(self, argv):
        if argv[0] == "unbuild":
            self.path(BUILD).unlink()
        elif not self.builds:
            return 10, "", "Bad return status"
        elif not self.exists(BUILD):
            self.put(BUILD, self.version)
        return ""


@pytest.fixture
def node(tmp_path):
    return Node(tmp_path)


def upgrade(node, lives=None):
    system = System(node)
    packages = package_manager(node, system.os)
    notes = {"flavor": "open", "services": []}
    staged = Staged(Transaction(Request("driver", {}), NEW, []), find_version("580.178.04"), "/s", {}, {}, notes)

    def apply(_staged):
        node.install(NEW).unpack()
        node.lives, packages._installed = lives, None

    packages.require_staged = packages.staged = lambda *_: staged
    packages.apply = apply
    params = {"version": "580", "flavor": "open", "source": "keep", "kernel_modules": "auto"}
    with tracking(node):
        return ensure_driver(system, packages, {**params, "package_names": None, "cdmm": None}, Mode(offline=True))


def begin(node):
    journal(node, "staged")
    journal(node, "changing")


def test_edits_survive_the_upgrade_and_later_ones_the_rollback(node):
    begin(node.put(CONFIG, EDITED).put(PEERS, "10.0.0.1\n", 0o600))
    upgrade(node)
    assert (node.read(CONFIG), node.read(PEERS), node.path(PEERS).stat().st_mode & 0o777) == (
        EDITED,
        "10.0.0.1\n",
        0o600,
    )
    assert not upgrade(node)["changed"]
    journal(node.put(PEERS, "10.0.0.2\n"), "restoring")
    assert (node.packages, node.read(CONFIG), node.read(PEERS)) == (OLD, EDITED, "10.0.0.2\n")


def test_a_config_that_nobody_edited_follows_its_package(node):
    begin(node)
    upgrade(node)
    assert "# 580" in node.read(CONFIG)
    journal(node, "restoring")
    assert "# 535" in node.read(CONFIG)
    assert not node.ran("dkms")


@pytest.mark.parametrize("resume", [upgrade, lambda node: journal(node, "restoring")])
def test_a_run_killed_after_the_packages_loses_nothing(node, resume):
    begin(node.put(CONFIG, EDITED).with_nvidia_fs())
    with pytest.raises(Killed):
        upgrade(node, lives=0)
    assert node.read(CONFIG) == node.shipped
    resume(node)
    assert (node.read(CONFIG), node.read(BUILD)) == (EDITED, node.version)


@pytest.mark.parametrize(
    ("rc", "output", "as_shipped"),
    [
        (0, "", True),
        (1, "S.5......    /usr/bin/other\n", True),
        (1, f"S.5......  c {CONFIG}\n", False),
        (1, f"file {CONFIG} is not owned by any package\n", False),
        (1, "", False),
    ],
)
def test_what_rpm_says_of_a_file(tmp_path, rc, output, as_shipped):
    assert Dnf(FakeHost(tmp_path).program("rpm", output, rc)).is_as_shipped(CONFIG) is as_shipped


def test_a_module_that_links_against_the_driver_is_rebuilt_both_ways_and_once(node):
    begin(node.with_nvidia_fs())
    upgrade(node)
    upgrade(node)
    assert (node.read(BUILD), node.ran("dkms")) == ("580.178.04", [["unbuild", *WHICH], ["install", "--force", *WHICH]])
    journal(node, "restoring")
    assert node.read(BUILD) == "535.261.03"
    assert not journal(node, "restoring")["changed"]


def test_a_loaded_module_that_does_not_build_fails_the_upgrade_and_comes_back(node):
    begin(node.with_nvidia_fs())
    node.builds = False
    with pytest.raises(RolloutError, match=r"nvidia-fs 2\.26\.6 is in use.*Bad return status.*make\.log"):
        upgrade(node)
    node.builds = True
    journal(node, "restoring")
    assert node.read(BUILD) == "535.261.03"


def test_an_unused_module_that_does_not_build_stops_nothing(node):
    begin(node.with_nvidia_fs(loaded=False))
    node.builds = False
    assert upgrade(node)["version"] == "580.178.04"
    assert journal(node, "restoring")["journal"]["state"] == "restoring"


def starts(node):
    return [call for call in node.ran("systemctl") if call[0] in ("start", "restart")]


def with_fabric_manager(node):
    unit = "nvidia-fabricmanager.service"
    return node.program("systemctl").symlink(f"/etc/systemd/system/multi-user.target.wants/{unit}", f"/lib/{unit}")


def test_fabric_manager_is_started_where_the_loaded_driver_stays(node):
    upgrade(with_fabric_manager(node).with_driver("580.178.04"))
    assert starts(node) == [["start", "nvidia-fabricmanager"]]


def test_a_rollback_before_the_reboot_starts_fabric_manager_with_the_sites_config(node):
    begin(with_fabric_manager(node).put(CONFIG, EDITED))
    upgrade(node)
    assert not starts(node)
    journal(node, "restoring")
    assert starts(node) == [["restart", "nvidia-fabricmanager"]]


@pytest.mark.parametrize(("rc", "status"), [(0, "passed"), (3, "failed")])
def test_a_completed_fabric_does_not_excuse_a_fabric_manager_that_has_stopped(tmp_path, rc, status):
    node = with_fabric_manager(GpuNode(tmp_path)).put("/proc/driver/nvidia-nvswitch/devices/0/information")
    for card in node.cards:
        card["fabric"] = "Completed, Success"
    checks = host_checks(Observer(node.program("systemctl", rc=rc)), Expected())
    assert next(check.status for check in checks if check.name == "fabric") == status


def test_the_options_of_a_renamed_module_outlast_its_name(node):
    path = "/etc/modprobe.d/gpufleet-rollout-options.conf"
    lines = ["#options nvidia-tesla-535 A=1", "options nvidia_tesla_535 B=2", "options nvidia-tesla-535-uvm C=3"]
    node.put("/etc/modprobe.d/nvidia-options.conf", "\n".join(lines))
    renamed = MODULE.replace("nvidia.ko", "nvidia-tesla-535.ko")
    node.program("modinfo", lambda argv: f"filename: {renamed}\nversion: {node.version}\nlicense: MIT\n")
    begin(node)
    upgrade(node)
    assert (node.read(path) or "").splitlines()[1:] == ["options nvidia B=2", "options nvidia-uvm C=3"]
    journal(node, "restoring")
    assert not node.exists(path)
