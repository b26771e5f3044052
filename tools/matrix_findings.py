"""Finds the ids that the shipped matrix really gives, by evaluating versions on both sides of everything it knows."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import date, timedelta
from itertools import product

from ansible_collections.gpufleet.rollout.plugins.module_utils.findings import Finding
from ansible_collections.gpufleet.rollout.plugins.module_utils.version import Version
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.matrix import Matrix, compat_check
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.matrix.check import checks_for
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.matrix.model import Component
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.matrix.ranges import Range
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.matrix.rules import evaluate_rule
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.matrix.stack import Stack
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.matrix.upgrade_steps import unsupported_step
from tools.matrix_tables import all_lines

_LONG_AGO, _FAR_AHEAD = date(2000, 1, 1), date(2100, 1, 1)


def emitted_ids(matrix: Matrix) -> set[str]:
    sources = (_of_one_component, _of_two_components, _of_rules, of_cuda_and_drivers, _of_gpus)
    return {item["id"] for source in sources for item in source(matrix)}


def _around(points: set[tuple[int, ...]]) -> list[Version]:
    """Each point, each shorter form of it, and a very old and a very new version."""
    heads = {point[:length] for point in points for length in (1, 2, 3)} | {(0, 0, 1), (9999, 0, 0)}
    return [Version(parts, ".".join(map(str, parts))) for parts in sorted(heads)]


def _ends(*ranges: Range) -> set[tuple[int, ...]]:
    return {point for each in ranges for span in each.spans for point in span if point[0] < 9999}


def _versions(component: Component, *ranges: Range) -> list[Version]:
    points = _ends(*ranges, *(advisory.affected for advisory in component.advisories))
    for line in all_lines(component):
        points |= {(*line.version.parts, patch, patch) for patch in (0, 999)}
        points |= {version.parts for version in (line.floor, *(each.version for each in line.releases)) if version}
    return _around(points)


def _of_one_component(matrix: Matrix) -> Iterator[Finding]:
    for key, component in matrix.components.items():
        for version in _versions(component):
            line = component.listed_line(version)
            eve = [line.end_of_life - timedelta(days=1)] if line and line.end_of_life else []
            for day in (_LONG_AGO, *eve, _FAR_AHEAD):
                yield from compat_check(matrix, {key: version}, day)
        yield from compat_check(matrix, {key: "9999.0.0-rc1"}, _LONG_AGO)
        if component.hops != "any":
            yield unsupported_step(component, component.newest.version, component.oldest.version)


def _of_two_components(matrix: Matrix) -> Iterator[Finding]:
    for key, component in matrix.components.items():
        for other in component.partners:
            check = next(each for each in checks_for(matrix, (key, other), _LONG_AGO) if each.keys == (key, other))
            tables = [table for line in component.lines.values() for table in (line.supports, line.recommends)]
            others = _versions(matrix.components[other], *(table[other] for table in tables if other in table))
            for first, second in product(_versions(component), others):
                yield from check.run(Stack({key: first, other: second}, {}, None))


def _of_rules(matrix: Matrix) -> Iterator[Finding]:
    for rule in matrix.rules:
        settings = {key: values[0] for key, values in rule.settings.items()}
        for versions in product(*(_around(_ends(wanted)) for wanted in rule.versions.values())):
            yield from evaluate_rule(
                matrix, rule, Stack(dict(zip(rule.versions, versions, strict=True)), settings, None)
            )


def of_cuda_and_drivers(matrix: Matrix) -> Iterator[Finding]:
    cuda, driver = matrix.components["cuda"], matrix.components["driver"]
    checks = [each for each in checks_for(matrix, ("cuda",), _LONG_AGO) if "driver" in each.keys]
    for check, first, second, ptx in product(checks, _versions(cuda), _versions(driver), ("true", "false")):
        yield from check.run(Stack({"cuda": first, "driver": second}, {"cuda_ptx": ptx}, None))


def _of_gpus(matrix: Matrix) -> Iterator[Finding]:
    cuda, driver = matrix.components["cuda"], matrix.components["driver"]
    for gpu in (*matrix.gpus.models, "No such GPU"):
        stack = {"gpu": gpu, "mig": "mixed", "cuda": cuda.newest.version, "driver": driver.newest.version}
        yield from compat_check(matrix, stack, _LONG_AGO)
