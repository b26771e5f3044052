import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.version import find_version
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.containerd import complete_facts, review_config

from .support import CRI, CRI_3, DROP_IN, IMPORTS, MAIN, MIRROR, SITE, SITE_TABLES, Outcome, facts

IMPORTING = "version = 2\n" + IMPORTS + SITE_TABLES
HOSTS = "/etc/containerd/hosts.d"


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("version = 2\n[plugins\n", "line 2"),
        ("version = 2\nversion = 2\n", "line 2"),
        ('version = "2"\n', "without quotes"),
        ("version = 2\n# caf\ufffd\n", "line 2 is not UTF-8"),
        ("\0", "UTF-16"),
        ('version = 2\nimports = "a.toml"\n', "imports has to be a list"),
        (f'version = 2\n[{CRI}]\nenable_cdi = "true"\n', "true or false"),
        ('[plugins.cri]\nmax_container_log_line_size = "16384"\n', "a whole number"),
        (f"version = 2\n[{CRI}.containerd]\nruntimes = 1\n", "a table"),
        ("a." * 40 + "b = 1\n", "deeper than 32"),
        ("a = " + "[" * 5000 + "]" * 5000, "deeper than 32"),
    ],
    ids=range(11),
)
def test_an_unusable_file_is_refused_with_its_name_and_the_cause(config, cause):
    message = Outcome(facts(config)).refusal("containerd-config-unreadable")
    assert MAIN in message
    assert cause in message
    assert list(complete_facts(facts(config))["effective"]) == ["error"]


def test_a_missing_import_is_refused():
    node = facts('version = 2\nimports = ["gone.toml"]\n')
    assert "/etc/containerd/gone.toml" in Outcome(node).refusal("containerd-import-missing")


def test_a_config_newer_than_the_target_is_refused():
    assert "reads up to 3" in Outcome(facts("version = 4\n"), "2.2.7").refusal("containerd-config-too-new")


def test_a_drop_in_newer_than_the_main_file_is_refused_unless_both_are_migrated():
    node = facts(IMPORTING, f"version = 4\n[{CRI_3}]\nenable_selinux = true\n", "2.3.4")
    assert DROP_IN in Outcome(node).refusal("containerd-drop-in-newer")
    assert Outcome(node, migrate=True).parsed()["version"] == 4


def test_the_drop_in_that_the_operator_will_write_is_predicted():
    entry = f"[{CRI}.containerd.runtimes.nvidia]\nruntime_type = 'io.containerd.runc.v2'\n"
    node = facts(SITE + entry + "options.BinaryName = '/usr/local/nvidia/toolkit/nvidia-container-runtime'\n")
    moved = Outcome(node, configure=False)
    assert (moved.parsed()["version"], moved.is_settled()) == (4, True)
    assert "containerd-operator-drop-in-newer" not in moved.warnings
    staying = Outcome({**node, "version": "2.3.4", "running_version": "2.3.4"}, configure=False)
    assert "version 4" in staying.warnings["containerd-operator-drop-in-newer"]["message"]


def test_settings_that_an_import_hides_on_1x_are_reported_and_do_not_wake_up_unseen():
    node = facts(IMPORTING, f"version = 2\n[{CRI}]\nenable_cdi = true\n")
    assert complete_facts(node)["effective"]["pause_image"] is None
    assert "sandbox_image" in Outcome(node, "1.7.27").warnings["containerd-settings-ignored"]["message"]
    assert 'to "registry.corp.test/pause:3.9"' in Outcome(node).refusal("containerd-settings-would-change")


def test_a_setting_that_the_targets_conversion_loses_is_refused_and_a_migration_keeps_it():
    node = facts(SITE + '[plugins."io.containerd.runtime.v2.task"]\nsched_core = true\n')
    assert "SCHED_CORE" in Outcome(node).refusal("containerd-settings-would-change")
    assert Outcome(node, migrate=True).plugin("io.containerd.shim.v1.manager") == {"env": ["SCHED_CORE=1"]}


@pytest.mark.parametrize(
    ("tables", "deprecations", "named"),
    [
        (f"[{CRI}]\ndisable_cgroup = true\n", [], "disable_cgroup"),
        (f"[{CRI}.containerd]\nsnapshotter = 'aufs'\n", [], "aufs"),
        ("", ["runtime-runc-v1"], "runc.v2"),
        (f"[{CRI}.containerd.runtimes.a]\nruntime_type = 'x'\nruntime_root = '/r'\n", [], "options.Root"),
        ("", ["pull-schema-1-image"], "schema 1"),
        ("", ["cri-api-v1alpha2"], "v1alpha2"),
    ],
)
def test_a_removed_feature_blocks_2x_and_is_a_warning_on_1x(tables, deprecations, named):
    node = facts("version = 2\n" + tables, deprecations=deprecations)
    assert named in Outcome(node).refusal("containerd-removed-feature")
    assert "containerd-deprecated" in Outcome(node, "1.7.27").warnings


def test_removed_keys_that_are_empty_as_in_a_generated_config_block_nothing():
    config = f"version = 2\n[{CRI}]\nsystemd_cgroup = false\n[{CRI}.containerd.default_runtime]\nruntime_type = ''\n"
    assert "systemd_cgroup" not in Outcome(facts(config), migrate=True).plan.changes[0].after


def test_a_cgroup_driver_that_the_kubelet_would_switch_to_blocks_the_move_to_2x():
    assert "would switch" in Outcome(facts(), cgroups="cgroupfs").refusal("containerd-cgroup-driver-mismatch")
    assert "containerd-cgroup-driver-mismatch" in Outcome(facts(), "1.7.27", "cgroupfs").warnings
    assert not Outcome(facts(), cgroups="systemd").plan.findings


