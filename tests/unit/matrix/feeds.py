"""Invented feeds in the real shapes, and a server for them. Their new versions are far ahead of any real one.

- product: `of_product` in _plugins/generate-api-v1.rb of endoflife-date/endoflife.date.
- drivers: a saved copy of NVIDIA's releases.json.
- index, chart: stable/ on the gh-pages branch of NVIDIA/gpu-operator.
- advisories: data/osv and internal/database of golang/vulndb.
"""

import base64
import hashlib
import io
import json
import tarfile
import threading
import zlib
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import yaml

V1 = "github.com/containerd/containerd"
V2 = f"{V1}/v2"
LOCATIONS = {
    "gpu_operator": "stable/index.yaml",
    "driver": "releases.json",
    "driver_dates": "nvidia.json",
    "containerd": "containerd.json",
    "containerd_advisories": "vuln",
    "kubernetes": "kubernetes.json",
    "cert_manager": "cert-manager.json",
    "cilium": "cilium.json",
    "calico": "calico.json",
}


def release(name, latest, eol=None, lts=False):
    """`eol` is a date, True for an end without one, or None."""
    return {
        "name": name, "codename": None, "label": name, "releaseDate": "2026-12-02", "isLts": lts, "ltsFrom": None,
        "isEol": eol is True, "eolFrom": None if eol is True else eol, "isMaintained": eol is not True,
        "latest": {"name": latest, "date": "2026-12-09", "link": None}, "custom": None,
    }  # fmt: skip


def product(name, *releases):
    result = {"name": name, "aliases": [], "label": name, "category": "server-app", "releases": list(releases)}
    dates = {"generated_at": "2026-12-24T01:02:03+00:00", "last_modified": "2026-12-10T00:11:12+00:00"}
    return json.dumps({"schema_version": "1.2.1", **dates, "result": result}, indent=1).encode()


def drivers(**branches):
    def entry(version):
        url = f"https://download.example.com/{version}.run"
        return {
            "release_version": version, "release_date": "2026-12-03", "release_notes": "https://docs.example.com/",
            "architectures": ["x86_64"], "runfile_url": {"x86_64": url},
        }  # fmt: skip

    listed = {name[1:]: {"type": kind, "driver_info": list(map(entry, all))} for name, (kind, *all) in branches.items()}
    return json.dumps(listed, indent=1).encode()


def chart(toolkit="v1.20.90", name="gpu-operator/values.yaml"):
    tags = {
        "driver": "595.900.01", "toolkit": toolkit, "devicePlugin": "v0.20.90", "dcgm": "4.7.0-1-ubuntu24.04",
        "dcgmExporter": "4.7.0-4.9.0-distroless", "migManager": "v0.15.90",
    }  # fmt: skip
    values = yaml.safe_dump({key: {"enabled": True, "version": tag} for key, tag in tags.items()}).encode()
    files = {"gpu-operator/charts/node-feature-discovery/values.yaml": b"image: {}\n", name: values}
    with tarfile.open(fileobj=(tar := io.BytesIO()), mode="w") as archive:
        for path, content in files.items():
            member = tarfile.TarInfo(path)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    # Helm's gzip header has an extra field and a comment, which Python's streaming reader cannot skip.
    return b"\x1f\x8b\x08\x14\0\0\0\0\0\xff\x04\0+aHRHelm\0" + zlib.compress(tar.getvalue(), wbits=31)[10:]


def repository(charts, directory="https://charts.example.com/stable/"):
    entries = [
        {
            "apiVersion": "v2", "appVersion": f"v{version}", "created": "2026-12-15T13:53:00.992932-07:00",
            "digest": hashlib.sha256(archive).hexdigest(), "name": "gpu-operator",
            "urls": [f"{directory}gpu-operator-v{version}.tgz"], "version": f"v{version}",
        }
        for version, archive in charts.items()
    ]  # fmt: skip
    index = {"apiVersion": "v1", "entries": {"gpu-operator": entries}, "generated": "2026-06-24T14:23:43.989725-07:00"}
    archives = {f"stable/gpu-operator-v{version}.tgz": archive for version, archive in charts.items()}
    return {"stable/index.yaml": yaml.safe_dump(index).encode(), **archives}


