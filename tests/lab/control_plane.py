"""etcd, the API server, the controller manager and the scheduler, as plain processes."""

from __future__ import annotations

import base64
import http.client
import json
import secrets
import ssl
from pathlib import Path

from . import cache, conda
from .errors import LabError, call, wait_for
from .network import GATEWAY
from .processes import Processes

API_PORT = 6443
CONTROLLER_MANAGER_PORT = 10257


def _make_certificates(directory: Path) -> None:
    directory.chmod(0o700)
    new = "openssl req -x509 -days 3650 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1"
    for command in (
        f"{new} -keyout ca.key -out ca.crt -subj /CN=lab-ca -addext keyUsage=critical,keyCertSign",
        f"{new} -keyout server.key -out server.crt -subj /CN=lab -CA ca.crt -CAkey ca.key"
        f" -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:{GATEWAY},IP:127.0.0.1,DNS:localhost",
        "openssl genrsa -out accounts.key 2048",
    ):
        call(*command.split(), cwd=directory)


class ControlPlane:
    """Every method that starts or asks something expects the caller to be in the lab's network."""

    def __init__(self, directory: Path, processes: Processes) -> None:
        self._directory = directory
        self._processes = processes
        self._tokens = directory / "tokens.csv"
        self._version = directory / "kubernetes-version"
        self.kubeconfig = directory / "kubeconfig"

    @property
    def version(self) -> str:
        """The version of Kubernetes."""
        return self._version.read_text() if self._version.exists() else conda.KUBERNETES[-1]

    def _since(self, minor: int) -> bool:
        return int(self.version.split(".")[1]) >= minor

    @property
    def _certificates(self) -> Path:
        return cache.entry("certificates", _make_certificates, GATEWAY)

    @property
    def ca_file(self) -> Path:
        return self._certificates / "ca.crt"

    @property
    def token(self) -> str:
        """The administrator's bearer token."""
        return self._tokens.read_text().partition(",")[0]

    def _start(self, program: str, *flags: str) -> None:
        if program != "etcd":
            flags += (
                f"--tls-cert-file={self._certificates}/server.crt",
                f"--tls-private-key-file={self._certificates}/server.key",
            )
        # Fewer garbage collections: several labs may share two cores.
        self._processes.start(
            program, conda.kubernetes(self.version) / program, *flags, env={"GOGC": "200", "PATH": "/usr/bin:/bin"}
        )

    def start(self, version: str, *, real_nodes: bool) -> None:
        """Start it. Without real nodes, a Node that a test makes keeps the status and taints that it was given."""
        self._version.write_text(version)
        self._tokens.write_text(f"{secrets.token_hex(16)},admin,admin,system:masters\n")
        self._write_kubeconfig()
        self._start("etcd", f"--data-dir={self._directory}/etcd", "--heartbeat-interval=500", "--election-timeout=2500")
        self.start_api_server()
        client = (
            f"--kubeconfig={self.kubeconfig}",
            f"--authentication-kubeconfig={self.kubeconfig}",
            f"--authorization-kubeconfig={self.kubeconfig}",
            "--authentication-skip-lookup",
            "--leader-elect=false",
        )
        self._start("kube-scheduler", *client)
        controllers = ["*", *["selinux-warning-controller"] * self._since(32)]
        controllers += ["-node-lifecycle-controller"] * (not real_nodes)
        self._start(
            "kube-controller-manager",
            *client,
            f"--controllers={','.join(controllers)}",
            f"--service-account-private-key-file={self._certificates}/accounts.key",
            f"--root-ca-file={self.ca_file}",
            f"--flex-volume-plugin-dir={self._directory}/volume-plugins",
            "--kube-api-qps=200",
            "--kube-api-burst=400",
        )
        self._wait("kube-controller-manager", "/api/v1/namespaces/default/serviceaccounts/default")

    def start_api_server(self) -> None:
        accounts = self._certificates / "accounts.key"
        self._start(
            "kube-apiserver",
            "--etcd-servers=http://127.0.0.1:2379",
            f"--advertise-address={GATEWAY}",
            f"--token-auth-file={self._tokens}",
            "--authorization-mode=RBAC",
            "--allow-privileged",
            # A version that a later Kubernetes removes, for the cluster audit to find.
            *["--runtime-config=storage.k8s.io/v1beta1=true"] * self._since(31),
            "--service-cluster-ip-range=10.96.0.0/16",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={accounts}",
            f"--service-account-signing-key-file={accounts}",
            "--kubelet-preferred-address-types=InternalIP",
            "--disable-admission-plugins=TaintNodesByCondition",
        )
        self._wait("kube-apiserver", "/readyz")

    def stop_api_server(self) -> None:
        self._processes.stop("kube-apiserver")

    def _wait(self, program: str, path: str) -> None:
        def answers() -> bool:
            if not self._processes.pids(program):
                raise LabError(f"{program} ended:\n{self._processes.log(program).read_text()[-2000:]}")
            return self.get(path) is not None

        wait_for(program, answers)

    def get(self, path: str, port: int = API_PORT) -> str | None:
        """The body of a successful request as the administrator, or None."""
        context = ssl.create_default_context(cafile=self.ca_file)
        connection = http.client.HTTPSConnection(GATEWAY, port, timeout=20, context=context)
        try:
            connection.request("GET", path, headers={"Authorization": f"Bearer {self.token}"})
            response = connection.getresponse()
            return response.read().decode() if response.status == 200 else None
        except (OSError, http.client.HTTPException):
            return None
        finally:
            connection.close()

    def _write_kubeconfig(self) -> None:
        cluster = {
            "server": f"https://{GATEWAY}:{API_PORT}",
            "certificate-authority-data": base64.b64encode(self.ca_file.read_bytes()).decode(),
        }
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "lab",
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": self.token}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "admin"}}],
        }
        self.kubeconfig.touch(0o600)
        self.kubeconfig.write_text(json.dumps(config, indent=2))
