"""Runs Helm 3 or 4. Values go in on its standard input, and are redacted from its errors."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Callable, Optional

from ...errors import RolloutError
from ...version import find_version
from ..client import Json
from .names import CHART, REPOSITORY
from .values import redact, without_url_details

# Takes the arguments and the standard input. Returns the exit status, the output and the error output.
Run = Callable[[Sequence[str], Optional[str]], tuple[int, str, str]]

_MAX_MESSAGE = 1500
_CHART_FIX = "Check chart and repository in rollout_operator_options, and that the host that runs Helm reaches them."


@dataclass
class Helm:
    run: Run
    binary: str
    access: Sequence[str]  # --kubeconfig and --kube-context
    namespace: str
    release: str
    timeout: int
    hidden: list[Json] = field(default_factory=list, repr=False)
    _private: list[list[str]] = field(default_factory=list, repr=False)  # what follows the host in the chart's URL

    def fetch(self, chart: str | None, repository: str | None, version: str, directory: str) -> str:
        """The path of that version of the chart."""
        source = os.path.expanduser((chart or CHART).replace("{version}", version))
        if chart and "://" not in source and not repository and (os.path.exists(source) or _is_path(source)):
            path = _local_chart(source, version)
        else:
            # A signed URL has its token in the query, and some repositories have one in the path.
            self._private = [url.split("/", 3)[3:] for url in (source, repository or "") if "://" in url]
            self._call(["pull", *_remote(source, repository), "--version", f"v{version}", "-d", directory], _CHART_FIX)
            path = os.path.join(directory, os.listdir(directory)[0])
        metadata = documents(self._call(["show", "chart", path], _CHART_FIX))[0]
        found = find_version(str(metadata.get("version")))
        if metadata.get("name") != CHART or found is None or found.text != version:
            raise RolloutError(
                f"The chart is {metadata.get('name')} {metadata.get('version')}, not {CHART} v{version}.",
                "Set chart in rollout_operator_options to a directory of packaged charts, or a path with {version} "
                "in it. Package a chart from git with "
                f"`helm package --version v{version} --app-version v{version}`.",
            )
        return path

    def render(self, chart: str, values: Json, kubernetes: str, api_versions: Sequence[str]) -> list[Json]:
        """The objects, with the CRDs of the chart and of the subcharts that these values switch on."""
        served = [f"--api-versions={name}" for name in api_versions]
        command = ["template", self.release, chart, "--include-crds", f"--kube-version={kubernetes}", *served]
        fix = "Nothing was changed. Correct values in rollout_operator_options."
        return documents(self._call(command, fix, values))

    def deploy(self, chart: str, values: Json) -> None:
        # The API server publishes a changed CRD's schema with a delay, and Helm would check against the old one.
        options = ["--install", "--reset-values", "--skip-crds", "--disable-openapi-validation"]
        self._call(["upgrade", self.release, chart, *options, f"--timeout={self.timeout}s"], "", values)

    def rollback(self, revision: int) -> None:
        self._call(["rollback", self.release, str(revision), f"--timeout={self.timeout}s"], "")

    def uninstall(self) -> None:
        # The hooks delete the Operator's resource, which is gone by now, and with cleanupCRD everyone's CRDs.
        self._call(["uninstall", self.release, "--no-hooks", f"--timeout={self.timeout}s"], "")

    def _call(self, command: list[str], fix: str, values: Json | None = None) -> str:
        argv = [self.binary, *command, f"--namespace={self.namespace}", *self.access]
        if values is not None:
            argv.append("--values=-")
        status, output, errors = self.run(argv, None if values is None else json.dumps(values, ensure_ascii=False))
        if status == 0:
            return output
        message = errors[max(errors.find("Error: "), 0) :].removeprefix("Error: ").partition("\nUse --debug")[0]
        if "conflict with" in message or "conflicts with" in message:
            fix = (
                "Someone changed that field without Helm. Put their setting into values in rollout_operator_options, "
                "or take the field back with `helm upgrade --force-conflicts`."
            )
        is_about_chart = command[0] in ("pull", "show")
        secrets = [{"url": self._private}] if is_about_chart else [values or {}, *self.hidden]
        message = without_url_details(redact(message, *secrets))
        raise RolloutError(f"helm {command[0]} failed: {' '.join(message.split())[:_MAX_MESSAGE].rstrip('.')}.", fix)


def _is_path(source: str) -> bool:
    return source.startswith(("/", ".")) or source.endswith(".tgz")


def _local_chart(source: str, version: str) -> str:
    if os.path.isfile(source) or os.path.isfile(os.path.join(source, "Chart.yaml")):
        return os.path.abspath(source)
    for name in (f"{CHART}-v{version}.tgz", f"{CHART}-{version}.tgz"):
        if os.path.isfile(os.path.join(source, name)):
            return os.path.abspath(os.path.join(source, name))
    raise RolloutError(
        f"{source} is neither a chart nor a directory that holds {CHART}-v{version}.tgz.",
        "Put the chart there, on the host that runs Helm, or correct chart in rollout_operator_options.",
    )


def _remote(source: str, repository: str | None) -> list[str]:
    if "://" in source or ("/" in source and not repository):
        return [source]
    if repository and repository.startswith("oci://"):
        return [f"{repository.rstrip('/')}/{source}"]
    return [source, f"--repo={repository or REPOSITORY}"]


def documents(text: str) -> list[Json]:
    import yaml  # The kubernetes client depends on it.

    try:
        # The pure Python loader takes seconds over the CRDs.
        documents = list(yaml.load_all(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)))
    except yaml.YAMLError:
        raise RolloutError("Helm's output is not YAML that can be read.", "Check the chart and its values.") from None
    return [item for item in documents if isinstance(item, dict)]