def osv(id, aliases, modules, **more):
    """`modules` has each one's versions, introduced and fixed by turns."""
    affected = [
        {
            "package": {"name": name, "ecosystem": "Go"},
            "ranges": [{"type": "SEMVER", "events": [{("introduced", "fixed")[i % 2]: v} for i, v in enumerate(all)]}],
            "ecosystem_specific": {},
        }
        for name, all in modules.items()
    ]
    dates = {"modified": "2026-12-11T16:03:47Z", "published": "2026-12-11T16:03:47Z"}
    return {"schema_version": "1.3.1", "id": id, **dates, "aliases": aliases, "affected": affected, **more}


def advisories(*entries):
    modules = {"example.com/other": [{"id": "GO-2020-0001", "modified": "2024-05-20T16:03:47Z"}]}
    for entry in entries:
        for item in entry["affected"]:
            modules.setdefault(item["package"]["name"], []).append({"id": entry["id"], "modified": entry["modified"]})
    index = [{"path": path, "vulns": vulns} for path, vulns in modules.items()]
    files = {"vuln/index/modules.json": index, **{f"vuln/ID/{entry['id']}.json": entry for entry in entries}}
    return {path: json.dumps(document).encode() for path, document in files.items()}


def everything():
    return {
        **repository({version: chart() for version in ("90.3.0", "90.3.0-rc.1", "26.7.90", "26.7.0", "23.9.2")}),
        "releases.json": drivers(
            R900=("lts branch", "900.10.01"),
            R580=("lts branch", "580.900.10", "580.95.05"),
            R418=("lts branch", "418.1"),
        ),
        "nvidia.json": product(
            "nvidia",
            release("r900-windows", "901.2", "2031-01-01"),
            release("r900-linux", "900.10.01", "2030-02-03", lts=True),
            release("r610-linux", "610.57.04", "2027-08-03"),
            release("r595-linux", "595.91.07", "2027-03-24"),
            release("r580-linux", "580.178.04", "2028-08-04", lts=True),
        ),
        "containerd.json": product(
            "containerd",
            release("2.90", "2.90.1", "2030-04-30", lts=True),
            release("2.3", "2.3.90", "2028-01-15", lts=True),
            release("2.0", "2.0.11", "2027-03-01", lts=True),
        ),
        **advisories(
            osv("GO-2090-0001", ["CVE-2090-1"], {V1: ["0"], V2: ["0", "2.0.90", "2.3.0-beta.0", "2.3.90"]}),
            osv("GO-2090-0002", ["CVE-2090-2"], {V1: ["0", "1.4.3"]}),
        ),
        "kubernetes.json": product("kubernetes", release("1.90", "1.90.1", "2028-02-28"), release("1.36", "1.36.90")),
        "cert-manager.json": product(
            "cert-manager", release("1.90", "1.90.0"), release("1.18", "1.18.6", "2030-01-01")
        ),
        "cilium.json": product("cilium", release("1.20", "1.20.90", "2027-07-01"), release("1.16", "1.16.19", True)),
        "calico.json": product("calico", release("3.32", "3.32.90", True)),
    }


def save(files, directory):
    for path, content in files.items():
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        (directory / path).write_bytes(content)
    return {name: str(directory / path) for name, path in LOCATIONS.items()}


class _Handler(BaseHTTPRequestHandler):
    """Also answers as a proxy would, from the same files. A text in place of a file's bytes redirects there."""

    def do_GET(self):
        server = self.server
        server.requests.append((self.path, dict(self.headers)))
        content = server.files.get(urlsplit(self.path).path.lstrip("/"))
        header = "Proxy-Authorization" if "://" in self.path else "Authorization"
        if server.login and self.headers[header] != f"Basic {base64.b64encode(server.login.encode()).decode()}":
            self.send_error(407 if "://" in self.path else 403)
        elif content is None:
            self.send_error(404)
        elif isinstance(content, str):
            self.send_response(302)
            self.send_header("Location", content)
            self.end_headers()
        else:
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content[: len(content) // 2] if server.hangs_up else content)

    def log_message(self, *args):
        pass


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files, self.requests, self.login, self.hangs_up = everything(), [], None, False

    def url(self, userinfo=""):
        return f"http://{userinfo}127.0.0.1:{self.server_port}"

    def locations(self, *names, userinfo="", query=""):
        return {name: f"{self.url(userinfo)}/{LOCATIONS[name]}{query}" for name in names or LOCATIONS}


@contextmanager
def serving():
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
