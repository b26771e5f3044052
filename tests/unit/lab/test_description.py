"""Reading the nodes that a scenario's lab.yml describes."""

import ast
import re
from dataclasses import replace

import pytest

from tests.lab import LabError, gpus, node_files, scenario
from tests.lab.kinds import KINDS, Software
from tests.lab.lab import CHECKOUT
from tests.lab.own_config import MAIN, OwnConfig
from tests.lab.packages.stock import STANDARD
from tests.lab.scenario import nodes, reading, snapshot
from tests.lab.systems import System

from .conftest import DEBIAN

NODE = {"os": "ubuntu 22.04", "gpu": "L40S", "driver": "550.127.08", "toolkit": "1.16.2", "containerd": "1.7"}
CRI = 'version = 2\n[plugins."io.containerd.grpc.v1.cri"'


def lab(**changes):
    values = {key: value for key, value in (NODE | changes).items() if value is not None}
    return "nodes:\n  a:\n" + "".join(f"    {key}: {value}\n" for key, value in values.items())


@pytest.mark.parametrize("name", KINDS)
def test_a_named_kind_is_booted_as_it_is(directory, name):
    directory.targets()
    found = directory.read(f"nodes: {{gpu1: {name}}}")
    assert (found.nodes, found.stock, found.is_standard) == ({"gpu1": KINDS[name]}, STANDARD, True)


@pytest.mark.parametrize("path", sorted(CHECKOUT.glob("molecule/*/lab.yml")), ids=lambda path: path.parent.name)
def test_our_scenarios_are_read(path):
    assert scenario.read(path.parent, DEBIAN).nodes


def test_a_described_node_has_its_own_versions_on_offer(directory):
    found = directory.read(lab(gpu="H100", gpu_count=8, nvswitch="yes", containerd_source="docker"))
    node = found.nodes["a"]
    assert node.software == Software(
        System("ubuntu", "22.04"),
        driver="550.127.08",
        fabric_manager=True,
        toolkit="1.16.2",
        containerd="1.7.24",
        containerd_source="docker",
    )
    assert (node.gpus, node.switches) == ((gpus.H100,) * 8, 2)
    assert found.stock.drivers[:3] == ("535.261.03", "550.127.08", "570.211.01")
    assert found.stock.toolkits[:2] == ("1.16.2", "1.17.4")


def test_a_kind_can_be_changed(directory):
    found = directory.read("nodes: {a: {kind: current, gpu: T4}}")
    assert found.nodes["a"] == replace(KINDS["current"], gpus=(gpus.find("T4"),) * 2)
    assert not found.is_standard


@pytest.mark.parametrize("text", ["2330", "0x2330", "10DE:2330", "h100", "NVIDIA H100 80GB HBM3", "H100 80GB HBM3"])
def test_a_gpu_is_found_by_name_or_id(directory, text):
    assert directory.read(lab(gpu=text)).nodes["a"].gpus == (gpus.H100,)


def test_another_gpu_can_be_described(directory):
    gpu = "{name: NVIDIA B300 SXM6 AC, pci_id: 3182, compute_capability: 10.3, memory_mib: 275040}"
    node = directory.read(lab(gpu=gpu, driver="R580")).nodes["a"]
    assert node.gpus == (gpus.Gpu("NVIDIA B300 SXM6 AC", "3182", "10.3", 275040, open_only=True),)
    assert (node.software.driver, node.software.driver_flavor) == ("580.196.07", "open")


def test_unquoted_versions_keep_their_zeros(directory):
    found = directory.read(lab(toolkit="1.20", driver="575.50") + "kubernetes: 1.30\n")
    software = found.nodes["a"].software
    assert (software.toolkit, software.driver, found.kubernetes) == ("1.20.1", "575.50", "1.30.3")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_from_windows_read_the_same(directory, encoding):
    text = lab(containerd_config="config.toml")
    directory.write("config.toml", "version = 2\n")
    clean = directory.read(text)
    directory.write("config.toml", "version = 2\r\n".encode(encoding))
    assert directory.read(text.replace("\n", "\r\n").encode(encoding)) == clean


