"""Rollback on a node whose containerd config the GPU Operator's toolkit pod rewrites."""

import itertools
import os
import shutil
import time

import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.errors import RolloutError
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.containerd.cri import Cri, Identity
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.journal.store import BACKUPS
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.steps import exclusive_unless_checking

from .operator_node import DROP_IN, IMPORT, MAIN, NEW_CRI, OLD_CRI, OperatorNode
from .test_journal import Killed, journal

SITE = f"""\
# The site's own.
version = 2
oom_score = -9_99

[plugins.'{OLD_CRI}']
max_container_log_line_size = 65536  # for stack traces
containerd.runtimes.runc = {{ runtime_type = 'io.containerd.runc.v2', options = {{ SystemdCgroup = true }} }}
"""
HOSTS_BINARY = "BinaryName = '/usr/bin/nvidia-container-runtime'"
HOSTS_RUNTIME = f"containerd.runtimes.nvidia.options.{HOSTS_BINARY}\n"


@pytest.fixture(autouse=True)
def _cri_serves(monkeypatch):
    monkeypatch.setattr(Cri, "is_serving", lambda self: True)
    monkeypatch.setattr(Cri, "identity", lambda self: Identity("containerd", self._host.packages["containerd"][:-2]))


@pytest.fixture
def node(tmp_path):
    return OperatorNode(tmp_path, SITE)


def upgrade(node, migrate=True, to="2.1.9", after_changing=lambda: None, added=""):
    """Returns the main file as the upgrade found it."""
    for state in ("staged", "changing"):
        journal(node, state, target={"containerd": to})
    after_changing()
    found = node.read(MAIN)
    with exclusive_unless_checking(node, False):
        node.with_containerd(to)
        if migrate:
            version = node.dump("")["version"]
            node.put(MAIN, found.replace("version = 2", f"version = {version}").replace(OLD_CRI, NEW_CRI) + added)
    journal(node, "done")
    return found


def as_released(node):
    """The first release kept no ledger. What is there now was written an hour after its upgrade."""
    node.remove(f"{BACKUPS}/1/ledger.json")
    for path in filter(node.exists, (MAIN, DROP_IN)):
        os.utime(node.path(path), (time.time() + 3600,) * 2)


def edit(node, old, new):
    head, found, tail = node.read(MAIN).partition(old)
    assert found
    node.put(MAIN, head + new + tail)


def assert_refused(node, path=MAIN):
    before = node.settings()
    for check_mode in (True, False):
        with pytest.raises(RolloutError, match=f"{path} has been edited since the upgrade"):
            journal(node, "restoring", check_mode)
    assert node.settings() == before


@pytest.mark.parametrize("cleans_up", [True, False], ids=["cleaned up", "left behind"])
@pytest.mark.parametrize("paused", ["before changing", "after changing", "never"])
@pytest.mark.parametrize(("first", "second"), [("1.17", "1.17"), ("1.17", "1.20"), ("1.20", "1.20")])
def test_the_pods_rewrites_do_not_stop_a_rollback(node, first, second, paused, cleans_up):
    node.pod(first, "start")
    if paused == "before changing":
        node.pod(first, "stop")
    found = upgrade(node, after_changing=lambda: paused == "after changing" and node.pod(first, "stop"))
    node.pod(second, "start")
    if cleans_up:
        node.pod(second, "stop")
    assert [journal(node, "restoring")["changed"] for _ in range(2)] == [True, False]
    assert node.started_with == [(found, None)]


@pytest.mark.parametrize("toolkit", ["1.17", "1.20"])
@pytest.mark.parametrize("ledger", [True, False], ids=["ledger", "released"])
@pytest.mark.parametrize("to", ["2.1.9", "2.3.5"])
def test_a_handwritten_file_returns_with_its_comments(node, toolkit, ledger, to):
    upgrade(node, to=to)
    node.pod(toolkit, "start")
    if not ledger:
        as_released(node)
    journal(node, "restoring")
    assert node.started_with == [(SITE, None)]


def test_without_a_ledger_the_runtime_that_the_upgrade_added_is_no_edit(node):
    upgrade(node, added=SITE.splitlines()[-1].replace("runc =", "nvidia =").replace("true", f"true, {HOSTS_BINARY}"))
    as_released(node.pod("1.20", "start"))
    journal(node, "restoring")
    assert node.started_with == [(SITE, None)]


def test_without_a_ledger_the_plugin_that_the_migration_dropped_is_no_edit(tmp_path):
    dropped = "[plugins.'io.containerd.runtime.v1.linux']\nshim = 'containerd-shim'\n"
    node = OperatorNode(tmp_path, SITE + dropped)
    upgrade(node)
    edit(node, dropped, "")
    as_released(node.pod("1.20", "start"))
    journal(node, "restoring")
    assert node.started_with == [(SITE + dropped, None)]


def test_go_tomls_layout_is_taken_for_the_same_settings(node):
    upgrade(node, added=HOSTS_RUNTIME)
    assert (
        node.pod("1.20", "stop").read(MAIN)
        == f"""\
imports = ["/etc/containerd/conf.d/*.toml"]
oom_score = -999
version = 3

[plugins]

  [plugins."{NEW_CRI}"]
    max_container_log_line_size = 65536

    [plugins."{NEW_CRI}".containerd]

      [plugins."{NEW_CRI}".containerd.runtimes]

        [plugins."{NEW_CRI}".containerd.runtimes.runc]
          runtime_type = "io.containerd.runc.v2"

          [plugins."{NEW_CRI}".containerd.runtimes.runc.options]
            SystemdCgroup = true
"""
    )
    node.path(MAIN).chmod(0o600)
    journal(node, "restoring")
    assert (node.read(MAIN), node.path(MAIN).stat().st_mode & 0o777) == (SITE, 0o600)