def test_an_undefined_default_runtime_is_refused():
    node = facts(f"version = 2\n[{CRI}.containerd]\ndefault_runtime_name = 'crun'\n")
    assert "crun" in Outcome(node).refusal("containerd-runtime-incomplete")


def test_a_default_pause_image_that_changes_is_a_warning():
    assert "containerd-pause-image-default" in Outcome(facts("version = 2\n")).warnings


@pytest.mark.parametrize(
    ("limit", "source", "kept"),
    [("infinity:infinity", "distro", True), ("1024:524288", "distro", False), ("65536:65536", "tarball", False)],
)
def test_the_plan_says_when_the_open_file_limit_is_kept(limit, source, kept):
    findings = Outcome(facts(open_file_limit=limit, source=source)).plan.findings
    assert [item["id"] for item in findings] == ["containerd-open-file-limit-kept"] * kept


def test_inline_mirrors_stay_where_they_still_work():
    assert "docker.io" in Outcome(facts(SITE + MIRROR)).plugin()["registry"]["mirrors"]


def test_inline_mirrors_become_hosts_files_where_they_would_stop_cri():
    other = f'# Everything else.\n[{CRI}.registry.mirrors."*"]\nendpoint = ["http://all.corp.test/v2/proxy"]\n'
    outcome = Outcome(facts(SITE + MIRROR + other), "2.2.1")
    assert outcome.plugin()["registry"] == {"config_path": HOSTS}
    assert "# Everything else." in outcome.files[MAIN]
    assert outcome.parsed(f"{HOSTS}/docker.io/hosts.toml") == {
        "server": "https://registry-1.docker.io",
        "host": {"https://cache.corp.test": {"capabilities": ["pull", "resolve"]}},
    }
    assert outcome.parsed(f"{HOSTS}/_default/hosts.toml")["host"]["http://all.corp.test/v2/proxy"]["override_path"]
    assert outcome.is_settled()


def test_inline_tls_moves_to_hosts_files_on_2x_and_credentials_stay():
    host = f'{CRI}.registry.configs."cache.corp.test"'
    outcome = Outcome(facts(SITE + MIRROR + f'[{host}.tls]\nca_file = "/ca.pem"\n[{host}.auth]\nauth = "REDACTED-1"\n'))
    assert outcome.plugin()["registry"]["configs"] == {"cache.corp.test": {"auth": {"auth": "REDACTED-1"}}}
    assert outcome.parsed(f"{HOSTS}/cache.corp.test/hosts.toml")["ca"] == "/ca.pem"
    assert outcome.parsed(f"{HOSTS}/docker.io/hosts.toml")["host"]["https://cache.corp.test"]["ca"] == "/ca.pem"


def test_a_registry_name_that_is_a_path_gets_no_file():
    node = facts(SITE + MIRROR.replace("docker.io", "../../x"))
    assert "not a host name" in Outcome(node, "2.2.0").refusal("containerd-registry-conflict")


def test_mirrors_beside_a_config_path_are_refused():
    node = facts(SITE + f'[{CRI}.registry]\nconfig_path = "/etc/containerd/certs.d"\n' + MIRROR)
    assert "CRI does not load" in Outcome(node).refusal("containerd-registry-conflict")


@pytest.mark.parametrize(
    ("config", "id"),
    [('disabled_plugins = ["cri"]\n', "containerd-cri-disabled"), (SITE + MIRROR, "containerd-registry-conflict")],
    ids=["cri-off", "mirrors"],
)
def test_without_leave_to_edit_what_an_edit_would_repair_is_refused(config, id):
    assert Outcome(facts(config), "2.2.1", configure=False).refusal(id)


@pytest.mark.parametrize(
    ("owner", "advice"),
    [
        ("kubespray", "containerd_additional_runtimes"),
        ("k3s", "/etc/rancher/k3s/config.yaml"),
        ("rke2", "/etc/rancher/rke2/config.yaml"),
        ("deckhouse", "NodeGroup"),
        ("other", "default_runtime_name"),
    ],
)
def test_another_owners_config_is_left_alone_with_advice(owner, advice):
    review = review_config(facts(owner=owner), find_version("1.7"), None, True, True)
    assert (review.changed, review.diff) == (False, "")
    assert {item["id"] for item in review.findings} == {"containerd-config-owned"}
    assert any(advice in item["fix"] for item in review.findings)


def test_a_runtime_that_the_owner_has_set_draws_no_advice():
    configured = Outcome(facts()).files[MAIN]
    assert not Outcome(facts(configured, version="2.3.4", owner="kubespray")).plan.findings


def test_an_embedded_containerd_is_not_upgraded():
    assert "Upgrade RKE2" in Outcome(facts(owner="rke2", source="embedded")).refusal("containerd-version-owned")


def test_a_caller_may_fill_in_the_subject_of_a_shared_review():
    def review():
        return review_config(facts("version = 2\n"), find_version("2.3"), None, False, False)

    review().findings[0]["subject"] = "gpu1"
    assert review().findings[0]["subject"] == ""


@pytest.mark.parametrize(("version", "runtimes"), [("2.1.9", ["a", "runc"]), ("2.3.4", ["a", "b", "runc"])])
def test_the_effective_config_follows_the_merge_rules_of_the_running_version(version, runtimes):
    main = f"version = 3\n{IMPORTS}[{CRI_3}.containerd.runtimes.a]\nruntime_type = 'x'\n"
    drop_in = f"version = 2\n[{CRI}.containerd.runtimes.b]\nruntime_type = 'x'\n"
    assert complete_facts(facts(main, drop_in, version))["effective"]["runtimes"] == runtimes
