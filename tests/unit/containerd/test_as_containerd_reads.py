"""Configs as other tools and cloud images write them. The right values follow containerd's source."""

import pytest

from ansible_collections.gpufleet.rollout.plugins.plugin_utils.containerd import complete_facts
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.containerd.review import config_versions

from .support import BINARY, CRI, CRI_3, DROP_IN, IMAGES, IMPORTS, MAIN, RUNTIME, SITE, SITE_TABLES, V2, Outcome, facts

RUNC_V2, RUNC_V1, LINUX = "io.containerd.runc.v2", "io.containerd.runc.v1", "io.containerd.runtime.v1.linux"
PAUSE = f'version = 2\n[{CRI}]\nsandbox_image = "a.test/pause:1"\n'
NEW_PAUSE = f'[plugins."{IMAGES}".pinned_images]\nsandbox = "a.test/pause:1"\n'


def runtime(name, options="", type=RUNC_V2, plugin=CRI, more=""):
    table = f"{plugin}.containerd.runtimes.{name}"
    return f'[{table}]\nruntime_type = "{type}"\n{more}\n' + f"[{table}.options]\n{options}\n" * bool(options)


def default(name, plugin=CRI, more=""):
    return f'[{plugin}.containerd]\ndefault_runtime_name = "{name}"\n{more}\n'


SYSTEMD, GPU = "SystemdCgroup = true", f'BinaryName = "{BINARY}"\nSystemdCgroup = true'


@pytest.mark.parametrize(
    ("options", "on_1x", "on_2x"),
    [
        ("systemdCgroup = true", True, True),
        ("systemdcgroup = true", True, True),
        ("systemdCGroup = true", False, True),
        ("SYSTEMDCGROUP = true", True, False),
        ("systemd_cgroup = true", False, False),
        ("SystemdCgroup = false\nsystemdCgroup = true", False, True),
    ],
)
def test_an_option_is_read_in_the_spellings_that_each_version_reads(options, on_1x, on_2x):
    read = [
        complete_facts(facts(PAUSE + runtime("runc", options), version=v))["effective"] for v in ("1.7.27", "2.1.9")
    ]
    assert [summary["systemd_cgroup"] for summary in read] == [on_1x, on_2x]


def test_kubesprays_lower_case_options_block_nothing_and_shape_the_advice():
    config = PAUSE + runtime("runc", "systemdCgroup = true", more='base_runtime_spec = "/etc/containerd/cri-base.json"')
    outcome = Outcome(facts(config, owner="kubespray", source="tarball"), cgroups="systemd")
    fixes = " ".join(item["fix"] for item in outcome.plan.findings)
    assert not outcome.errors
    assert "SystemdCgroup: 'true'" in fixes
    assert "base_runtime_spec: cri-base.json" in fixes


def test_an_edit_uses_the_files_spelling_and_never_adds_a_second_one():
    runc = runtime("runc", 'systemdCgroup = true\nbinaryName = "/usr/local/bin/runc"')
    assert Outcome(facts(PAUSE + runc)).runtimes()["nvidia"]["options"] == {"SystemdCgroup": True, "BinaryName": BINARY}
    nvidia = runtime("nvidia", 'systemdCgroup = false\nbinaryName = "/opt/n"')
    outcome = Outcome(facts(PAUSE + runc + nvidia))
    assert outcome.runtimes()["nvidia"]["options"] == {"systemdCgroup": True, "binaryName": "/opt/n"}


@pytest.mark.parametrize("version", ["2.0.11", "2.1.9", "2.3.4"])
def test_a_version_2_file_with_version_3_names_gets_the_runtime_beside_its_own(version):
    config = "version = 2\n" + NEW_PAUSE + default("gpu", CRI_3) + runtime("gpu", GPU, plugin=CRI_3)
    outcome = Outcome(facts(config, version=version), version, "systemd", default=True)
    assert list(outcome.parsed()["plugins"]) == [IMAGES, RUNTIME]
    assert list(outcome.runtimes(RUNTIME)) == ["gpu", "nvidia"]
    assert outcome.plugin(RUNTIME)["containerd"]["default_runtime_name"] == "nvidia"
    assert not outcome.plan.findings


