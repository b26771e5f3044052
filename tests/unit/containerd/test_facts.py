import hashlib
import os
import socket

import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.errors import RolloutError
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.containerd import runtime_facts
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.containerd.config_files import Config, write_copy
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.containerd.cri import Cri
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.containerd.rollback import backup_paths
from tests.unit.node.fake_host import FakeHost

from .support import MAIN

SOCKET = "/run/containerd/containerd.sock"


@pytest.fixture
def host(tmp_path):
    return FakeHost(tmp_path)


@pytest.fixture
def listen(host, monkeypatch):
    """Makes this process the one behind a socket that answers no CRI call."""
    monkeypatch.setattr(Cri, "_call", lambda *arguments: None)
    with socket.socket(socket.AF_UNIX) as server:

        def bind(path, *argv):
            host.path(path).parent.mkdir(parents=True)
            monkeypatch.chdir(host.path(path).parent)
            server.bind(host.path(path).name)
            server.listen(16)
            host.process(os.getpid(), *argv)

        yield bind


def install(host, binary, version):
    host.program(binary, f"containerd github.com/containerd/containerd {version} abc\n")


def unit(host, command, pid=0):
    start = f"{{ path={command.split()[0]} ; argv[]={command} ; ignore_errors=no }}"
    host.program("systemctl", f"ExecStart={start}\nMainPID={pid}\nLimitNOFILE=524288\nLimitNOFILESoft=1024\n")


def read(host, endpoint=None):
    return runtime_facts(host, None, {"endpoint": endpoint and f"unix://{endpoint}"})


def test_a_node_without_a_runtime_has_no_facts(host):
    assert read(host) == (None, None)
    assert read(host, SOCKET) == (None, None)


def test_a_stopped_daemon_is_found_through_its_unit_and_not_the_path(host):
    install(host, "/usr/bin/containerd", "1.6.20~ds1")
    install(host, "/opt/bin/containerd", "v2.1.4")
    unit(host, "/opt/bin/containerd --config=/etc/site.toml")
    host.put("/etc/site.toml", 'version = 2\n[debug]\naddress = "/d"\n[grpc]\nuid = 0\n  address = "/run/c.sock"\n')
    facts, _crio = read(host)
    assert (facts["version"], facts["running_version"], facts["cri_serving"]) == ("2.1.4", None, False)
    assert (facts["source"], facts["config_path"], facts["socket"]) == ("tarball", "/etc/site.toml", "/run/c.sock")
    assert facts["open_file_limit"] == "1024:524288"
    assert {"/etc/site.toml", "/opt/bin/containerd"} <= set(backup_paths(host, facts))


def test_the_kubelets_endpoint_decides_between_two_daemons(host, listen):
    install(host, "/usr/bin/containerd", "1.7.27")
    unit(host, "/usr/bin/containerd", pid=1234)
    install(host, "/snap/bin/containerd", "v2.0.5")
    listen("/run/own/containerd.sock", "/snap/bin/containerd", "-c", "/var/snap/containerd.toml")
    facts, _crio = read(host, "/run/own/containerd.sock")
    assert (facts["owner"], facts["source"], facts["version"]) == ("other", "embedded", "2.0.5")
    assert facts["config_path"] == "/var/snap/containerd.toml"
    assert backup_paths(host, facts) == []


def test_a_silent_endpoint_is_not_taken_for_the_system_daemon(host):
    install(host, "/usr/bin/containerd", "1.7.27")
    unit(host, "/usr/bin/containerd")
    facts, _crio = read(host, "/run/k0s/containerd.sock")
    assert (facts["owner"], facts["version"], facts["config_files"]) == ("other", None, [])


def test_a_daemon_whose_binary_was_replaced_owes_a_restart(host, listen):
    install(host, "/usr/bin/containerd", "2.1.9+unknown")
    unit(host, "/usr/bin/containerd", pid=os.getpid())
    host.program("ctr", "Client:\n  Version:  2.1.9\n\nServer:\n  Version:  1.7.24~ds1\n")
    listen(SOCKET, "/usr/bin/containerd (deleted)")
    facts, _crio = read(host, SOCKET)
    assert (facts["version"], facts["running_version"], facts["restart_owed"]) == ("2.1.9", "1.7.24", True)


