"""What a gate sends, and what it tells of the answer."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.errors import RolloutError
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.run.gates import closed_gates
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.settings.gates import read_gates

EMPTY = {"status": "success", "data": {"resultType": "vector", "result": []}}


@pytest.fixture
def server():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.authorization = self.headers["Authorization"]
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(server.answer).encode())

        def log_message(self, *words):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answer = EMPTY
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def ask(server, path="", **more):
    gate = {"name": "g", "url": f"http://127.0.0.1:{server.server_port}{path}", "query": "ALERTS", **more}
    return [closed.message for closed in closed_gates(read_gates(gate, "rollout_gates"))]


@pytest.mark.parametrize(("given", "sent"), [({"token": "t0ken"}, "Bearer t0ken"), ({}, None)])
def test_the_controllers_netrc_is_not_sent(server, tmp_path, monkeypatch, given, sent):
    (tmp_path / "netrc").write_text("default login mirror password hunter2\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    assert (ask(server, **given), server.authorization) == ([], sent)


@pytest.mark.parametrize("parameter", ["query=up", "time=1700000000"])
def test_a_pasted_address_cannot_change_the_question(server, parameter):
    with pytest.raises(RolloutError, match=r"rollout_gates\[0\].url has the parameter"):
        ask(server, f"/api/v1/query?{parameter}")


def test_victoriametrics_partial_answer_closes_the_gate(server):
    server.answer = {**EMPTY, "isPartial": True}
    assert "got a partial response" in ask(server)[0]


def test_the_address_reaches_no_message(server):
    server.answer = []
    assert ask(server, "/k3y") == ["The gate g cannot be queried: its url does not answer as Prometheus does."]


def test_a_tenant_or_a_parameter_does_not_blot_out_the_names_of_nodes(server):
    series = {"metric": {"alertname": "Hot", "node": "gpu-01", "pod": "l0ng-t0ken"}}
    server.answer = {**EMPTY, "data": {"resultType": "vector", "result": [series]}}
    said = ask(server, "?dedup=1", headers={"X-Scope-OrgID": "gpu"}, token="l0ng-t0ken")
    assert said == ["The gate g is closed: Hot gpu-01 ***."]


def test_a_token_file_in_another_encoding_is_named(server, tmp_path):
    (tmp_path / "token").write_text("t0ken", "utf-16")
    assert "token_file is not one word" in ask(server, token_file=str(tmp_path / "token"))[0]
