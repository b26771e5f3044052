"""The feeds, and where each is published."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from ..matrix.model import Component
from . import charts, dates, drivers, vulnerabilities
from .feed_data import FeedData
from .source import Source


class Feed(NamedTuple):
    component: str
    url: str
    read: Callable[[Source, Component], FeedData]


def _dates(component: str, product: str) -> Feed:
    return Feed(component, f"{dates.SITE}/api/v1/products/{product}/", partial(dates.read, product))


# Where two feeds list the same new branch, the first gives its kind and source.
FEEDS = {
    "gpu_operator": Feed("gpu_operator", charts.INDEX, charts.read),
    "driver": Feed("driver", drivers.RELEASES, drivers.read),
    "driver_dates": _dates("driver", "nvidia"),
    "containerd": _dates("containerd", "containerd"),
    "containerd_advisories": Feed("containerd", vulnerabilities.DATABASE, vulnerabilities.read),
    "kubernetes": _dates("kubernetes", "kubernetes"),
    "cert_manager": _dates("cert_manager", "cert-manager"),
    "cilium": _dates("cilium", "cilium"),
    "calico": _dates("calico", "calico"),
}
