"""Gates against Debian's Prometheus. What it cannot be made to say comes from a server that stands for a proxy."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.errors import RolloutError
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.run.gates import closed_gates
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.settings import FleetSettings, read_settings
from tests.lab.errors import call
from tests.lab.prometheus import Prometheus

SECRET = "pa55/w@rd"
# Its bcrypt hash.
HASH = "$2b$04$abcdefghijklmnopqrstuuxYx9oNNugrDW/NGLygYqm0UuL/QhEyW"


def ask(url, query="ALERTS", **more):
    gates = read_settings(FleetSettings, {"rollout_gates": [{"name": "g", "url": url, "query": query, **more}]}).gates
    closed = [(item.state, item.message) for item in closed_gates(gates)]
    assert SECRET not in f"{closed} {gates}"
    return closed[0] if closed else None


@pytest.fixture(scope="module")
def prometheus(_lab_machine, tmp_path_factory):
    with Prometheus().running(tmp_path_factory.mktemp("prometheus")) as server:
        yield server


@pytest.mark.sample
def test_a_gate_is_closed_while_its_query_returns_anything(prometheus):
    url = f"http://{prometheus.address}"
    prometheus.metrics = 'gpu_temperature{node="a"} 95\ngpu_temperature{node="b"} 0'
    prometheus.await_alerts(1)
    assert ask(url, 'ALERTS{alertstate="firing"}')[1].startswith("The gate g is closed: GpuTooHot a ")
    assert [ask(f"{url}/", query)[0] for query in ("gpu_temperature == 0", "gpu_temperature[1m]")] == ["firing"] * 2
    prometheus.metrics = ""
    prometheus.await_alerts(0)
    assert [ask(url + path) for path in ("", "/api/v1/query")] == [None, None]


@pytest.mark.sample
def test_a_query_that_can_never_pass_is_told_from_one_that_cannot_be_asked(prometheus):
    url = f"http://{prometheus.address}"
    assert [ask(url, query)[0] for query in ("ALERTS{", "1 > bool 2", '"text"')] == ["wrong"] * 3
    assert "parse error" in ask(url, "ALERTS{")[1]
    assert [ask(address)[0] for address in (f"{url}/graph", f"http://{Prometheus().address}")] == ["unknown"] * 2


@pytest.mark.sample
@pytest.mark.usefixtures("_lab_machine")
def test_tls_and_a_password(tmp_path):
    subject = "-subj /CN=prometheus -addext subjectAltName=IP:127.0.0.1"
    call(*f"openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out ca {subject}".split(), cwd=tmp_path)
    web = {"tls_server_config": {"cert_file": "ca", "key_file": "key"}, "basic_auth_users": {"ops": HASH}}
    (tmp_path / "web.json").write_text(json.dumps(web))
    with Prometheus().running(tmp_path, ["--web.config.file=web.json"]) as server:
        url, trust = f"https://ops:{SECRET}@{server.address}", {"ca_file": str(tmp_path / "ca")}
        assert ask(url, **trust) is None
        assert "CERTIFICATE_VERIFY_FAILED" in ask(url)[1]
        assert "401" in ask(url.replace("ops", "nobody"), **trust)[1]


@pytest.fixture
def proxy():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.seen.append(dict(self.headers))
            code, headers, body = server.answer
            self.send_response(code)
            for header in {"Content-Type": "application/json", **headers}.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body.encode() if isinstance(body, str) else json.dumps(body).encode())

        def log_message(self, *words):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


EMPTY = {"status": "success", "data": {"resultType": "vector", "result": []}}


@pytest.mark.parametrize(
    "answer",
    [
        (200, {}, "<html>Sign in</html>"),
        (200, {}, {"status": "success"}),
        (200, {}, {**EMPTY, "warnings": ["No StoreAPIs matched for this query"]}),
        (302, {"Location": "/elsewhere"}, ""),
        (400, {}, {"message": "no"}),
        (503, {}, {"status": "error", "errorType": "timeout", "error": f"for token {SECRET}"}),
    ],
)
def test_anything_but_a_whole_empty_answer_closes_the_gate(proxy, answer):
    proxy.answer = answer
    assert (ask(proxy.url, token=SECRET)[0], len(proxy.seen)) == ("unknown", 1)


def test_a_token_file_is_read_each_time(proxy, tmp_path):
    proxy.answer, file = (200, {}, EMPTY), tmp_path / "token"
    assert ask(proxy.url, token_file=str(file))[0] == "unknown"
    file.write_text(f"\ufeff{SECRET}\r\n")
    assert ask(proxy.url, token_file=str(file), headers={"X-Scope-OrgID": 7}) is None
    assert (proxy.seen[0]["Authorization"], proxy.seen[0]["X-Scope-Orgid"]) == (f"Bearer {SECRET}", "7")


@pytest.mark.parametrize(
    ("gate", "said"),
    [
        ({"url": f"ops:{SECRET}@prometheus"}, "rollout_gates[0].url is not an http"),
        ({"url": "file:///etc/hosts"}, "rollout_gates[0].url is not an http"),
        ({"query": " "}, "rollout_gates[0].query is missing"),
        ({"tokn": SECRET}, "Did you mean token?"),
        ({"token": f"{SECRET}\nHost: x"}, "token is not one word"),
        ({"token": SECRET, "token_file": "x"}, "more than one of"),
        ({"headers": {"X": f"{SECRET}\r\nY: z"}}, "HTTP does not allow"),
    ],
)
def test_a_bad_gate_is_named_without_its_secret(gate, said):
    with pytest.raises(RolloutError) as error:
        read_settings(FleetSettings, {"rollout_gates": {"name": "g", "url": "http://p", "query": "up", **gate}})
    assert (said in str(error.value), SECRET in str(error.value)) == (True, False)
