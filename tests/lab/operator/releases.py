"""What sets the releases apart. It follows deployments/gpu-operator/values.yaml of each, in NVIDIA/gpu-operator."""

from __future__ import annotations

import re
from functools import cache
from pathlib import Path

import yaml

from .objects import Json, labels

CHART = Path(__file__).with_name("chart")
# Each release's default driver, toolkit, device plugin, MIG manager and driver manager.
RELEASES = {
    "25.3.4": ("580.82.07", "v1.17.8-ubuntu20.04", "v0.17.4", "v0.12.3-ubuntu20.04", "v0.8.1"),
    "25.10.1": ("580.105.08", "v1.18.1", "v0.18.1", "v0.13.1", "v0.9.1"),
    "26.3.3": ("580.126.20", "v1.19.1", "v0.19.3", "v0.14.2", "v0.11.0"),
    "26.7.0": ("595.91.07", "v1.20.0", "v0.20.0", "v0.15.0", "v0.12.0"),
    # Its chart was not read. These are the components that were current on its day.
    "26.7.3": ("595.91.07", "v1.20.2", "v0.20.2", "v0.15.2", "v0.12.1"),
}
_IMAGE_KEYS = ("repository", "image", "version", "manager")


def numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)))


@cache
def values(release: str) -> Json:
    """The chart's defaults."""
    found: Json = yaml.safe_load((CHART / "values.yaml").read_text())
    parts = [*(found[name] for name in ("driver", "toolkit", "devicePlugin", "migManager")), found["driver"]["manager"]]
    for part, version in zip(parts, RELEASES[release], strict=True):
        part["version"] = version
    if numbers(release) < (26, 3):
        found["cdi"] = {"enabled": True}
    if numbers(release) < (25, 10):
        found["cdi"] = {"enabled": False, "default": False}
        found["validator"] |= {"repository": "nvcr.io/nvidia/cloud-native", "image": "gpu-operator-validator"}
    return found


def with_images(spec: Json, release: str) -> Json:
    """A ClusterPolicy's spec, with the release's own image wherever it names none, as under OLM."""
    defaults = values(release if release in RELEASES else list(RELEASES)[-1])
    found = {"daemonsets": {}} | spec
    for name in ("driver", "toolkit", "devicePlugin", "migManager", "validator"):
        section, own = spec.get(name, {}), {"version": f"v{release}"} | defaults[name]
        found[name] = section | {key: section.get(key) or own[key] for key in _IMAGE_KEYS if key in own}
    return found


def image(section: Json, suffix: str = "") -> str:
    name, version = f"{section['repository']}/{section['image']}", str(section["version"])
    return f"{name}@{version}" if version.startswith("sha256:") else f"{name}:{version}{suffix}"


def release_of(pod: Json) -> str:
    """The chart version that an operand's pod was made under. The DRA operands do not say."""
    return labels(pod).get("helm.sh/chart", "").partition("gpu-operator-v")[2] or list(RELEASES)[-1]


def version_of(pod: Json, section: str) -> str:
    """The version of the program in a pod's image. A digest stands for its release's default."""
    pattern = r":v?(\d+\.\d+\.\d+)[^/]*$"
    found = re.search(pattern, pod["spec"]["containers"][0]["image"]) or re.search(
        pattern, ":" + values(release_of(pod))[section]["version"]
    )
    assert found
    return found[1]
