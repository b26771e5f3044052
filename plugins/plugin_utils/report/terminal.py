"""A report as lines for a terminal."""

from __future__ import annotations

from .model import Report


def plan_lines(report: Report) -> list[str]:
    return [f"{host}: {node['status']} {node['before']} -> {node['after']} {node['note']}" for host, node in report["nodes"].items()]


def summary_lines(report: Report) -> list[str]:
    return [*plan_lines(report), report["verdict"]["headline"]]
