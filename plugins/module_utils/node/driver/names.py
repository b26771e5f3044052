"""Where the driver's packages are, and what they are called.

Each entry of a list is one package that is needed. `a|b` takes the first name that is offered at the driver's version,
which is how the renamings of R580 and R620 (fabric) and R590 (driver) are covered.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

from ...errors import RolloutError
from ..facts import OsFacts
from ..os_family import by_family
from ..packages.repository import Repository, is_managed

Source = Literal["nvidia", "distro"]
Names = Mapping[str, list[str]]

_IMEX = "nvidia-imex|nvidia-imex-{branch}|nvidia-imex-direct"
_NVIDIA: Names = {
    "common": ["nvidia-driver-cuda"],
    "open": ["nvidia-kernel-open-dkms"],
    "proprietary": ["nvidia-kernel-dkms"],
    "prebuilt_open": [],
    "prebuilt_proprietary": [],
    "optional": ["nvidia-persistenced", "nvidia-modprobe", "nvidia-smi"],
    "nvswitch": [
        "nvidia-fabricmanager|nvidia-fabricmanager-{branch}|nvidia-fabric-manager|nvidia-fabricmanager-direct",
        "libnvidia-nscq|libnvidia-nscq-{branch}",
    ],
    "nvlink5": ["nvlsm", "infiniband-diags"],
    "nvlink5_optional": ["libnvsdm|libnvsdm-{branch}", _IMEX],
    "imex": [_IMEX],
}
_PLATFORMS: Mapping[str, Names] = {
    "debian": _NVIDIA,
    "rhel": {
        **_NVIDIA,
        "open": ["kmod-nvidia-open-dkms"],
        "proprietary": ["kmod-nvidia-latest-dkms"],
        "prebuilt_open": ["kmod-nvidia-open-{version}-{kernel}"],
        "prebuilt_proprietary": ["kmod-nvidia-{version}-{kernel}"],
    },
    "ubuntu": {
        **_NVIDIA,
        "common": ["libnvidia-compute-{branch}|libnvidia-compute"],
        "open": ["nvidia-dkms-{branch}-open|nvidia-dkms-open"],
        "proprietary": ["nvidia-dkms-{branch}|nvidia-dkms"],
        "optional": [
            "nvidia-utils-{branch}|nvidia-utils",
            "nvidia-persistenced|nvidia-compute-utils-{branch}",
            "nvidia-modprobe",
        ],
    },
    "canonical": {
        **_NVIDIA,
        "common": ["libnvidia-compute-{branch}{server}", "nvidia-utils-{branch}{server}"],
        "open": ["nvidia-dkms-{branch}{server}-open"],
        "proprietary": ["nvidia-dkms-{branch}{server}"],
        "prebuilt_open": ["linux-modules-nvidia-{branch}{server}-open-{kernel}"],
        "prebuilt_proprietary": ["linux-modules-nvidia-{branch}{server}-{kernel}"],
        "optional": ["nvidia-compute-utils-{branch}{server}"],
        "nvswitch": ["nvidia-fabricmanager-{branch}", "libnvidia-nscq-{branch}"],
    },
}

# Packages that come in two flavours, as proprietary: open, without branch suffix. Others serve both.
FLAVORED = {
    "cuda-drivers": "nvidia-open",
    "nvidia-dkms": "nvidia-dkms-open",
    "nvidia-kernel-dkms": "nvidia-kernel-open-dkms",
    "kmod-nvidia-latest-dkms": "kmod-nvidia-open-dkms",
    "nvidia-kernel-source": "nvidia-kernel-source-open",
    "nvidia-headless": "nvidia-headless-open",
    "nvidia-headless-no-dkms": "nvidia-headless-no-dkms-open",
}
FLAVORED_ON_UBUNTU = {**FLAVORED, "nvidia-driver": "nvidia-driver-open"}

_UPSTREAM = Repository(
    "driver", "https://developer.download.nvidia.com/compute/cuda/repos", "", (), layout="{distro}/{arch}"
)
_FIRST_DEB_KEY = ("3bf863cc.pub", "EB693B3035CD5710E231E123A4B469963BF863CC")
_KEYS = {
    "debian12": _FIRST_DEB_KEY,
    "debian13": ("8793F200.pub", "02182E60104FCDC26EAE1B8597A5D4CB8793F200"),
    "ubuntu2204": _FIRST_DEB_KEY,
    "ubuntu2404": _FIRST_DEB_KEY,
    "rhel9": ("D42D0685.pub", "610C7B14E068A878070DA4E99CD0A493D42D0685"),
    "rhel10": ("CDF6BA43.pub", "327FC5D76A76DC2099AEF71F7ABC4241CDF6BA43"),
}


def driver_repository(os: OsFacts, options: Mapping[str, Any] | None) -> Repository | None:
    """NVIDIA's repository for this system, or the site's mirror of it."""
    options = options or {}
    major = os["version"].split(".")[0]
    distro = by_family(os, debian=os["id"] + os["version"].replace(".", ""), rhel=f"rhel{major}")
    described = options.get("key_url") and options.get("key_fingerprint")
    if distro not in _KEYS and not described and is_managed(options):
        raise RolloutError(
            f"{os['name']} is not supported: NVIDIA's repository is known for {', '.join(_KEYS)}.",
            "In rollout_repositories.driver, give url, key_url and key_fingerprint, or set manage to false.",
        )
    key, fingerprint = _KEYS.get(distro, ("", ""))
    repository = replace(_UPSTREAM, key_url=key, fingerprints=(fingerprint,))
    return repository.configured(options, distro=distro, arch="sbsa" if os["arch"] == "aarch64" else os["arch"])


def package_names(os: OsFacts, source: Source, override: Mapping[str, Any] | None = None) -> Names:
    if source == "distro" and os["id"] != "ubuntu" and not override:
        raise RolloutError(
            f"rollout_driver_source: distro means Canonical's packages for Ubuntu, and this node runs {os['name']}.",
            "Set rollout_driver_source to nvidia.",
        )
    platform = "ubuntu" if os["id"] == "ubuntu" else by_family(os, debian="debian", rhel="rhel")
    names = dict(_PLATFORMS["canonical" if source == "distro" else platform])
    for key, value in (override or {}).items():
        if key not in names:
            raise RolloutError(f"rollout_package_names has no list {key!r}.", f"Use {', '.join(names)}.")
        entries = [value] if isinstance(value, str) else value or []
        if not isinstance(entries, list) or not all(map(_is_entry, entries)):
            raise RolloutError(
                f"rollout_package_names.{key} is not a list of package names: {value!r}.",
                "Write entries like nvidia-dkms-{branch}-open|nvidia-dkms-open; "
                "the other placeholders are {version}, {kernel} and {server}.",
            )
        names[key] = ["".join(entry.split()) for entry in entries]
    return names


def alternatives(entry: str, version: object, kernel: str = "", server: str = "-server") -> list[str]:
    """The names that an entry stands for. `server` is empty for Canonical's plain family."""
    branch = str(version).partition(".")[0]
    return entry.format(branch=branch, version=version, kernel=kernel, server=server).split("|")


def _is_entry(entry: object) -> bool:
    name = r"\s*[A-Za-z0-9](?:[\w.+-]|\{(?:branch|version|kernel|server)\})*\s*"
    return isinstance(entry, str) and re.fullmatch(rf"{name}(?:\|{name})*", entry) is not None