def test_a_version_3_file_with_version_2_names_keeps_its_runtimes_on_2_3():
    outcome = Outcome(facts("version = 3\n" + SITE_TABLES, version="2.3.4"))
    assert (list(outcome.parsed()["plugins"]), list(outcome.runtimes())) == ([V2], ["runc", "nvidia"])


def test_the_runtime_goes_to_the_drop_in_whose_table_hides_the_main_files():
    node = facts("version = 2\n" + IMPORTS, "version = 2\n" + runtime("runc", SYSTEMD, plugin=CRI_3), "2.1.9")
    outcome = Outcome(node, "2.1.9")
    summary = complete_facts(facts(outcome.files[MAIN], outcome.files[DROP_IN], "2.1.9"))["effective"]
    assert (summary["runtimes"], summary["systemd_cgroup"]) == (["nvidia", "runc"], True)


@pytest.mark.parametrize("migrate", [False, True])
@pytest.mark.parametrize(
    ("tables", "name", "options"),
    [
        (runtime("runc") + runtime("nvidia", 'BinaryName = "/n"', RUNC_V1), "nvidia", {"BinaryName": "/n"}),
        (runtime("runc") + runtime("nvidia", 'Runtime = "/n"', LINUX), "nvidia", {"BinaryName": "/n"}),
        (
            "systemd_cgroup = true\n" + runtime("runc", "", LINUX, more='runtime_engine = "/e"\nruntime_root = "/r"'),
            "runc",
            {"BinaryName": "/e", "Root": "/r", "SystemdCgroup": True},
        ),
        (runtime("runc", "", LINUX) + f'[plugins."{LINUX}"]\nruntime = "/n"\n', "runc", {"BinaryName": "/n"}),
        (
            f'[{CRI}.containerd.default_runtime]\nruntime_type = "{RUNC_V1}"\noptions.BinaryName = "/d"\n',
            "default",
            {"BinaryName": "/d"},
        ),
        (
            f'[{CRI}.containerd.untrusted_workload_runtime]\nruntime_type = "{LINUX}"\nruntime_engine = "/kata"\n',
            "untrusted",
            {"BinaryName": "/kata"},
        ),
    ],
    ids=["runc-v1", "linux-options", "linux-engine", "linux-plugin", "default-table", "untrusted-table"],
)
def test_a_runtime_of_a_removed_kind_moves_to_the_version_2_shim(tables, name, options, migrate):
    uses = ["runtime-runc-v1" if RUNC_V1 in tables else "runtime-v1", "cri-default-runtime"]
    outcome = Outcome(facts(PAUSE + tables, deprecations=uses), migrate=migrate)
    section = outcome.plugin(RUNTIME if migrate else V2)["containerd"]
    assert section["runtimes"][name] == {"runtime_type": RUNC_V2, "options": options}
    assert section.keys() <= {"runtimes", "default_runtime_name"}
    assert section.get("default_runtime_name") == ("default" if name == "default" else None)
    assert not outcome.plan.findings


@pytest.mark.parametrize("changes", [{"owner": "kubespray"}, {}], ids=["another-owner", "configure-off"])
def test_a_removed_shim_blocks_where_the_config_is_not_ours_to_edit(changes):
    node = facts(SITE + runtime("nvidia", GPU, RUNC_V1), **changes)
    assert RUNC_V1 in Outcome(node, configure=bool(changes)).refusal("containerd-removed-feature")


def test_on_1x_a_runtime_of_the_old_shim_gets_no_options_that_would_hide_its_engine():
    nvidia = runtime("nvidia", "", LINUX, more=f'runtime_engine = "{BINARY}"')
    assert "options" not in Outcome(facts(SITE + nvidia), "1.7.27").runtimes()["nvidia"]


def test_the_old_default_runtime_table_does_not_overrule_nvidia_as_the_default():
    config = PAUSE + f'[{CRI}.containerd.default_runtime]\nruntime_type = "{RUNC_V2}"\n'
    edited = Outcome(facts(config), "1.7.27", default=True).files[MAIN]
    assert complete_facts(facts(config))["effective"]["default_runtime"] == "default"
    assert complete_facts(facts(edited))["effective"]["default_runtime"] == "nvidia"


