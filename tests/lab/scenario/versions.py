"""Which versions the lab can supply. Each function returns the full version, or raises an error that lists them."""

from __future__ import annotations

from collections.abc import Sequence

from ..conda import KUBERNETES
from ..errors import LabError
from ..operator.releases import RELEASES
from ..packages.stock import DRIVERS, TOOLKITS, numbers
from . import fields

# The fakes know how NVIDIA packs these, and what their binaries do.
FIRST_BRANCH, LAST_BRANCH = 535, 620
FIRST_TOOLKIT, LAST_TOOLKIT = (1, 14), (1, 20)


def can_build(component: str, version: str) -> bool:
    """Whether this is a full version of the driver or the toolkit for which the lab can build packages."""
    parts = numbers(version)
    if component == "driver":
        return len(parts) > 1 and FIRST_BRANCH <= parts[0] <= LAST_BRANCH
    return len(parts) == 3 and FIRST_TOOLKIT <= parts[:2] <= LAST_TOOLKIT


def buildable(component: str) -> str:
    if component == "driver":
        return f"R{FIRST_BRANCH} to R{LAST_BRANCH}"
    return "{}.{} to {}.{}".format(*FIRST_TOOLKIT, *LAST_TOOLKIT)


def _built(component: str, value: object, standard: Sequence[str]) -> str:
    wanted = fields.version(value)
    if found := wanted if can_build(component, wanted) else fields.newest(wanted, standard):
        return found
    raise LabError(
        f"The lab has no {component} {wanted}. It has {', '.join(standard)}, "
        f"and builds any other full version from {buildable(component)}."
    )


def driver(value: object) -> str:
    return _built("driver", value, DRIVERS)


def toolkit(value: object) -> str:
    return _built("toolkit", value, TOOLKITS)


def _listed(title: str, value: object, available: Sequence[str], otherwise: str = "") -> str:
    wanted = fields.version(value)
    if found := fields.newest(wanted, available):
        return found
    listing = ", ".join(sorted(available, key=numbers))
    raise LabError(f"The lab has no {title} {wanted}. Choose from {listing}{otherwise}.")


def containerd(available: Sequence[str], value: object) -> str:
    return _listed("containerd", value, available, ", or add its release tarball to `containerd_tarballs`")


def kubernetes(value: object) -> str:
    return _listed("Kubernetes", value, KUBERNETES)


def gpu_operator(value: object) -> str:
    return _listed("GPU Operator", value, list(RELEASES))
