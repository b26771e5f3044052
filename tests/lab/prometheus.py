"""Debian's Prometheus. It is unpacked and not installed, since its package would start a server."""

from __future__ import annotations

import contextlib
import json
import socket
import subprocess
import threading
import urllib.request
from collections.abc import Iterator, Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from . import cache
from .errors import call, wait_for


def program(name: str) -> Path:
    """`prometheus` or `promtool`. Debian 12 has both in one package."""

    def unpack(directory: Path) -> None:
        if call("apt-get", "download", "prometheus", cwd=directory, check=False).returncode:
            call("apt-get", "update", check=False)
            call("apt-get", "download", "prometheus", cwd=directory)
        call("apt-get", "download", "promtool", cwd=directory, check=False)
        for package in directory.glob("*.deb"):
            call("dpkg-deb", "--extract", package, directory / "root")

    return cache.entry("prometheus", unpack) / "root/usr/bin" / name


class Prometheus:
    """Scrapes `metrics` several times a second. The alert GpuTooHot fires for each `gpu_temperature` above 90."""

    def __init__(self) -> None:
        self.metrics = ""
        with socket.create_server(("127.0.0.1", 0)) as spare:
            self.address = f"127.0.0.1:{spare.getsockname()[1]}"

    @contextlib.contextmanager
    def running(self, directory: Path, arguments: Sequence[str] = ()) -> Iterator[Prometheus]:
        owner = self

        class Exporter(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                self.send_response(200)
                self.send_header("Content-Type", "text/plain; version=0.0.4")
                self.end_headers()
                self.wfile.write(f"{owner.metrics}\n".encode())

            def log_message(self, *words: object) -> None:
                pass

        exporter = ThreadingHTTPServer(("127.0.0.1", 0), Exporter)
        threading.Thread(target=exporter.serve_forever, daemon=True).start()
        rules = [{"alert": "GpuTooHot", "expr": "gpu_temperature > 90"}]
        config = {
            "global": {"scrape_interval": "300ms", "evaluation_interval": "300ms"},
            "rule_files": ["rules.json"],
            "scrape_configs": [
                {"job_name": "gpus", "static_configs": [{"targets": [f"127.0.0.1:{exporter.server_port}"]}]}
            ],
        }
        (directory / "rules.json").write_text(json.dumps({"groups": [{"name": "gpus", "rules": rules}]}))
        (directory / "prometheus.json").write_text(json.dumps(config))
        options = ["--config.file=prometheus.json", "--storage.tsdb.path=data", f"--web.listen-address={self.address}"]
        with (directory / "prometheus.log").open("w") as log:
            server = subprocess.Popen([program("prometheus"), *options, *arguments], cwd=directory, stderr=log)
        try:
            wait_for("Prometheus", lambda: "ready to receive" in (directory / "prometheus.log").read_text())
            yield self
        finally:
            server.kill()
            server.wait()
            exporter.shutdown()
            exporter.server_close()

    def await_alerts(self, count: int) -> None:
        def is_so() -> bool:
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with opener.open(f"http://{self.address}/api/v1/query?query=ALERTS") as answer:
                return len(json.load(answer)["data"]["result"]) == count

        wait_for(f"{count} alerts", is_so)
