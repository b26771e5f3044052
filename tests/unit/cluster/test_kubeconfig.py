import json
import os
import sys

import pytest
import yaml

from ansible_collections.gpufleet.rollout.plugins.module_utils.cluster.client import connect
from ansible_collections.gpufleet.rollout.plugins.module_utils.errors import RolloutError

from .objects import TOKEN, kubeconfig

# No test here sends a request to it.
SERVER = "https://cluster.invalid"


def write(path, config):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(config if isinstance(config, bytes) else yaml.safe_dump(config).encode())
    return str(path)


def refusal(**params):
    with pytest.raises(RolloutError) as caught:
        connect(params)
    assert TOKEN not in str(caught.value)
    return str(caught.value)


def test_a_missing_library_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "kubernetes", None)
    assert f"{sys.executable} -m pip install kubernetes" in refusal()


def test_a_missing_kubeconfig_is_named(tmp_path):
    assert f"no kubeconfig at {tmp_path}/.kube/config" in refusal()


def test_a_named_kubeconfig_never_falls_back_to_another(tmp_path):
    write(tmp_path / ".kube/config", kubeconfig(SERVER))
    assert connect({}).server == SERVER
    assert "no kubeconfig at" in refusal(kubeconfig=str(tmp_path / "typo"))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "has no current context"),
        (f'users:\n- token: "{TOKEN}\n'.encode(), "not valid YAML (line 3)"),
        (TOKEN.encode(), "is not a kubeconfig"),
        (b"\x00\xff\xfe", "not valid YAML"),
        (b"- " * 2000, "not valid YAML"),
        (b"#" * (9 << 20), "larger than 8 MiB"),
        ({**kubeconfig(SERVER), "users": {"token": TOKEN}}, "The users of the kubeconfig"),
        ({**kubeconfig(SERVER), "clusters": []}, "names no cluster with a server"),
        (kubeconfig(SERVER, **{"certificate-authority": "gone.crt"}), "certificate-authority is missing"),
        (kubeconfig(SERVER, user={"client-key-data": TOKEN + "xx"}), "are damaged"),
        (kubeconfig(SERVER, user={"exec": {"command": "/no/such", "args": [TOKEN]}}), "plugin /no/such of context"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_kubeconfig_is_explained_without_its_credentials(tmp_path, caplog, content, words):
    assert words in refusal(kubeconfig=write(tmp_path / "config", content))
    assert caplog.text == ""


def test_a_directory_is_not_a_kubeconfig(tmp_path):
    assert "cannot be read: Is a directory" in refusal(kubeconfig=str(tmp_path))


def test_an_unknown_context_lists_the_known_ones(tmp_path):
    message = refusal(kubeconfig=write(tmp_path / "config", kubeconfig(SERVER, "prod")), context="prdo")
    assert "no context 'prdo'" in message
    assert message.endswith("one of: prod.")


def test_of_several_files_the_first_current_context_wins_as_in_kubectl(tmp_path, monkeypatch):
    files = [write(tmp_path / name, kubeconfig(f"https://{name}.invalid", name)) for name in ("staging", "prod")]
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join([write(tmp_path / "empty", b""), "/no/such", *files]))
    assert connect({}).server == "https://staging.invalid"
    assert connect({"context": "prod"}).server == "https://prod.invalid"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_kubeconfig_saved_on_windows_reads_the_same(tmp_path, encoding):
    content = yaml.safe_dump(kubeconfig(SERVER)).replace("\n", "\r\n").encode(encoding)
    assert connect({"kubeconfig": write(tmp_path / "config", content)}).server == SERVER


def test_a_password_in_the_address_is_not_repeated(tmp_path):
    config = write(tmp_path / "config", kubeconfig(f"https://ops:{TOKEN}@cluster.invalid"))
    assert connect({"kubeconfig": config}).server == SERVER


def test_a_token_file_is_found_beside_the_kubeconfig(tmp_path, server):
    write(tmp_path / "site/token", b"from-file\n")
    connect({"kubeconfig": write(tmp_path / "site/config", kubeconfig(server.url, user={"tokenFile": "token"}))}).get(
        "/"
    )
    assert server.requests[0].headers["Authorization"] == "Bearer from-file"


def test_a_credential_plugin_supplies_the_token(tmp_path, server):
    version = "client.authentication.k8s.io/v1"
    credential = json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": {"token": "from-plugin"}})
    user = {"exec": {"apiVersion": version, "command": "echo", "args": [credential]}}
    connect({"kubeconfig": write(tmp_path / "config", kubeconfig(server.url, user=user))}).get("/")
    assert server.requests[0].headers["Authorization"] == "Bearer from-plugin"


def test_a_token_that_was_wrapped_when_pasted_is_not_repeated(tmp_path, server):
    kube = connect({"kubeconfig": write(tmp_path / "config", kubeconfig(server.url, user={"token": f"{TOKEN}\nrest"}))})
    with pytest.raises(RolloutError, match="token is malformed") as caught:
        kube.get("/")
    assert TOKEN not in str(caught.value)