def test_nodes_can_share_keys(directory):
    found = directory.read(lab().replace("a:", "a: &a", 1) + "  b: {<<: *a, gpu: T4}\noverride: {gpu_count: 3}\n")
    assert [[gpu.device for gpu in node.gpus] for node in found.nodes.values()] == [["26b9"] * 3, ["1eb8"] * 3]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (lab(containerd="1.7.28"), "no containerd 1.7.28. Choose from 1.7.24, 2.1.9, or add its release tarball"),
        (lab(driver="470.256.02"), "no driver 470.256.02. It has 535.261.03"),
        (lab(driver="R550"), "builds any other full version from R535 to R620"),
        (lab(driver="550.127.08-1"), "is not a version"),
        (lab(toolkit="1.21.0"), "no toolkit 1.21.0"),
        (lab(os="ubuntu 20.04"), "no 'ubuntu 20.04'. Choose from debian 12, debian 13, ubuntu 22.04"),
        (lab(os="rocky 8.10"), "no 'rocky 8.10'"),
        (lab(gpu="A30"), "no 'A30'. Choose from P100, V100"),
        (lab(gpu_count=0), "from 1 to 16"),
        (lab(nvswitch="maybe"), "Give true or false, not 'maybe'"),
        (lab(driver=""), "`driver`: Give one value, not an empty value"),
        (lab(toolkit=None, os=None), "Give `os`, `toolkit`, or a `kind`"),
        (lab(driver_flavour="open"), "no key `driver_flavour`. Did you mean `driver_flavor`?"),
        (lab(gpu="V100", driver="595.91.07"), "needs `driver_flavor: proprietary`, and a `driver` of R580 or older"),
        (lab(gpu="B200", driver_flavor="proprietary"), "The NVIDIA B200 needs `driver_flavor: open`"),
        (lab(gpu="none"), "without a GPU"),
        (lab(os="rhel 9.4", containerd_source="distro"), "Enterprise Linux has no containerd of its own"),
        (lab(os="debian 12", driver_source="distro"), "no driver from debian's own repository"),
        (lab(driver_modules="prebuilt"), "Set `driver_modules: dkms`"),
        (lab(containerd_config="absent.toml"), "absent.toml: No such file or directory"),
        (lab(files="{/etc/../../x: lab.yml}"), "not a plain absolute path"),
        (lab(files="{/lib/x: lab.yml}"), "/lib is a mount or a link"),
        (lab() + "kubernetes: 1.35", "no Kubernetes 1.35. Choose from 1.30.3"),
        (lab() + "kubernetes: 1.34\ncluster: false", "`kubernetes` needs a cluster"),
        (lab() + "gpu_operator: 24.9.2", "no GPU Operator 24.9.2. Choose from 25.3.4"),
        (lab() + "hosts: [a]", "`hosts` needs a `snapshot`"),
        (lab() + "    gpu: T4", "line 8: 'gpu' is given twice"),
        (lab() + "\tgpu: T4", "line 8: found character"),
        ("nodes: {a: {kind: real, driver: 580.178.04}}", "only `toolkit` can be chosen"),
        ("nodes: {a: new}", "no 'new'. Choose from outdated, current"),
        ("nodes: {GPU_1: current}", "cannot name a node"),
        ("nodes: [current]", "`nodes`: Give a mapping"),
        ("node: {a: current}", "Did you mean `nodes`?"),
        ("cluster: false", "no node to boot"),
        ("", "not an empty value"),
        (b"# \xe9\nnodes: {a: current}", "not UTF-8"),
    ],
)
def test_what_the_lab_lacks_or_cannot_read_is_an_error(directory, text, said):
    assert said in directory.error(text)


def test_all_problems_are_shown_at_once(directory):
    error = directory.error(lab(os="sles 15", containerd="2.3").replace("a:", "a: &a", 1) + "  b: *a\n")
    assert re.findall(r"(?m)^- (.*?): `(\w+)`", error) == [("a, b", "os"), ("a, b", "containerd")]


def test_an_exact_target_is_built(directory):
    directory.targets("rollout_driver: 580.201.01")
    directory.write("inventory/group_vars.yml", "rollout_toolkit: 1.20.2\n")
    stock = directory.read("nodes: {a: ubuntu-canonical}").stock
    assert {"580.201.01"} < set(stock.drivers) & set(stock.canonical_server)
    assert stock.toolkits[-1] == "1.20.2"


def test_offers_replace_the_standard_versions(directory):
    stock = directory.read(lab() + "offers: {driver: [580.178.04], toolkit: 1.20.0}").stock
    assert (stock.drivers, stock.toolkits) == (("550.127.08", "580.178.04"), ("1.16.2", "1.20.0"))


