"""A user's own scenario, outside the repository, through the command that the user types."""

import gzip
import io
import json
import os
import re
import shutil
import signal
import subprocess
import tarfile
from pathlib import Path

import pytest
import yaml

from tests.lab import Lab, LabError, base_image, gpus, scenario
from tests.lab.lab import CHECKOUT, LABS
from tests.lab.packages import containerd
from tests.lab.scenario import snapshot

pytestmark = pytest.mark.usefixtures("_lab_machine")
REHEARSE = (CHECKOUT / "tests/lab/ctl", "rehearse")
UPGRADE = {"import_playbook": "gpufleet.rollout.upgrade"}
VARIABLES = {"rollout_containerd": "keep", "rollout_as_of": "2026-12-25"}
ONE_NODE = {"nodes": {"gpu1": "outdated"}, "cluster": False}


def write(directory, **files):
    """Write each keyword's value as the YAML file of that name."""
    directory.mkdir(exist_ok=True)
    for name, content in ({"molecule": {}, "converge": [UPGRADE | {"vars": VARIABLES}]} | files).items():
        (directory / f"{name}.yml").write_text(yaml.safe_dump(content))
    return directory


def play(*tasks):
    return [{"hosts": "gpu_nodes", "gather_facts": False, "tasks": list(tasks)}]


@pytest.fixture
def rehearse(tmp_path):
    """Run a scenario. Returns its exit code, its output, and the directory that it names, moved out of the clone."""

    def run(directory):
        result = subprocess.run([*REHEARSE, directory], capture_output=True, text=True, check=False)
        named = re.search(r"^Logs and reports: (.*)", result.stdout, re.M)
        assert named, result.stdout + result.stderr
        assert subprocess.run(["git", "check-ignore", "--quiet", named[1]], cwd=CHECKOUT).returncode in (0, 128)
        results = Path(shutil.move(named[1], tmp_path))
        return result.returncode, result.stdout.replace(named[1], str(results)), results

    return run


@pytest.mark.sample
def test_a_failed_upgrade_shows_the_task_and_the_verdict_and_keeps_the_report(tmp_path, rehearse):
    hook = [{"name": "Run the site's smoke test", "ansible.builtin.fail": {"msg": "NCCL found no peer"}}]
    variables = VARIABLES | {"rollout_before_release": [str(tmp_path / "site [a]/hook.yml")]}
    directory = write(tmp_path / "site [a]", lab=ONE_NODE, hook=hook, converge=[UPGRADE | {"vars": variables}])
    code, output, results = rehearse(directory)
    reason = output.partition("The scenario failed.\n")[2]
    report = json.loads((results / "1-converge/report.json").read_text())
    assert code == 1
    assert reason.startswith("The step converge failed.\nVerdict of upgrade: Not finished.")
    assert "Run the site's smoke test: NCCL found no peer" in reason
    assert reason.count(report["verdict"]["headline"]) == 1
    assert len(reason.splitlines()) < 12
    assert Path(re.search(r"^Report: (.*)", reason, re.M)[1]).is_file()
    assert "NCCL found no peer" in (results / "molecule.log").read_text()
    assert "containerd" in (results / "lab/journal-gpu1.log").read_text()


@pytest.mark.parametrize(
    ("converge", "said"),
    [
        (
            play({"name": "Ask twice", "command": "ls {{ item }}", "loop": ["/etc", "/absent"]}),
            'converge failed.\nThe task "Ask twice" failed on gpu1.\n  /absent: ',
        ),
        (play({"name": "Touch", "command": "true"}), "still changed something:\n  gpu1: Touch\n"),
        (play({"no_such_module": {}}), "couldn't resolve module/action 'no_such_module'"),
    ],
    ids=["task", "idempotence", "syntax"],
)
def test_other_failures_are_explained(tmp_path, rehearse, converge, said):
    code, output, _ = rehearse(write(tmp_path / "site", lab=ONE_NODE, converge=converge))
    assert (code, said in output) == (1, True), output


def test_a_config_that_containerd_refuses_is_explained(tmp_path, rehearse):
    lab = {"nodes": {"gpu1": {"kind": "outdated", "containerd_config": "config.toml"}}, "cluster": False}
    (write(tmp_path / "site", lab=lab) / "config.toml").write_text("version = 2\n[plugins.cri]\n")
    code, output, _ = rehearse(tmp_path / "site")
    assert code == 1
    assert re.search(r"gpu1: containerd does not start with its config\. .*invalid plugin key", output), output


def test_an_interrupted_rehearsal_takes_its_lab_down(tmp_path):
    directory = write(tmp_path / "site", lab=ONE_NODE, converge=play({"command": "sleep 300"}))
    with subprocess.Popen([*REHEARSE, directory], stdout=subprocess.PIPE, text=True) as process:
        log = next(line for line in process.stdout if line.startswith("The log is ")).split(" ", 3)[3]
        assert "converge" in process.stdout.readline()
        assert (LABS / f"rehearsal-{process.pid}").exists()
        process.send_signal(signal.SIGTERM)
    shutil.rmtree(Path(log).parent)
    assert process.returncode == 1
    assert not (LABS / f"rehearsal-{process.pid}").exists()


