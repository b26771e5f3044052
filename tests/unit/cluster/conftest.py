import json
import os
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.cluster import client

from .objects import kubeconfig


@pytest.fixture(autouse=True)
def _no_ambient_cluster(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith("KUBE") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))


class Scripted(BaseHTTPRequestHandler):
    """Gives the server's `replies` in turn, and the last one for ever. None drops the connection."""

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(SimpleNamespace(path=self.path, headers=self.headers, body=body))
        replies = self.server.replies
        reply = replies.pop(0) if len(replies) > 1 else replies[0]
        if reply:
            status, content, *headers = reply
            self.send_response_only(status)
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(content if isinstance(content, bytes) else json.dumps(content).encode())

    do_GET = do_POST = answer


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A scripted API server, a client for it in `kube`, and the client's pauses, which take no time, in `slept`."""
    with HTTPServer(("127.0.0.1", 0), Scripted) as http:
        http.replies, http.requests, http.slept = [(200, {})], [], []
        clock = SimpleNamespace(sleep=http.slept.append, monotonic=lambda: time.monotonic() + sum(http.slept))
        monkeypatch.setattr(client, "time", clock)
        http.url = f"http://127.0.0.1:{http.server_port}"
        (tmp_path / "scripted").write_text(json.dumps(kubeconfig(http.url)))
        http.kube = client.connect({"kubeconfig": str(tmp_path / "scripted")})
        threading.Thread(target=http.serve_forever, args=(0.01,)).start()
        yield http
        http.shutdown()
