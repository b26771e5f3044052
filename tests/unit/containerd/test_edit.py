import pytest

from .support import BINARY, CRI, CRI_3, DROP_IN, IMAGES, IMPORTS, RUNTIME, SITE, SITE_TABLES, V2, Outcome, facts


def test_only_our_keys_are_added_and_the_sites_text_stays():
    outcome = Outcome(facts())
    removed = [line for line in outcome.plan.diff.splitlines()[2:] if line.startswith("-")]
    assert removed == []
    assert outcome.parsed()["version"] == 2
    assert outcome.is_settled()


def test_the_nvidia_runtime_inherits_the_default_runtimes_settings():
    assert Outcome(facts()).runtimes()["nvidia"] == {
        "runtime_type": "io.containerd.runc.v2",
        "base_runtime_spec": "/etc/containerd/spec.json",
        "options": {"SystemdCgroup": True, "BinaryName": BINARY},
    }


def test_an_incomplete_nvidia_entry_is_completed_and_keeps_its_binary():
    entry = f'[{CRI}.containerd.runtimes.nvidia-cdi.options]\nBinaryName = "/opt/nvidia-container-runtime.cdi"\n'
    assert Outcome(facts(SITE + entry)).runtimes()["nvidia-cdi"] == {
        "runtime_type": "io.containerd.runc.v2",
        "options": {"SystemdCgroup": True, "BinaryName": "/opt/nvidia-container-runtime.cdi"},
    }


@pytest.mark.parametrize(("default", "expected"), [(False, None), (True, "nvidia")])
def test_the_default_runtime_changes_only_on_request(default, expected):
    outcome = Outcome(facts(), default=default)
    assert outcome.plugin()["containerd"].get("default_runtime_name") == expected
    assert outcome.is_settled()


@pytest.mark.parametrize("target", ["1.7.27", "2.3.4"])
def test_cdi_is_switched_on_and_reads_both_spec_directories(target):
    config = f'version = 2\n[{CRI}]\nenable_cdi = false  # stock\ncdi_spec_dirs = ["/srv/cdi", "/run/cdi/"]\n'
    outcome = Outcome(facts(config), target)
    assert outcome.plugin()["enable_cdi"] is True
    assert outcome.plugin()["cdi_spec_dirs"] == ["/etc/cdi", "/srv/cdi", "/run/cdi/"]


@pytest.mark.parametrize("config", [None, "", "version = 2\n"])
def test_1x_keeps_runc_when_nvidia_is_the_first_runtime_named(config):
    assert sorted(Outcome(facts(config), "1.7.27").runtimes()) == ["nvidia", "runc"]


def test_a_config_that_disables_cri_gets_it_with_the_kubelets_cgroup_driver():
    outcome = Outcome(facts('# stock\ndisabled_plugins = ["cri", "zfs"]\n'), cgroups="systemd")
    assert outcome.parsed()["disabled_plugins"] == ["io.containerd.snapshotter.v1.zfs"]
    assert [runtime["options"]["SystemdCgroup"] for runtime in outcome.runtimes().values()] == [True, True]
    assert outcome.is_settled()


def test_version_1_names_become_version_2_names():
    outcome = Outcome(facts('[plugins.cri]\n# ours\nsandbox_image = "a/pause:1"\n'), "2.1.9")
    assert (outcome.parsed()["version"], outcome.plugin()["sandbox_image"]) == (2, "a/pause:1")
    assert "# ours" in outcome.files["/etc/containerd/config.toml"]


def test_on_1x_our_keys_go_into_the_import_that_replaces_the_cri_table():
    outcome = Outcome(facts("version = 2\n" + IMPORTS, SITE), "1.7.27")
    assert [change.path for change in outcome.plan.changes] == [DROP_IN]
    assert outcome.plugin(path=DROP_IN)["enable_cdi"] is True


def test_on_2x_a_key_is_changed_in_the_last_file_that_sets_it():
    drop_in = f"version = 2\n[{CRI}]\nenable_cdi = false\n"
    outcome = Outcome(facts("version = 2\n" + IMPORTS + SITE_TABLES, drop_in, "2.1.9"))
    assert outcome.plugin(path=DROP_IN) == {"enable_cdi": True}
    assert "nvidia" in outcome.runtimes()


def test_an_older_drop_in_is_brought_to_the_main_files_version():
    drop_in = f"version = 2\n[{CRI}]\nenable_selinux = true\n"
    outcome = Outcome(facts("version = 3\n" + IMPORTS, drop_in, "2.3.4"))
    assert outcome.parsed(DROP_IN) == {"version": 3, "plugins": {RUNTIME: {"enable_selinux": True}}}


