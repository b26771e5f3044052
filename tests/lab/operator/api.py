"""The fake's own client of the API server. A list is fetched again only after a change."""

from __future__ import annotations

import contextlib
import json
import threading
import time
from typing import Any

import urllib3

from ..control_plane import API_PORT, ControlPlane
from ..network import GATEWAY
from .objects import Json, name

AGENT = "gpu-operator"
NODES, PODS = "/api/v1/nodes", "/api/v1/pods"


class ApiError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"{status}: {message}")
        self.status = status


def log(*words: str) -> None:
    """One write for each line, since nodes are served in threads."""
    print(" ".join(words) + "\n", end="", flush=True)


class Api:
    def __init__(self, control_plane: ControlPlane) -> None:
        self._headers = {"Authorization": f"Bearer {control_plane.token}", "User-Agent": AGENT}
        self._pool = urllib3.HTTPSConnectionPool(
            GATEWAY, API_PORT, maxsize=32, retries=False, ca_certs=str(control_plane.ca_file)
        )
        # For each watched path, a token that is replaced at each change.
        self._changes: dict[str, object] = {}
        self._lists: dict[str, tuple[object, list[Json]]] = {}

    def _send(self, method: str, path: str, body: Json | None = None, form: str = "json") -> Json:
        headers = self._headers | {"Content-Type": f"application/{form}"}
        content = None if body is None else json.dumps(body)
        response = self._pool.request(method, path, body=content, headers=headers, timeout=20)
        if method != "GET":
            # The caller must see its own write, which the watch reports only later.
            for watched in list(self._changes):
                if f"/{watched.rpartition('/')[2]}/" in path:
                    self._changes[watched] = object()
        if response.status >= 300:
            raise ApiError(response.status, f"{method} {path}: {response.data[:400].decode(errors='replace')}")
        return dict(json.loads(response.data))

    def _watch(self, path: str) -> None:
        while True:
            with contextlib.suppress(urllib3.exceptions.HTTPError):
                url = f"{path}?watch=1"
                for _ in self._pool.request("GET", url, headers=self._headers, preload_content=False).stream():
                    self._changes[path] = object()
            self._changes[path] = object()
            time.sleep(0.5)

    def get(self, path: str) -> Json:
        return self._send("GET", path)

    def list(self, path: str) -> list[Json]:
        """The objects of all namespaces, which the caller must not change. There are none without their CRD."""
        if path not in self._changes:
            self._changes[path] = object()
            threading.Thread(target=self._watch, args=(path,), daemon=True).start()
        token = self._changes[path]
        fetched_at, items = self._lists.get(path, (None, []))
        if fetched_at is not token:
            try:
                items = self.get(path)["items"]
            except ApiError as error:
                if error.status != 404:
                    raise
                items = []
            self._lists[path] = token, items
        return items

    def post(self, path: str, body: Json) -> None:
        self._send("POST", path, body)

    def patch(self, path: str, body: Json) -> None:
        self._send("PATCH", f"{path}?fieldManager={AGENT}", body, "merge-patch+json")

    def apply(self, collection: str, body: Json) -> None:
        self._send("PATCH", f"{collection}/{name(body)}?fieldManager={AGENT}&force=true", body, "apply-patch+yaml")

    def delete(self, path: str, **options: Any) -> None:
        try:
            self._send("DELETE", path, options)
        except ApiError as error:
            if error.status not in (404, 409):
                raise

    def mark(self, node: Json, part: str, wanted: dict[str, Any]) -> None:
        """Give a node these labels or annotations, if it lacks them. None removes one."""
        present = node["metadata"].get(part, {})
        if changes := {key: value for key, value in wanted.items() if present.get(key) != value}:
            self.patch(f"{NODES}/{name(node)}", {"metadata": {part: changes}})
