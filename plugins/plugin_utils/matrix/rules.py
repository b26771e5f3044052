"""The rules that are written out in the data: a finding for stacks that match every condition."""

from __future__ import annotations

from ...module_utils.findings import Finding, finding
from .model import Matrix, Rule
from .schema import PLACEHOLDER
from .stack import Stack, undecided


def rule_keys(rule: Rule) -> tuple[str, ...]:
    return (*rule.versions, *rule.settings, *rule.absent)


def _setting(stack: Stack, key: str) -> str | None:
    gpu = stack.gpu
    if key == "gpu" and gpu:
        return gpu.model
    if key == "cdmm" and gpu and gpu.grace is not None:
        # Only Grace systems have the mode, and there it counts as on unless the stack says otherwise.
        return stack.settings.get(key, "true") if gpu.grace else "false"
    return stack.settings.get(key, "true" if key == "cdi" else None)


def _has_setting(stack: Stack, key: str, values: tuple[str, ...]) -> bool:
    if key == "gpu" and stack.gpu and stack.gpu.generation.capitalize() in values:
        return True
    return _setting(stack, key) in values


def evaluate_rule(matrix: Matrix, rule: Rule, stack: Stack) -> list[Finding]:
    doubtful = []
    for key, wanted in rule.versions.items():
        holds = key in stack.versions and wanted.holds(matrix.components[key].span(stack.versions[key]))
        if holds is False:
            return []
        if holds is None:
            doubtful.append(f"{matrix.components[key].title} is {wanted}")
    if any(key in stack for key in rule.absent):
        return []
    if not all(_has_setting(stack, key, values) for key, values in rule.settings.items()):
        return []
    message, fix = (
        PLACEHOLDER.sub(lambda match: str(_setting(stack, match[1]) or stack.get(match[1])), text)
        for text in (rule.message, rule.fix)
    )
    if doubtful:
        doubt = f"this applies only if {' and '.join(doubtful)}. {message}"
        return [undecided(rule.id, rule.severity, rule.component, doubt, rule.source)]
    return [finding(rule.id, rule.severity, rule.component, "", message, fix, rule.source)]