def test_a_snapshotter_survives_the_conversion_of_a_file_without_runtimes():
    drop_in = f'version = 2\n[{CRI}.containerd]\nsnapshotter = "zfs"\n'
    outcome = Outcome(facts("version = 2\n" + IMPORTS + SITE_TABLES, drop_in, "2.1.9"))
    assert outcome.plugin(path=DROP_IN)["containerd"] == {"snapshotter": "zfs", "runtimes": {}}
    assert outcome.is_settled()


@pytest.mark.parametrize(
    ("source", "target", "cni"),
    [
        ("keep", "2.1.9", None),
        ("tarball", "2.3.4", {"bin_dirs": ["/usr/lib/cni", "/opt/cni/bin"]}),
        ("docker", "2.0.5", {"bin_dir": "/usr/lib/cni"}),
    ],
)
def test_leaving_debians_build_keeps_its_default_cni_directory(source, target, cni):
    node = facts("version = 2\n", packages={"containerd": "1.7.27~ds1-1"})
    assert Outcome(node, target, source=source).plugin().get("cni") == cni


def test_the_cni_directory_survives_the_removal_of_bin_dir():
    node = facts(f'version = 3\n[{CRI_3}.cni]\nbin_dir = "/srv/cni"\n', version="2.3.4")
    assert Outcome(node, "2.4.0").plugin(RUNTIME)["cni"] == {"bin_dirs": ["/srv/cni"]}


@pytest.mark.parametrize(
    ("target", "version", "cni"),
    [("2.0.5", 3, {"bin_dir": "/srv/cni"}), ("2.3.4", 4, {"bin_dirs": ["/srv/cni"]})],
)
def test_a_migration_moves_keys_with_their_comments_and_adds_no_defaults(target, version, cni):
    outcome = Outcome(facts(), target, migrate=True)
    text = outcome.plan.changes[0].after
    assert outcome.parsed()["version"] == version
    assert outcome.plugin(IMAGES) == {"pinned_images": {"sandbox": "registry.corp.test/pause:3.9"}}
    assert outcome.plugin(RUNTIME)["cni"] == cni
    assert V2 not in text
    assert text.startswith("# Owned by the platform team.\n")
    assert '  # Copied to our registry.\n  sandbox = "registry.corp.test/pause:3.9" # air gap\n' in text
    assert outcome.is_settled()


def test_version_4_gets_the_server_settings_as_plugins():
    config = (
        'version = 3\n[grpc]\naddress = "/run/x.sock"\nuid = 0\n[metrics]\naddress = ":1338"\n[debug]\nlevel = "warn"\n'
    )
    outcome = Outcome(facts(config, version="2.2.7"), migrate=True)
    assert outcome.plugin("io.containerd.server.v1.grpc") == {"address": "/run/x.sock"}
    assert outcome.plugin("io.containerd.server.v1.ttrpc") == {"address": "/run/x.sock.ttrpc"}
    assert outcome.plugin("io.containerd.server.v1.metrics") == {"address": ":1338"}
    assert outcome.parsed()["debug"] == {"level": "warn"}


@pytest.mark.parametrize(
    "config",
    [
        "\ufeff" + SITE,
        SITE.replace("\n", "\r\n"),
        SITE.rstrip(),
        SITE.replace('"', "'").replace(" = ", "="),
        f'version = 2\nplugins = {{"{V2}" = {{sandbox_image = "registry.corp.test/pause:3.9"}}}}\n',
        f'version = 2\n{CRI}.sandbox_image = "registry.corp.test/pause:3.9"\n',
        f'version = 2\n[{CRI}.cni]\nconf_dir = "/x"\n[a]\n[{CRI}]\nsandbox_image = "registry.corp.test/pause:3.9"\n',
    ],
    ids=["bom", "crlf", "no-last-newline", "single-quotes", "inline", "dotted", "out-of-order"],
)
@pytest.mark.parametrize("target", ["1.7.27", "2.3.4"])
def test_any_legal_spelling_is_edited_alike(config, target):
    outcome = Outcome(facts(config), target)
    text = outcome.plan.changes[0].after
    assert outcome.plugin()["sandbox_image"] == "registry.corp.test/pause:3.9"
    assert outcome.runtimes()["nvidia"]["options"]["BinaryName"] == BINARY
    assert text.count("\r\n") == (text.count("\n") if "\r" in config else 0)
    assert outcome.is_settled()
