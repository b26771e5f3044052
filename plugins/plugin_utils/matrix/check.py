"""Evaluates a whole stack against the matrix."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import date
from functools import partial

from ...module_utils.findings import Finding, Waiver, is_blocking, worst_first
from .cuda import evaluate_cuda
from .hardware import evaluate_gpu
from .lifecycle import evaluate_age, evaluate_prerelease, evaluate_version
from .model import Component, Matrix
from .rules import evaluate_rule, rule_keys
from .stack import Check, Stack, read_stack
from .support import evaluate_recommendation, evaluate_support
from .waivers import apply_waivers, read_waivers


def _check_version(matrix: Matrix, component: Component, as_of: date, stack: Stack) -> list[Finding]:
    version = stack.versions.get(component.key)
    return evaluate_version(matrix, component, version, as_of) if version else []


def _check_pair(owner: Component, other: Component, stack: Stack) -> list[Finding]:
    if owner.key not in stack.versions or other.key not in stack.versions:
        return []
    return evaluate_support(owner, other, stack.versions) + evaluate_recommendation(owner, other, stack.versions)


def _check_cuda(matrix: Matrix, stack: Stack) -> list[Finding]:
    return evaluate_cuda(matrix, stack) if "cuda" in stack and "driver" in stack else []


def checks_for(matrix: Matrix, keys: Collection[str], as_of: date) -> Iterator[Check]:
    """Yields every check that applies to a stack with some or all of these keys."""
    for key, component in matrix.components.items():
        if key in keys:
            yield Check((key,), partial(_check_version, matrix, component, as_of))
            for other in component.partners:
                if other in keys:
                    yield Check((key, other), partial(_check_pair, component, matrix.components[other]))
    for rule in matrix.rules:
        if all(key in keys for key in rule.versions):
            yield Check(rule_keys(rule), partial(evaluate_rule, matrix, rule))
    if "cuda" in keys:
        yield Check(("cuda", "driver", "cuda_ptx", "cuda_forward_compat"), partial(_check_cuda, matrix))
    if "gpu" in keys:
        yield Check(("driver", "cuda", "mig"), evaluate_gpu)


def evaluate_stack(matrix: Matrix, stack: Stack, as_of: date) -> list[Finding]:
    checks = checks_for(matrix, {*stack.versions, *stack.settings}, as_of)
    return [item for check in checks for item in check.run(stack)]


def compat_check(
    matrix: Matrix, stack: Mapping[str, object], as_of: date, waivers: Iterable[Waiver] = (), subject: str = ""
) -> list[Finding]:
    """All findings about `stack` on that day, worst first."""
    parsed = read_stack(matrix, stack)
    findings = evaluate_stack(matrix, parsed, as_of) + evaluate_age(matrix, parsed, as_of)
    findings += [evaluate_prerelease(matrix.components[key], parsed.versions[key]) for key in parsed.prereleases]
    for item in findings:
        item["subject"] = subject
    return worst_first(apply_waivers(findings, read_waivers(list(waivers)), as_of))


def is_compatible(findings: Iterable[Finding]) -> bool:
    """Whether every error, and every finding that is marked `unknown`, is waived."""
    return not any(is_blocking(item) or (item.get("unknown") and "waived" not in item) for item in findings)
