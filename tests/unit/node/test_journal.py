import itertools
import json
import stat

import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.errors import RolloutError
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.journal.states import advance
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.journal.store import BACKUPS, JOURNAL, journal_facts
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.steps import exclusive_unless_checking
from tests.unit.node.gpu_node import GpuNode

OLD = {"nvidia-dkms-535": "535.261.03-1", "nvidia-container-toolkit-base": "1.17.8-1"}
NEW = {"nvidia-dkms-580-open": "580.178.04-1", "nvidia-container-toolkit-base": "1.20.0-1"}
TARGET = {"driver": "580.178.04", "toolkit": "1.20.0"}
PIN = "/etc/apt/preferences.d/00-gpufleet-rollout-driver.pref"
SOURCE = "/etc/apt/sources.list.d/gpufleet-rollout-driver.sources"
SPEC = "/etc/cdi/nvidia.yaml"


class Killed(BaseException):
    pass


class AptNode(GpuNode):
    """Its apt installs local files and has no repository. It is killed after `lives` writes or programs."""

    lives = None

    def __init__(self, root):
        super().__init__(root, driver="535.261.03")
        self.program("dpkg-query", self._listing).program("apt-get", self._apt).program("apt-cache").program("dpkg")
        self.program("apt-config").install(OLD).put(PIN, "old pin", 0o640).save_spec(SPEC)

    def install(self, packages):
        self.packages = dict(packages)
        for name, version in packages.items():
            self.put(f"/var/cache/apt/archives/{name}_{version}_amd64.deb", f"{name} {version}")
        return self

    def upgrade(self):
        with exclusive_unless_checking(self, False):
            self.install(NEW).put(PIN, "new pin").put(SOURCE, "new source")
            self.path(SPEC).rename(self.path(f"{SPEC}.disabled"))
        for path in self.glob("/var/cache/apt/archives/*535*"):
            self.remove(path)

    def settings(self):
        return self.packages, {path: data for path, data in self.files().items() if path.startswith("/etc/")}

    def write(self, *args, **options):
        self._tick()
        return super().write(*args, **options)

    def remove(self, path):
        self._tick()
        return super().remove(path)

    def _tick(self):
        if self.lives is not None:
            self.lives -= 1
            if self.lives < 0:
                self.lives = None
                raise Killed

    def _listing(self, argv):
        rows = {"dpkg": "1.22", **self.packages}.items()
        return "".join(f"{name}\tamd64\t{version}\tinstall ok installed\tx\n" for name, version in rows)

    def _apt(self, argv):
        for item in argv[argv.index("install") + 1 :] if "install" in argv else ():
            self._tick()
            if item.endswith(".deb"):
                name, version = self.path(item.removeprefix(str(self.root))).read_text().split()
                self.packages = {**self.packages, name: version}
            else:
                self.packages = {name: version for name, version in self.packages.items() if f"{name}-" != item}


@pytest.fixture
def node(tmp_path):
    return AptNode(tmp_path)


def journal(node, state, check_mode=False, **options):
    unmanaged = {name: {"manage": False} for name in ("driver", "toolkit")}
    defaults = {"state": state, "target": TARGET, "keep": 1, "lock_timeout": 1, "repositories": unmanaged}
    with exclusive_unless_checking(node, check_mode):
        return advance(node, {**defaults, **options}, check_mode)


def upgraded(node):
    journal(node, "staged")
    journal(node, "changing")
    node.upgrade()
    journal(node, "done")
    return node


def test_staging_records_what_works_and_only_root_can_read_it(node):
    record = journal(node, "staged")["journal"]
    before = record["before"]
    assert (record["state"], record["target"], record["unsecured"]) == ("staged", TARGET, [])
    assert (before["driver"], before["toolkit"], before["cdi"], len(before["gpus"])) == (
        "535.261.03",
        "1.17.8",
        True,
        2,
    )
    assert json.loads(node.read(JOURNAL))["schema"] == 1
    assert [stat.S_IMODE(node.path(path).stat().st_mode) for path in (JOURNAL, BACKUPS)] == [0o600, 0o700]


def test_a_rollback_returns_packages_and_files_and_each_state_changes_once(node):
    original = node.settings()
    for state in ("staged", "changing", "done", "restoring", "restored"):
        assert [journal(node, state)["changed"] for _ in range(2)] == [True, False], state
        assert journal_facts(node)["state"] == state
        if state == "changing":
            node.upgrade()
    assert node.settings() == original
    assert stat.S_IMODE(node.path(PIN).stat().st_mode) == 0o640
    assert not journal(node, "restoring")["changed"]


