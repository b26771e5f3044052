"""Credentials that change while a client lives, and proxies, over real TLS."""

import base64
import json
import ssl
import sys
import time
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.cluster import client
from ansible_collections.gpufleet.rollout.plugins.module_utils.errors import RolloutError

from .objects import TOKEN, kubeconfig
from .servers import INNER_NAME, Api, Authority, Proxy, serving

EXEC = "client.authentication.k8s.io/v1"


class Site:
    def __init__(self, directory, authority, api):
        self.directory, self.authority, self.api = directory, authority, api
        self.ahead, self.slept = 0, []

    def put(self, name, text):
        (self.directory / name).write_text(text)

    def connect(self, user=None, server=None, **cluster):
        cluster.update({"certificate-authority": "ca", "tls-server-name": INNER_NAME})
        server = server or f"https://127.0.0.1:{self.api.server_port}"
        self.put("config", json.dumps(kubeconfig(server, user=user, **cluster)))
        return client.connect({"kubeconfig": str(self.directory / "config")})

    def offer(self, kind, name, days=1):
        """Makes `name` the credential that a source gives. Returns the kubeconfig's user."""
        certificate, key = self.authority.issue(name, days)
        if kind == "token file":
            self.put("token", f"{name}\n")
            return {"tokenFile": "token"}
        if kind == "certificate files":
            self.put("crt", certificate)
            self.put("key", key)
            return {"client-certificate": "crt", "client-key": "key"}
        status = {"clientCertificateData": certificate, "clientKeyData": key}
        status = {"token": name} if kind == "plugin token" else status
        status["expirationTimestamp"] = f"{datetime.fromtimestamp(time.time() + 100, UTC):%FT%TZ}"
        self.put("reply", json.dumps({"apiVersion": EXEC, "kind": "ExecCredential", "status": status}))
        return {"exec": {"apiVersion": EXEC, "command": "sh", "args": ["-c", "echo >> runs; cat reply"]}}

    def get_as(self, kube, name):
        """What the server was shown for one request, while it accepts only `name`."""
        self.api.accepted, self.api.seen = name, []
        kube.get("/")
        return self.api.seen


@pytest.fixture
def site(tmp_path, monkeypatch):
    authority, tls = Authority(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    (tmp_path / "ca").write_text(authority.pem)
    (tmp_path / "server").write_text("".join(authority.issue(INNER_NAME)))
    tls.load_cert_chain(tmp_path / "server")
    tls.load_verify_locations(tmp_path / "ca")
    tls.verify_mode = ssl.CERT_OPTIONAL
    with serving(Api, tls) as api:
        site, real = Site(tmp_path, authority, api), time.time
        monkeypatch.setattr(time, "time", lambda: real() + site.ahead)
        clock = SimpleNamespace(sleep=site.slept.append, monotonic=lambda: time.monotonic() + sum(site.slept))
        monkeypatch.setattr(client, "time", clock)
        yield site


every_source = pytest.mark.parametrize(
    "kind", ["token file", "certificate files", "plugin token", "plugin certificate"]
)


@every_source
def test_a_refused_credential_is_fetched_again(site, kind):
    kube = site.connect(site.offer(kind, "old"))
    assert site.get_as(kube, "old") == ["old"]
    site.offer(kind, "new")
    assert site.get_as(kube, "new") == ["old", "new"]
    assert site.get_as(kube, "new") == ["new"]


@every_source
def test_a_credential_is_replaced_in_time_without_a_refusal(site, kind):
    kube = site.connect(site.offer(kind, "old"))
    site.get_as(kube, "old")
    site.offer(kind, "new")
    assert site.get_as(kube, "old") == ["old"]
    site.ahead = 101
    assert site.get_as(kube, "new") == ["new"]


@every_source
@pytest.mark.parametrize("changes", [False, True])
def test_a_wrong_credential_fails_at_once(site, kind, changes):
    kube = site.connect(site.offer(kind, "wrong"))
    if changes:
        site.offer(kind, TOKEN)
    with pytest.raises(client.ApiError, match="does not accept the kubeconfig's credentials") as caught:
        site.get_as(kube, "right")
    assert (len(site.api.seen), site.slept) == (1 + changes, [])
    assert TOKEN not in str(caught.value)


@pytest.mark.parametrize("kind", ["certificate files", "plugin certificate"])
def test_a_certificate_that_the_handshake_refuses_is_fetched_again(site, kind):
    kube = site.connect(site.offer(kind, "expired", days=-1))
    site.offer(kind, "new")
    assert site.get_as(kube, "new") == ["new"]


def test_a_certificate_that_stays_expired_is_not_taken_for_an_outage(site):
    kube = site.connect(site.offer("plugin certificate", "old"))
    site.get_as(kube, "old")
    site.offer("plugin certificate", "expired", days=-1)
    with pytest.raises(RolloutError, match=r"TLS with .* certificate expired"):
        site.get_as(kube, "new")
    assert site.slept == []


def test_a_plugin_runs_once_for_the_life_of_its_credential(site):
    kube = site.connect(site.offer("plugin token", "old"))
    for _ in range(3):
        site.get_as(kube, "old")
    assert (site.directory / "runs").read_text() == "\n"


def test_a_plugin_that_stops_working_is_named_once_its_credential_is_refused(site, caplog):
    kube = site.connect(site.offer("plugin token", "old"))
    site.put("reply", TOKEN)
    site.ahead = 101
    assert site.get_as(kube, "old") == ["old"]
    with pytest.raises(RolloutError, match="plugin sh of context 'main' gave no credential") as caught:
        site.get_as(kube, "new")
    assert TOKEN not in str(caught.value) + caplog.text


@pytest.mark.parametrize("is_gone", [False, True], ids=["empty", "gone"])
def test_the_last_token_serves_while_its_file_is_being_replaced(site, is_gone):
    kube = site.connect(site.offer("token file", "old"))
    site.put("token", "")
    if is_gone:
        (site.directory / "token").unlink()
    site.ahead = 101
    assert site.get_as(kube, "old") == ["old"]


def test_a_token_file_outranks_a_token(site):
    assert site.get_as(site.connect({"token": "old", **site.offer("token file", "new")}), "new") == ["new"]


def test_a_pods_own_token_is_read_again(site, monkeypatch):
    site.put("server", "".join(site.authority.issue("localhost")))
    site.api.socket.context.load_cert_chain(site.directory / "server")
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "localhost")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(site.api.server_port))
    monkeypatch.setattr("kubernetes.config.incluster_config.SERVICE_TOKEN_FILENAME", str(site.directory / "token"))
    monkeypatch.setattr("kubernetes.config.incluster_config.SERVICE_CERT_FILENAME", str(site.directory / "ca"))
    site.put("token", "old")
    kube = client.connect({})
    site.put("token", "new")
    assert site.get_as(kube, "new") == ["old", "new"]


