"""`rollout_operator_options`, which are also options of the gpu_operator module."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from ...module_utils.cluster.operator.values import lookup
from ...module_utils.errors import RolloutError
from ...module_utils.version import parse_version
from ..matrix.inputs import read_choice, read_fields, read_switch, read_text
from ..settings.values import Reader, seconds, structure

VARIABLE = "rollout_operator_options"
MAX_VALUES_BYTES = 512 * 1024
_NAME = re.compile(r"[a-z0-9]([a-z0-9-]{0,51}[a-z0-9])?")


def _option(read: Reader, default: Any = None) -> Any:
    return field(default=default, metadata={"read": read}, repr=False)


def _name(value: object, key: str) -> str:
    name = read_text(value, key)
    if not _NAME.fullmatch(name):
        raise RolloutError(f"{key} is not a valid Kubernetes name.", "Use lower-case letters, digits and hyphens.")
    return name


def _location(value: object, key: str) -> str:
    text = read_text(value, key)
    # A password can hold a slash, so any @ counts, except in a plain path or before an OCI digest.
    if re.match(r"(?s)(.*://|[^/]*:).*@(?!sha256:[0-9a-f]{64}$)", text):
        raise RolloutError(
            f"{key} holds a user name or password, which would reach logs.",
            "Log in with `helm registry login`, or use `helm repo add` and give chart: NAME/gpu-operator. Write any "
            "other @ in a URL as %40.",
        )
    if text.startswith("-"):
        raise RolloutError(f"{key} starts with a hyphen.", "Give a name, a path or a URL.")
    return text


def _owner(value: object, key: str) -> str:
    return read_choice(value, ("auto", "host", "chart"), key)


def _version(value: object, key: str) -> str:
    """As given, since an image's tag can have a suffix."""
    parse_version(value, key)
    return str(value).strip().lstrip("vVrR")


def _values(value: object, key: str) -> dict[str, Any]:
    # No message here shows a value.
    value = structure(value)
    if not isinstance(value, Mapping):
        raise RolloutError(f"{key} is not a dictionary.", "Read a values file with lookup('file', PATH) | from_yaml.")
    try:
        text = json.dumps(value, default=str, allow_nan=False)
    except (TypeError, ValueError, RecursionError):
        raise RolloutError(f"{key} cannot be written as JSON.", "Use text for keys, and finite numbers.") from None
    if len(text) > MAX_VALUES_BYTES:
        raise RolloutError(f"{key} is larger than {MAX_VALUES_BYTES >> 10} KiB.", "Helm could not store it. Trim it.")
    values: dict[str, Any] = json.loads(text)
    for name in ("clusterPolicy.deployCR", "gpuCluster.deployCR"):
        if lookup(values, name) is not None:
            raise RolloutError(f"{key} sets {name}, which would change the mode in place.", "Use rollout_mode instead.")
    return values


def _labels(value: object, key: str) -> dict[str, str]:
    if not isinstance(value, Mapping):
        raise RolloutError(f"{key} is not a dictionary.", "Write it like {release: prometheus}.")
    return {str(name): str(text).lower() if isinstance(text, bool) else str(text) for name, text in value.items()}


def _as_given(value: object, key: str) -> object:
    return value


@dataclass(frozen=True)
class Options:
    chart: str | None = _option(_location)
    repository: str | None = _option(_location)
    namespace: str | None = _option(_name)
    release: str | None = _option(_name)
    values: Mapping[str, Any] | None = _option(_values)
    helm: str = _option(read_text, "helm")
    timeout: int = _option(seconds, 900)
    wait: bool = _option(read_switch, True)
    driver: str = _option(_owner, "auto")
    toolkit: str = _option(_owner, "auto")
    driver_version: str | None = _option(_version)
    toolkit_version: str | None = _option(_version)
    monitoring: bool | None = _option(read_switch)
    monitoring_namespace: str | None = _option(_name)
    monitoring_labels: Mapping[str, str] | None = _option(_labels)
    experimental_dra: bool = _option(read_switch, False)
    accept_unserved_workloads: bool = _option(read_switch, False)
    mig_gpus: object = _option(_as_given)

    @property
    def name_components(self) -> bool:
        return {self.driver, self.toolkit} != {"auto"} or bool(self.driver_version or self.toolkit_version)

    @property
    def ask_for_work(self) -> bool:
        """Whether the options ask for a change. The other options only say how a change is made."""
        return self.name_components or bool(self.values) or self.monitoring is not None


READERS: dict[str, Reader] = {item.name: item.metadata["read"] for item in fields(Options)}


def read_options(value: Mapping[str, Any], where: str = VARIABLE) -> Options:
    given = read_fields(value, READERS, where)
    return Options(**{name: READERS[name](item, f"{where}: {name}") for name, item in given.items()})