def test_a_removed_key_that_the_node_already_ignores_blocks_nothing():
    tls = f'[{CRI}.registry]\nconfig_path = "/c"\nconfigs."r.test".tls.ca_file = "/ca"\n'
    outcome = Outcome(facts(PAUSE + "systemd_cgroup = true\n" + tls, version="2.1.9"))
    assert not outcome.errors
    assert "systemd_cgroup; registry.configs" in outcome.warnings["containerd-settings-ignored"]["message"]


def test_the_move_to_2x_keeps_the_kubelets_systemd_driver():
    outcome = Outcome(facts(PAUSE + runtime("runc", "SystemdCgroup = false")), cgroups="systemd")
    assert [entry["options"]["SystemdCgroup"] for entry in outcome.runtimes().values()] == [True, True]
    assert not outcome.plan.findings


def test_the_move_to_2_1_keeps_a_list_of_hosts_directories_working():
    node = facts(SITE + f'[{CRI}.registry]\nconfig_path = "/a:/b"\n')
    assert Outcome(node).plugin(IMAGES) == {"use_local_image_pull": True}
    assert not Outcome(node).plan.findings
    assert not Outcome(facts(Outcome(node).files[MAIN])).plan.findings
    assert "containerd-registry-path-list" in Outcome({**node, "running_version": "2.1.9"}).warnings


EKS = (
    PAUSE
    + default("nvidia", more="discard_unpacked_layers = true")
    + runtime("nvidia", GPU)
    + f'[{CRI}.registry]\nconfig_path = "/etc/containerd/certs.d:/etc/docker/certs.d"\n'
)
AKS = PAUSE + default("nvidia-container-runtime") + runtime("nvidia-container-runtime", GPU)
TRACING = '[plugins."io.containerd.internal.v1.tracing"]\nservice_name = "containerd"\n'


@pytest.mark.parametrize(
    ("config", "current", "target", "kubelet"),
    [
        (EKS, "1.7.27", "2.3.4", "systemd"),
        (EKS + runtime("runc", "SystemdCgroup = false"), "2.1.9", "2.1.9", "systemd"),
        (AKS + runtime("untrusted", 'BinaryName = "/usr/bin/runc"'), "1.7.27", "2.3.4", "systemd"),
        (SITE, "2.1.9", "2.3.4", "cgroupfs"),
        ("version = 2\n" + runtime("runc", SYSTEMD), "2.0.11", "2.1.9", "systemd"),
        (SITE + TRACING, "2.3.4", "2.4.0", "systemd"),
        (PAUSE + f'[{CRI}.containerd]\nsnapshotter = "overlayfs"\n', "2.1.9", "2.3.4", None),
    ],
    ids=["eks", "unused-runc", "aks", "kubelet-follows", "same-pause", "stock-tracing", "default-spelt-out"],
)
def test_a_sound_config_draws_no_finding(config, current, target, kubelet):
    outcome = Outcome(facts(config, version=current), target, kubelet)
    assert not outcome.plan.findings
    assert outcome.is_settled()


def test_an_nvidia_runtime_with_another_cgroup_driver_is_reported_where_it_stays():
    node = facts(SITE + runtime("nvidia", f'BinaryName = "{BINARY}"'), version="2.1.9")
    warning = Outcome(node, "2.1.9", "systemd", configure=False).warnings["containerd-cgroup-driver-mismatch"]
    assert "'nvidia' has SystemdCgroup = false" in warning["message"]


def test_another_owners_nvidia_runtime_counts_under_any_name():
    assert not Outcome(facts(AKS, version="2.3.4", owner="other"), default=True).plan.findings


def test_only_the_top_level_version_is_the_configs():
    node = facts('\ufeff"version" = 3\n', "[proxy_plugins.a]\nversion = 4\n")
    assert config_versions(node) == [3, 1]


@pytest.mark.parametrize(
    ("present", "source", "binary", "after"),
    [
        ("docker", "tarball", "/usr/bin/runc", "runc"),
        ("distro", "docker", "/usr/sbin/runc", "runc"),
        ("distro", "docker", "/usr/bin/runc", "/usr/bin/runc"),
        ("docker", "keep", "/usr/bin/runc", "/usr/bin/runc"),
    ],
)
def test_a_runtime_does_not_keep_the_path_of_a_runc_that_goes_with_its_package(present, source, binary, after):
    node = facts(PAUSE + runtime("runc", f'BinaryName = "{binary}"'), source=present)
    assert Outcome(node, source=source).runtimes()["runc"]["options"]["BinaryName"] == after
    assert bool(Outcome(node, source=source, configure=False).errors) == (after != binary)