def test_a_snapshot_that_the_collection_wrote_gives_the_same_node_and_its_upgrade(tmp_path, rehearse):
    directory = tmp_path / "site"
    shutil.copytree(CHECKOUT / "molecule/own_nodes", directory)
    variables = VARIABLES | {"rollout_containerd": "2.1"}
    original = Lab(f"test-{os.getpid()}-original")
    try:
        scenario.boot(scenario.prepare(directory), original)
        result = original.playbook("plan", rollout_report_dir=directory, **variables)
        assert result.returncode == 0, result.stdout[-3000:]
    finally:
        original.down()
    (directory / "lab.yml").write_text("snapshot: snapshot.json\n")
    (directory / "molecule.yml").write_text("scenario: {test_sequence: [prepare, converge, verify]}\n")
    plan = {"import_playbook": "gpufleet.rollout.plan", "vars": variables}
    (directory / "prepare.yml").write_text(yaml.safe_dump([plan]))
    code, output, results = rehearse(directory)
    assert code == 0, output

    def node(file):
        facts = json.loads(file.read_text())["nodes"]["train"]["facts"]
        found = {key: facts[key] for key in ("os", "gpus", "nvswitch", "driver", "toolkit", "kubelet")}
        return found | {key: facts["containerd"][key] for key in ("version", "source", "config_files")}

    copy = node(results / "1-prepare/snapshot.json")
    assert copy == node(directory / "snapshot.json")
    assert (copy["os"]["version"], copy["driver"]["loaded"], len(copy["gpus"])) == ("22.04", "550.127.08", 8)
    assert copy["config_files"][0]["text"] == (directory / "config.toml").read_text()


@pytest.mark.parametrize(
    "node",
    [
        "os: almalinux 9.4, gpu: L40S, driver: 580.126.20, driver_flavor: proprietary, driver_modules: prebuilt",
        "os: rocky 9.6, gpu: H100, nvswitch: true, driver: 550.127.08, driver_flavor: open, toolkit: none",
        "os: rhel 10.0, gpu: B200, gpu_count: 16, nvswitch: true, driver: 580.126.20, containerd_source: tarball",
        "os: debian 12, gpu: T4, driver: 550.127.08, driver_flavor: open, containerd_source: tarball",
        "os: ubuntu 22.04, gpu: A100, nvswitch: true, driver: 550.127.08, driver_source: distro",
    ],
    ids=lambda node: node.split()[1],
)
def test_the_collection_finds_a_node_as_it_was_described(tmp_path, node):
    wanted = {"toolkit": "1.19.1", "containerd": "1.7"} | yaml.load(f"{{{node}}}", yaml.BaseLoader)
    offers = {"driver": ["550.127.08", "580.126.20", "580.178.04"], "toolkit": ["1.14.6", "1.19.1", "1.20.0"]}
    directory = write(tmp_path, lab={"nodes": {"gpu1": wanted}, "cluster": False, "offers": offers})
    lab = Lab(f"test-{os.getpid()}-described")
    try:
        scenario.boot(scenario.prepare(directory), lab)
        lab.playbook("audit", rollout_report_dir=directory, **VARIABLES)
    finally:
        lab.down()
    host = snapshot.read(directory / "snapshot.json").hosts["gpu1"]
    wanted |= {"gpu": gpus.find(wanted["gpu"]).device, "containerd": base_image.upstream_version("old", "containerd")}
    assert {key: str(host.description[key]).lower() for key in wanted} == wanted
    assert host.differences == ()


def release_tarball(directory, version, holding):
    """Debian's newer containerd, renumbered: a version of the same length fits into the binary."""
    build, tarball = containerd.build("new"), directory / f"containerd-{version}-linux-amd64.tar.gz"
    # Without times, so that the lab's cache knows it again.
    with gzip.GzipFile(tarball, "w", 1, mtime=0) as file, tarfile.open(fileobj=file, mode="w") as archive:
        for name in containerd.PROGRAMS:
            binary = (build.directory / name).read_bytes()
            member = tarfile.TarInfo(f"bin/{name}")
            member.size = len(binary)
            archive.addfile(
                member, io.BytesIO(binary.replace(f"{build.version}+unknown".encode(), f"{holding}+unknown".encode()))
            )
    return tarball


def test_a_tarball_must_hold_the_version_in_its_name(tmp_path):
    tarball = release_tarball(tmp_path, "2.3.7", base_image.upstream_version("new", "containerd"))
    with pytest.raises(LabError, match="does not hold the version in its name"):
        containerd.build(tarball)


def test_a_release_tarball_supplies_the_target_on_another_kubernetes(tmp_path, rehearse):
    version = base_image.upstream_version("new", "containerd")
    version = "2.3." + "7" * (len(version) - 4)
    lab = {"nodes": {"gpu1": "outdated"}, "kubernetes": "1.33", "offers": {"driver": "580.178.04", "toolkit": "1.20.0"}}
    lab["containerd_tarballs"] = [str(release_tarball(tmp_path, version, version))]
    converge = [UPGRADE | {"vars": {"rollout_as_of": "2026-12-25"}}]
    once = {"scenario": {"test_sequence": ["converge"]}}
    code, output, results = rehearse(write(tmp_path / "site", lab=lab, converge=converge, molecule=once))
    assert code == 0, output
    report = json.loads((results / "1-converge/report.json").read_text())
    assert report["nodes"]["gpu1"]["after"]["containerd"] == version
    assert report["cluster"]["versions"]["kubernetes"] == "1.33.4"