@pytest.mark.parametrize(("owner", "directory"), [("k3s", "data/current/bin"), ("rke2", "bin")])
def test_ranchers_containerd_is_read_and_not_the_one_beside_it(host, owner, directory):
    install(host, "/usr/bin/containerd", "1.7.27")
    install(host, f"/var/lib/rancher/{owner}/{directory}/containerd", "v2.0.5-k3s1")
    host.put(f"/var/lib/rancher/{owner}/agent/etc/containerd/config.toml", "version = 3\n")
    facts, _crio = read(host, "/run/k3s/containerd/containerd.sock")
    assert (facts["owner"], facts["source"], facts["version"]) == (owner, "embedded", "2.0.5")
    assert read(host, SOCKET)[0]["owner"] == "host"


@pytest.mark.parametrize(
    ("binary", "config", "owner"),
    [
        ("/opt/deckhouse/bin/containerd", "", "deckhouse"),
        ("/usr/local/bin/containerd", 'base_runtime_spec = "/etc/containerd/cri-base.json"', "kubespray"),
        ("/usr/local/bin/containerd", "", "host"),
    ],
)
def test_owners_are_recognised(host, binary, config, owner):
    install(host, binary, "v1.7.27")
    unit(host, binary)
    host.put(MAIN, config)
    assert read(host, SOCKET)[0]["owner"] == owner


def test_a_crio_node_has_no_containerd_facts_even_with_one_installed(host):
    install(host, "/usr/bin/containerd", "1.7.27")
    host.program("crio", "crio version 1.33.2\n   GitCommit: abc\n")
    assert read(host, "/run/crio/crio.sock") == (
        None,
        {"version": "1.33.2", "socket": "/run/crio/crio.sock", "cri_serving": False},
    )


def test_docker_as_the_runtime_is_refused(host):
    with pytest.raises(RolloutError, match="Docker"):
        read(host, "/run/cri-dockerd.sock")


def test_imports_are_read_in_containerds_order_and_only_once(host):
    host.put(MAIN, '\ufeffimports = [\r\n  \'z.toml\',  # "not.toml"\r\n  "/etc/containerd/d/*.toml",\r\n]\r\n')
    host.put("/etc/containerd/z.toml", 'imports = ["deep.toml", "config.toml"]\n[a]\nimports = ["not.toml"]\n')
    for name in ("deep", "not", "d/b", "d/a", "d/.hidden"):
        host.put(f"/etc/containerd/{name}.toml")
    config = Config(host, MAIN)
    names = [path.removeprefix("/etc/containerd/").removesuffix(".toml") for path in config.files]
    assert names == ["config", "z", "d/.hidden", "d/a", "d/b", "deep"]
    copy = Config(host, write_copy(host, config.files, "/trial"))
    assert [path.partition("-")[2] for path in copy.files] == [path.rpartition("/")[2] for path in config.files]


def test_neither_text_nor_hash_gives_a_password_away(host):
    text = 'password = "hunter2"\n'
    host.put("/etc/machine-id", "0123\n").put(MAIN, text)
    (file,) = Config(host, MAIN).facts()
    assert "hunter2" not in file["text"]
    assert file["sha256"] != hashlib.sha256(text.encode()).hexdigest()
    host.put(MAIN, text.replace("2", "3"))
    assert Config(host, MAIN).facts()[0]["sha256"] != file["sha256"]
    host.put(MAIN, text.encode("utf-16"))
    assert Config(host, MAIN).facts()[0]["text"] == "\0"


def test_limits_of_size_and_number_are_stated(host):
    host.put(MAIN, "#" * 300_000)
    with pytest.raises(RolloutError, match="256 KiB"):
        Config(host, MAIN)
    host.put(MAIN, 'imports = ["d/*"]')
    for number in range(101):
        host.put(f"/etc/containerd/d/{number}")
    with pytest.raises(RolloutError, match="more than 100"):
        Config(host, MAIN)