@pytest.mark.parametrize("target", ["1.7.27", "2.3.4"])
def test_a_systemd_setting_that_lacked_a_version_line_comes_into_effect(target):
    outcome = Outcome(facts(runtime("runc", SYSTEMD)), target, "systemd")
    assert (outcome.parsed()["version"], outcome.runtimes()["nvidia"]["options"]["SystemdCgroup"]) == (2, True)


def test_a_spelling_that_1x_does_not_read_is_not_the_one_edited():
    assert Outcome(facts(PAUSE + "Enable_Cdi = false\n"), "1.7.27").plugin()["enable_cdi"] is True


def test_a_generated_config_with_an_empty_shim_environment_is_migrated_on_2_3():
    shim = '[plugins."io.containerd.runtime.v2.task"]\nplatforms = ["linux/amd64"]\n'
    shim += '[plugins."io.containerd.shim.v1.manager"]\nenv = []\n'
    outcome = Outcome(facts(f"version = 3\n{shim}", version="2.3.4"), migrate=True)
    assert (outcome.parsed()["version"], outcome.is_settled()) == (4, True)


def test_an_nvidia_runtime_that_an_older_drop_in_failed_to_add_comes_into_effect():
    main = f"version = 3\n{IMPORTS}{runtime('runc', SYSTEMD, plugin=CRI_3)}"
    outcome = Outcome(facts(main, "version = 2\n" + runtime("nvidia", GPU), "2.1.9"), "2.1.9")
    assert outcome.runtimes(RUNTIME, DROP_IN)["nvidia"]["options"]["BinaryName"] == BINARY
    assert outcome.is_settled()


def test_another_hidden_runtime_does_not_come_into_effect_unseen():
    main = f"version = 3\n{IMPORTS}{runtime('runc', SYSTEMD, plugin=CRI_3)}"
    node = facts(main, "version = 2\n" + runtime("crun"), "2.1.9")
    assert "runtimes.crun" in Outcome(node, "2.1.9").refusal("containerd-settings-would-change")


@pytest.mark.parametrize("version", ["2.1.9", "2.3.4"])
def test_a_snapshotter_that_2x_already_ignores_is_reported_and_stays_ignored(version):
    outcome = Outcome(facts(f'version = 2\n[{CRI}.containerd]\nsnapshotter = "zfs"\n', version=version), version)
    assert outcome.plugin()["containerd"] == {"snapshotter": "zfs"}
    assert "nvidia" in outcome.runtimes(RUNTIME)
    assert "snapshotter" in outcome.warnings["containerd-settings-ignored"]["message"]
    assert outcome.is_settled()


@pytest.mark.parametrize("target", ["2.1.9", "2.3.4"])
def test_a_main_file_that_a_newer_drop_in_hides_nothing_of_moves_up_to_it(target):
    drop_in = "version = 3\n" + runtime("nvidia", GPU, plugin=CRI_3)
    outcome = Outcome(facts(f"version = 2\n{IMPORTS}oom_score = -999\n", drop_in, "2.1.9"), target)
    assert (outcome.parsed()["version"], outcome.parsed()["oom_score"]) == (3, -999)
    assert outcome.is_settled()


def test_a_finding_names_a_key_as_the_file_does():
    node = facts(f"version = 2\n{IMPORTS}{SITE_TABLES}", f"version = 2\n[{CRI}]\nenable_cdi = true\n")
    message = Outcome(node, "1.7.27").warnings["containerd-settings-ignored"]["message"]
    assert "ignores sandbox_image; " in message
    assert "cni.bin_dir." in message
    assert "sandbox_image from its default" in Outcome(node).refusal("containerd-settings-would-change")


@pytest.mark.parametrize(("drop_in", "is_read"), [(PAUSE, True), ("oom_score = 1\n", False), (None, False)])
def test_up_to_2_2_only_the_version_that_the_merge_ends_with_can_be_too_new(drop_in, is_read):
    read = complete_facts(facts(f"version = 4\n{IMPORTS}", drop_in, "2.1.9"))["effective"]
    assert read.get("pause_image") == ("a.test/pause:1" if is_read else None)
    assert ("error" in read) != is_read