@pytest.mark.parametrize(("config", "toolkit"), [(SITE, "1.17"), (None, "1.17"), (None, "1.20")], ids=[0, 1, 2])
def test_a_main_file_that_only_the_pod_moved_to_a_new_version_goes_back(tmp_path, config, toolkit):
    node = OperatorNode(tmp_path, config)
    upgrade(node, migrate=False)
    journal(node.pod(toolkit, "start"), "restoring")
    assert node.started_with == [(config, None)]


EDITS = {
    "changed": ("65536", "32768"),
    "added": ("version = 3", 'version = 3\nstate = "/data"'),
    "removed": ("oom_score = -999\n", ""),
    "an import": ("imports = [", 'imports = ["/etc/site.toml", '),
    "a comment": ("version = 3", "version = 3\n# Ask before changing."),
}


@pytest.mark.parametrize("toolkit", ["1.17", "1.20"])
@pytest.mark.parametrize("ledger", [True, False], ids=["ledger", "released"])
@pytest.mark.parametrize("name", EDITS)
def test_a_persons_edit_among_the_pods_is_refused(node, toolkit, ledger, name):
    upgrade(node)
    edit(node.pod(toolkit, "start"), *EDITS[name])
    if not ledger:
        as_released(node)
    assert_refused(node)


@pytest.mark.parametrize(
    "change",
    [
        ('root = "/var/lib/containerd"', 'root = "/data"'),
        ("enable_cdi = true", "enable_cdi = false"),
        ("SystemdCgroup = true", "SystemdCgroup = false"),
        ("/usr/local/nvidia/toolkit/", "/opt/"),
        ('"nvidia.cdi.k8s.io/*"', '"nvidia.cdi.k8s.io/*", "site/*"'),
        ('default_runtime_name = "nvidia"', 'default_runtime_name = "kata"'),
    ],
    ids=lambda change: change[1],
)
def test_an_edit_of_a_default_or_of_the_pods_runtime_is_refused(node, change):
    upgrade(node)
    edit(node.pod("1.17", "start"), *change)
    assert_refused(node)


def test_an_edit_is_not_missed_in_a_main_file_that_imports_itself(tmp_path):
    node = OperatorNode(tmp_path, f'imports = ["{MAIN}"]\n{SITE}')
    upgrade(node)
    edit(node.pod("1.17", "start"), "65536", "32768")
    assert_refused(node)
    edit(node, "32768", "65536")
    journal(node, "restoring")


def test_a_dump_that_cannot_be_compared_is_refused(node):
    upgrade(node)
    assert_refused(node.pod("1.17", "start").program("containerd", rc=1))


def test_an_import_that_another_drop_in_needs_is_not_dropped(node):
    upgrade(node)
    assert_refused(node.pod("1.20", "start").put(IMPORT.replace("*", "site"), "version = 3\n"))


def test_an_edit_that_merges_is_kept_while_the_drop_in_goes(node):
    upgrade(node, migrate=False)
    edit(node.pod("1.20", "start"), "65536", "32768")
    edited = node.read(MAIN)
    journal(node, "restoring")
    assert node.started_with == [(edited, None)]


def test_a_main_file_that_a_person_moved_to_a_new_version_is_refused(node):
    upgrade(node, migrate=False)
    edit(node, "version = 2", "version = 3")
    assert_refused(node)


def test_the_drop_in_is_shown_and_a_copy_kept(node):
    upgrade(node)
    drop_in, before = node.pod("1.20", "start").read(DROP_IN), node.files()
    assert f"{DROP_IN} removed\n" in journal(node, "restoring", check_mode=True)["diff"]["after"]
    assert node.files() == before
    journal(node, "restoring")
    assert node.read(f"{BACKUPS}/1/replaced{DROP_IN}") == drop_in


@pytest.mark.parametrize(("main", "stays"), [(2, False), (3, True)])
def test_a_drop_in_that_the_earlier_containerd_reads_stays_unless_newer_than_the_main_file(tmp_path, main, stays):
    node = OperatorNode(tmp_path, f"version = {main}\n").with_containerd("2.0.7")
    upgrade(node, migrate=False)
    journal(node.pod("1.20", "start"), "restoring")
    assert node.exists(DROP_IN) == stays


def test_the_drop_in_written_after_a_rollback_stays(node):
    upgrade(node)
    journal(node.pod("1.20", "start"), "restoring")
    before = node.pod("1.20", "start").settings()
    journal(node, "restoring")
    assert (node.settings(), len(node.started_with)) == (before, 1)


def test_a_drop_in_of_the_hosts_toolkit_is_never_removed_unasked(node):
    upgrade(node)
    assert_refused(node.put(DROP_IN, f"version = 3\n[plugins.'{NEW_CRI}']\n{HOSTS_RUNTIME}"), DROP_IN)


def test_a_kill_at_any_point_is_fixed_by_running_again(tmp_path):
    upgraded = OperatorNode(tmp_path / "upgraded", SITE)
    upgrade(upgraded)
    upgraded.pod("1.20", "start")
    for lives in itertools.count():
        node = OperatorNode(tmp_path / str(lives), SITE).with_containerd("2.1.9")
        for directory in ("etc/containerd", "var/lib"):
            shutil.copytree(upgraded.root / directory, node.root / directory, dirs_exist_ok=True)
        node.lives = lives
        try:
            journal(node, "restoring")
        except Killed:
            journal(node, "restoring")
        assert set(node.started_with) == {(SITE, None)}, lives
        assert node.read(f"{BACKUPS}/1/replaced{DROP_IN}") == upgraded.read(DROP_IN)
        if node.lives is not None:
            break
    assert lives > 5
