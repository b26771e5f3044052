"""Passwords with the characters that people really put into them, in every message of the package code."""

import base64
import http.server
import threading

import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.errors import RolloutError
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.driver.names import driver_repository
from ansible_collections.gpufleet.rollout.plugins.module_utils.node.packages import fetch, package_manager
from tests.unit.node.fake_host import FakeHost

from .test_sources import system

PASSWORDS = [
    "Zq8",
    "Zq8/Zq8",
    "Zq8@Zq8",
    "Zq8%Zq8%",
    "Zq8 Zq8",
    "Zq8#Zq8",
    "Zq8?Zq8",
    "Zq8:Zq8",
    "Zq8'[Zq8",
    "Zq8://Zq8",
]


def printed(tmp_path, text):
    host = FakeHost(tmp_path).program("apt-get", text)
    return package_manager(host, system()).run("apt-get").stdout


@pytest.fixture
def server(monkeypatch):
    """Answers /key with the credentials that it was sent, as a mirror or as a proxy, and anything else with 404."""

    class Echo(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            header = self.headers["Proxy-Authorization"] or self.headers["Authorization"]
            self.send_response(200 if self.path.endswith("/key") else 404)
            self.end_headers()
            self.wfile.write(base64.b64decode(header.split()[1]))

    for name in ("http_proxy", "HTTP_PROXY", "no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with http.server.HTTPServer(("127.0.0.1", 0), Echo) as listening:
        threading.Thread(target=listening.serve_forever, args=[0.01]).start()
        yield f"127.0.0.1:{listening.server_port}"
        listening.shutdown()


@pytest.mark.parametrize("password", [*PASSWORDS, "123/Zq8"])
def test_a_commands_output_loses_the_password_and_keeps_the_rest(tmp_path, password):
    line = "E: Failed to fetch http://{0}@mirror:8080/a/InRelease 401, and https://{0}@other/b\nMaintainer: a@b\n"
    assert printed(tmp_path, line.format(f"ops:{password}")) == line.format("***")


def test_a_token_is_hidden_as_user_or_as_query(tmp_path):
    said = printed(tmp_path, "Curl error for 'https://Zq8@mirror/a?sig=Zq8&x=Zq8': refused")
    assert said == "Curl error for 'https://***@mirror/a?***': refused"


@pytest.mark.parametrize(
    "text", ["https://copr/results/@group/x", "http://mirror:8080/a from @System", "http://[::1]/a from @System"]
)
def test_other_text_stays(tmp_path, text):
    assert printed(tmp_path, text) == text


@pytest.mark.parametrize("scheme", ["ftp://", "", "https:/"])
@pytest.mark.parametrize("password", [*PASSWORDS, "123/Zq8 Zq8", "Zq8\nZq8"])
def test_a_mistyped_address_is_quoted_without_it(scheme, password):
    with pytest.raises(RolloutError) as caught:
        driver_repository(system(), {"url": f"{scheme}ops:{password}@mirror/cuda"})
    assert "Zq8" not in str(caught.value)
    assert "rollout_repositories.driver.url" in str(caught.value)
    assert "@mirror/cuda" in str(caught.value)


@pytest.mark.parametrize("password", PASSWORDS)
def test_it_reaches_the_mirror_or_proxy_and_no_message(server, password):
    url = f"http://ops:{password}@{server}"
    assert fetch(f"{url}/key") == fetch(f"http://{server}/key", proxy=url) == f"ops:{password}".encode()
    with pytest.raises(RolloutError, match="404") as caught:
        fetch(f"{url}/absent")
    assert "Zq8" not in str(caught.value)