def test_a_rollback_enables_fabric_manager_again(node):
    link, unit = "/etc/systemd/system/multi-user.target.wants/nvidia-fabricmanager.service", "/lib/fabric.service"
    with exclusive_unless_checking(upgraded(node.symlink(link, unit)), False):
        node.remove(link)
    journal(node, "restoring")
    assert node.link(link) == unit


def test_a_kill_at_any_point_of_staging_or_rollback_is_fixed_by_running_again(tmp_path):
    for lives in itertools.count():
        node, kills = AptNode(tmp_path / str(lives)), 0
        original = node.settings()
        for state in ("staged", "changing", "restoring", "restored"):
            node.lives = lives
            try:
                journal(node, state)
            except Killed:
                kills += 1
                journal(node, state)
            node.lives = None
            if state == "changing":
                node.upgrade()
        assert node.settings() == original, lives
        if not kills:
            break
    assert lives > 5


def test_check_mode_writes_nothing_and_shows_the_rollback(node):
    before = node.files()
    assert all(journal(node, state, check_mode=True)["changed"] for state in ("staged", "changing"))
    assert node.files() == before
    before = upgraded(node).files()
    diff = journal(node, "restoring", check_mode=True)["diff"]
    assert "nvidia-dkms-580-open 580.178.04-1\n" in diff["before"]
    assert f"{SOURCE} removed\n" in diff["after"]
    assert node.files() == before


def test_a_resume_keeps_the_first_baseline(node):
    original = node.settings()
    journal(node, "changing")
    node.upgrade()
    assert journal(node, "staged")["journal"]["state"] == "changing"
    assert journal(node, "changing")["journal"]["before"]["driver"] == "535.261.03"
    journal(node, "restoring")
    assert node.settings() == original


def test_only_the_targets_packages_are_saved_until_a_resume_adds_one(node):
    original = node.settings()
    journal(node, "changing", target={"toolkit": "1.20.0"})
    assert not node.glob(f"{BACKUPS}/*/*/nvidia-dkms*")
    journal(node, "staged", target={"driver": "580.178.04"})
    node.upgrade()
    assert journal(node, "restoring")["journal"]["target"] == TARGET
    assert node.settings() == original


def test_what_changed_between_staging_and_the_drain_is_what_comes_back(node):
    journal(node, "staged")
    expected = node.install({**OLD, "nvidia-dkms-535": "535.309.01-1"}).put(PIN, "edited").settings()
    assert journal(node, "changing")["journal"]["before"]["driver"] == "535.309.01"
    node.upgrade()
    journal(node, "restoring")
    assert node.settings() == expected


def test_staging_the_next_upgrade_keeps_the_backup_of_the_last(node):
    original = node.settings()
    assert journal(upgraded(node), "staged")["journal"]["before"]["driver"] == "580.178.04"
    assert journal_facts(node)["state"] == "done"
    journal(node, "restoring")
    journal(node, "restored")
    assert node.settings() == original
    assert node.glob(f"{BACKUPS}/*") == [f"{BACKUPS}/1"]


def test_a_failure_before_any_change_does_not_undo_the_previous_upgrade(node):
    journal(upgraded(node), "staged")
    result = journal(node, "restoring", failure="The disk is full.")
    assert (result["changed"], result["journal"]["before"]["driver"]) == (False, "580.178.04")
    assert not journal(node, "restored")["changed"]
    assert node.packages == NEW


def test_the_reason_for_a_rollback_stays_on_record(node):
    journal(upgraded(node), "restoring", failure="A GPU is missing.")
    assert journal(node, "restored")["journal"]["failure"] == "A GPU is missing."


def test_a_replaced_file_is_kept_beside_the_backup(node):
    journal(upgraded(node), "restoring")
    assert node.read(f"{BACKUPS}/1/replaced{PIN}") == "new pin"


def test_a_linked_file_comes_back_as_a_link_with_its_content(node):
    node.put("/etc/site/pin", "linked").symlink(PIN, "../../site/pin")
    journal(upgraded(node), "restoring")
    assert (node.link(PIN), node.read("/etc/site/pin")) == ("../../site/pin", "linked")