def oidc(subject):
    token = "e30." + base64.urlsafe_b64encode(json.dumps({"sub": subject}).encode()).decode().rstrip("=") + ".x"
    return token, {"auth-provider": {"name": "oidc", "config": {"id-token": token}}}


def test_a_new_login_is_taken_up_but_never_that_of_another_server(site):
    (old, first), (new, second), (foreign, third) = map(oidc, ("old", "new", "foreign"))
    kube = site.connect(first)
    site.connect(second)
    assert site.get_as(kube, new) == [old, new]
    site.connect(third, server="https://127.0.0.1:1")
    with pytest.raises(RolloutError, match="another server"):
        site.get_as(kube, foreign)
    assert site.api.seen == [new]


@pytest.fixture
def proxy(site):
    with serving(Proxy) as proxy:
        proxy.api, proxy.login = site.api.server_address, f"ops:{TOKEN}@".encode()
        proxy.address = f"ops:{TOKEN}%40@127.0.0.1:{proxy.server_port}"
        yield proxy


@pytest.mark.parametrize("scheme", ["socks5", "http"])
def test_a_proxy_gets_its_login_and_the_servers_name(site, proxy, scheme, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "*")
    user = site.offer("plugin certificate", "old")
    kube = site.connect(user, f"https://{INNER_NAME}", **{"proxy-url": f"{scheme}://{proxy.address}"})
    site.offer("plugin certificate", "new")
    assert site.get_as(kube, "new") == ["old", "new"]
    assert proxy.seen == [INNER_NAME] * 2


@pytest.mark.parametrize(("exempt", "seen"), [("other.invalid", ["127.0.0.1"]), ("127.0.0.0/8", [])])
def test_the_environments_proxy_is_used_unless_the_server_is_exempt(site, proxy, monkeypatch, exempt, seen):
    monkeypatch.setenv("HTTPS_PROXY", f"socks5://{proxy.address}")
    monkeypatch.setenv("NO_PROXY", exempt)
    site.get_as(site.connect(), TOKEN)
    assert proxy.seen == seen


@pytest.mark.parametrize("scheme", ["socks5", "http"])
def test_a_proxy_that_refuses_the_login_is_named_without_it(site, proxy, scheme):
    proxy.login = b"another"
    with pytest.raises(
        client.Unreachable, match=rf"proxy \w+://127.0.0.1:{proxy.server_port} .*uthentication"
    ) as caught:
        site.connect(**{"proxy-url": f"{scheme}://{proxy.address}"}).get("/")
    assert TOKEN not in str(caught.value)


def test_a_missing_pysocks_gives_the_install_command(site, proxy, monkeypatch, recwarn):
    monkeypatch.setitem(sys.modules, "socks", None)
    monkeypatch.delitem(sys.modules, "urllib3.contrib.socks", raising=False)
    with pytest.raises(RolloutError, match="-m pip install PySocks"):
        site.connect(**{"proxy-url": f"socks5://{proxy.address}"})
    assert not [warning for warning in recwarn if "SOCKS" in str(warning.message)]


@pytest.mark.parametrize("url", [f"ftp://ops:{TOKEN}@127.0.0.1", f"http://ops:{TOKEN}/@127.0.0.1", "socks5://"])
def test_a_malformed_proxy_is_refused_without_being_quoted(site, url):
    with pytest.raises(RolloutError, match="Correct the kubeconfig's proxy-url") as caught:
        site.connect(**{"proxy-url": url})
    assert TOKEN not in str(caught.value)
