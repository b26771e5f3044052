"""Findings that a site has chosen to accept, with a reason and an optional last day."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from datetime import date

from ...module_utils.errors import RolloutError
from ...module_utils.findings import Finding, Waiver, finding
from .inputs import read_date, read_fields, read_text, shown
from .stack import UNDECIDED

EXPIRED = "waiver-expired"
_SHAPE = "Write each waiver as {id: FINDING-ID, reason: WHY, until: 2027-03-31}; until is optional."


def _waiver(value: object, where: str) -> Waiver:
    if not isinstance(value, Mapping):
        raise RolloutError(f"{where}: {shown(value)} is not a waiver.", _SHAPE)
    fields = read_fields(value, ("id", "reason", "until"), where)
    for name in ("id", "reason"):
        if name not in fields:
            raise RolloutError(f"{where} has no {name}.", _SHAPE)
    return Waiver(
        id=read_text(fields["id"], f"{where}: id").lower().replace("_", "-"),
        reason=read_text(fields["reason"], f"{where}: reason"),
        until=read_date(fields["until"], f"{where}: until").isoformat() if "until" in fields else None,
    )


def read_waivers(value: object) -> list[Waiver]:
    if value is None:
        return []
    items = value if isinstance(value, (list, tuple)) else [value]
    return [_waiver(item, f"waiver {number}") for number, item in enumerate(items, 1)]


def in_force(waivers: Iterable[Waiver], as_of: date) -> dict[str, Waiver]:
    """The waivers that apply on that day, by id. `until` is the last such day."""
    today = as_of.isoformat()
    return {waiver["id"]: waiver for waiver in waivers if (waiver.get("until") or today) >= today}


def apply_waivers(findings: Iterable[Finding], waivers: Iterable[Waiver], as_of: date) -> list[Finding]:
    """Copies of the findings, marked `waived` where that applies, and a warning for each matching expired waiver.

    Applying the same waivers again, also to several results joined together, repeats no warning.
    """
    waivers = list(waivers)
    active = in_force(waivers, as_of)
    expired = {waiver["id"]: waiver for waiver in waivers if waiver["id"] not in active}
    result: list[Finding] = []
    notices: dict[str, Finding] = {}
    for item in findings:
        if item["id"] == EXPIRED:
            notices.setdefault(item["message"], item)
            continue
        # A waiver for an id also covers ID-undecided, which says that the problem may exist.
        names = (item["id"], item["id"].removesuffix(UNDECIDED))
        if waiver := active.get(names[0]) or active.get(names[1]):
            item = item.copy()
            item["waived"] = waiver.copy()
        elif waiver := expired.get(names[0]) or expired.get(names[1]):
            message = f"The waiver for {waiver['id']} expired on {waiver['until']} and no longer applies."
            fix = "Fix the finding and remove the waiver, or renew it with a later date."
            notices.setdefault(message, finding(EXPIRED, "warning", item["component"], "", message, fix))
        result.append(item)
    return [*result, *notices.values()]