@pytest.mark.parametrize(("keep", "left"), [(1, ["4"]), (3, ["2", "3", "4"])])
def test_backups_are_bounded(node, keep, left):
    for _ in range(4):
        journal(node, "changing", keep=keep)
        journal(node, "done", keep=keep)
    assert [path.rsplit("/", 1)[1] for path in node.glob(f"{BACKUPS}/*")] == left


def test_a_package_that_cannot_be_had_is_named_at_staging(node):
    node.remove("/var/cache/apt/archives/nvidia-dkms-535_535.261.03-1_amd64.deb")
    (reason,) = journal(node, "staged")["journal"]["unsecured"]
    assert reason.startswith("nvidia-dkms-535 535.261.03-1 ")


@pytest.mark.parametrize("lost", ["files/*", "packages-*/nvidia-dkms*"])
def test_a_rollback_that_cannot_end_does_not_begin(node, lost):
    for path in upgraded(node).glob(f"{BACKUPS}/1/{lost}"):
        node.remove(path)
    before = node.settings(), node.read(JOURNAL)
    with pytest.raises(RolloutError, match="Cannot roll back"):
        journal(node, "restoring")
    assert ((node.settings(), node.read(JOURNAL)), node.packages) == (before, NEW)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:200], "not valid JSON"),
        (lambda text: "", "not valid JSON"),
        (lambda text: "[" * 100_000, "not valid JSON"),
        (lambda text: "[]", "not a rollout journal"),
        (lambda text: text + " " * 2**22, "larger than 4 MiB"),
        (lambda text: text.replace('"schema": 1', '"schema": 2'), "schema 2: a newer"),
        (lambda text: text.replace('"done"', '"gone"'), r"current\.state is missing or invalid"),
        (lambda text: text.replace('"done"', '"staged"'), r"current\.state cannot be staged"),
        (lambda text: text.replace('"toolkit": "1.17.8"', '"toolkit": 1.17'), r"current\.before\[toolkit\] is missing"),
        (lambda text: text.replace('"toolkit": "1.17.8"', '"x": 1'), r"current\.before\.toolkit is missing"),
        (lambda text: text.replace('"address"', '"x"'), r"current\.before\.gpus\[0\]\.address is missing"),
    ],
)
def test_a_damaged_or_newer_journal_is_refused_and_kept(node, damage, message):
    before = node.put(JOURNAL, damage(upgraded(node).read(JOURNAL))).files()
    for state in ("staged", "restoring"):
        with pytest.raises(RolloutError, match=message):
            journal(node, state)
    assert node.files() == before


def test_a_journal_that_was_moved_away_does_not_cost_its_backup(node):
    upgraded(node).remove(JOURNAL)
    journal(node, "changing")
    assert node.glob(f"{BACKUPS}/1/packages-*/nvidia-dkms-535*")


@pytest.mark.parametrize(
    ("state", "options", "message"),
    [
        ("restoring", {}, "no journal record to roll back to"),
        ("done", {}, "No upgrade is under way"),
        ("staged", {"keep": 0}, "would delete the backup that a rollback needs"),
        ("staged", {"target": {"drivers": "580"}}, "drivers is not a component"),
        ("staged", {"target": {"toolkit": 1.2}}, "Put the version in quotes"),
    ],
)
def test_bad_requests(node, state, options, message):
    with pytest.raises(RolloutError, match=message):
        journal(node, state, **options)


def test_an_upgrade_cannot_be_recorded_as_rolled_back(node):
    with pytest.raises(RolloutError, match="cannot be recorded as restored: it is done"):
        journal(upgraded(node), "restored")


def test_debians_support_packages_stay_although_the_record_does_not_list_them(node):
    upgraded(node)
    support = {"nvidia-support": "20240109+1", "glx-alternative-nvidia": "1.2.2"}
    node.packages |= support
    journal(node, "restoring")
    assert node.packages == OLD | support
    assert journal(node, "restored")["journal"]["state"] == "restored"


def test_a_maintenance_counts_from_its_end_until_its_rollback_and_saves_no_package(node):
    def take(state, **options):
        journal(node, state, target={}, only_target=True, **options)
        return json.loads(node.read(JOURNAL))["maintenance"]

    assert (take("staged"), take("changing", maintenance="jan"), take("done")) == ([], [], ["jan"])
    assert (take("changing", maintenance="feb"), take("done"), take("done")) == (["jan"], *[["jan", "feb"]] * 2)
    assert (take("restoring"), take("restored"), node.glob(f"{BACKUPS}/*/*/*.deb")) == (["jan"], ["jan"], [])