@pytest.mark.parametrize(
    ("target", "said"),
    [
        ("rollout_driver: R610", "line 3, rollout_driver: The lab offers no driver 610. It offers 535.261.03"),
        ('rollout_containerd: "2.3"', "no containerd 2.3. Choose from 1.7.24, 2.1.9"),
        ("rollout_toolkit: 1.20", "YAML reads 1.20 as 1.2. Put it in quotes."),
        ("rollout_operator: 26.7.1", "no GPU Operator 26.7.1"),
        ("options: --extra-vars=rollout_driver=R590", "offers no driver 590"),
    ],
)
def test_a_target_that_the_lab_lacks_is_an_error(directory, target, said):
    directory.targets(target)
    assert said in directory.error("nodes: {a: current}")


@pytest.mark.parametrize("target", ["", "rollout_containerd: auto", "rollout_containerd: latest"])
def test_the_lab_does_not_choose_a_containerd_for_the_users_nodes(directory, target):
    directory.targets(target)
    assert "cannot show what `auto` or `latest` would choose" in directory.error(lab())


def test_only_named_kinds_get_a_date_and_a_target_from_the_lab(directory, monkeypatch):
    monkeypatch.setattr("tests.lab.base_image.upstream_version", lambda age, _: DEBIAN[age])

    def set_by_the_lab(text):
        return re.findall(r"Unless you set it, (\w+)", "\n".join(scenario.introduction(directory.read(text))))

    assert set_by_the_lab("nodes: {a: current}") == ["rollout_as_of", "rollout_containerd", "rollout_waivers"]
    assert set_by_the_lab(lab()) == ["rollout_waivers"]


def test_a_tarball_is_not_passed_over_for_debians_newer_build(directory):
    tarball = directory.path / "containerd-2.1.5-linux-amd64.tar.gz"
    tarball.touch()
    assert directory.read(lab() + f"containerd_tarballs: [{tarball.name}]").stock.containerd == ("old", tarball)
    assert "is not named like a release" in directory.error(lab() + "containerd_tarballs: [molecule.yml]")


@pytest.mark.parametrize(
    ("config", "said"),
    [
        ("version = ", "is not TOML"),
        ('imports = ["site.toml"]', "imports /etc/containerd/site.toml. Give that file under `files`"),
        ('disabled_plugins = ["cri"]', "disables CRI"),
        ('[grpc]\naddress = "/run/c.sock"', "moves the socket"),
        (f'{CRI}.containerd]\nsnapshotter = "zfs"', "snapshotter zfs"),
        (f'{CRI}.containerd.runtimes.runc.options]\nBinaryName = "/usr/bin/crun"', "runs /usr/bin/crun"),
        (f'{CRI}.containerd.runtimes.runc]\nbase_runtime_spec = "/etc/s.json"', "base_runtime_spec /etc/s.json"),
    ],
)
def test_a_config_that_cannot_run_in_the_lab_is_an_error(directory, config, said):
    directory.write("config.toml", config)
    assert said in directory.error(lab(containerd_config="config.toml"))


def test_a_node_is_fitted_to_a_config_and_its_imports():
    drop_in = """version = 3
        [plugins.'io.containerd.cri.v1.images'.pinned_images]
        sandbox = 'rancher/pause:3.6'
        [plugins.'io.containerd.cri.v1.runtime'.containerd.runtimes.runc.options]
        SystemdCgroup = true
    """
    config = OwnConfig({MAIN: b'imports = ["conf.d/*.toml"]', "/etc/containerd/conf.d/a.toml": drop_in.encode()})
    assert config.cgroup_driver == "systemd"
    assert (
        "docker.io/rancher/pause:3.6" in config.node_files("a")["/etc/systemd/system/lab-images.service.d/pause.conf"]
    )


@pytest.mark.parametrize("path", ["/etc/hostname", "/etc/ssh", "/etc/systemd/system/apt-daily.timer/x"])
def test_the_users_files_cannot_replace_the_labs(path, monkeypatch, tmp_path):
    monkeypatch.setattr(node_files, "ssh_keys", lambda: tmp_path)
    with pytest.raises(LabError, match="for itself"):
        node_files.files("a", 1, "10.77.0.11", replace(KINDS["bare"], files={path: b""}), None)


def test_the_page_has_every_key():
    page = (CHECKOUT / "docs/testing-your-path.md").read_text()
    assert [key for key in (*reading.KEYS, *nodes.KEYS, *snapshot.DIFFERENCES) if f"`{key}`" not in page] == []
    assert (CHECKOUT / "molecule/own_nodes/lab.yml").read_text().removeprefix("---\n") in page


def test_the_lab_imports_nothing_from_the_collection():
    for file in (CHECKOUT / "tests/lab").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert not re.search(r"\b(ansible_collections|plugin_utils|module_utils)\b", ast.unparse(node)), file
