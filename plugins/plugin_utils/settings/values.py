"""Readers for the values that people type into an inventory or after `-e`."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from datetime import UTC, date, datetime
from typing import Any

from ...module_utils.errors import RolloutError
from ..matrix.inputs import read_choice, read_fields, read_text, shown

Reader = Callable[[Any, str], Any]

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def _refuse(key: str, value: object, expected: str) -> RolloutError:
    return RolloutError(f"{key}: {shown(value)} cannot be used.", f"Give {expected}.")


def as_given(value: Any, key: str) -> Any:
    return value


def positive_count(value: Any, key: str) -> int:
    if not re.fullmatch(r"\s*[1-9][0-9]{0,8}\s*", str(value)):
        raise _refuse(key, value, "a whole number, 1 or more")
    return int(value)


def whole_number(value: Any, key: str) -> int:
    if not re.fullmatch(r"\s*[-+]?[0-9]{1,9}\s*", str(value)):
        raise _refuse(key, value, "a whole number, such as 0, 10 or -1")
    return int(value)


def count_or_percentage(value: Any, key: str) -> str:
    """A number of nodes or a percentage, as `3` or `10%`."""
    match = re.fullmatch(r"([0-9]{1,9})|([0-9]{1,3}(?:\.[0-9]+)?)\s*%", str(value).strip())
    if not match or (match[2] and float(match[2]) > 100):
        raise _refuse(key, value, "a number of nodes, such as 2, or a percentage up to 100%, such as 10%")
    return match[1] or f"{match[2]}%"


def positive_count_or_percentage(value: Any, key: str) -> str:
    result = count_or_percentage(value, key)
    if float(result.rstrip("%")) == 0:
        raise RolloutError(f"{key}: with {value!r} no node could ever start.", "Give at least 1, or a percentage.")
    return result


def nodes_of(amount: str, total: int) -> int:
    """Converts a count or percentage to a number of nodes. A percentage above zero is rounded down, to at least 1."""
    if not amount.endswith("%"):
        return int(amount)
    percent = float(amount[:-1])
    return max(1, int(total * percent / 100)) if percent else 0


def seconds(value: Any, key: str) -> int:
    spelled = str(value).lower().replace(" ", "")
    if re.fullmatch(r"[0-9]{1,9}", spelled):
        return int(spelled)
    spelled = re.sub(r"(?<=[0-9])(s)ec(?:ond)?s?|(?<=[0-9])(m)in(?:ute)?s?|(?<=[0-9])(h)ours?", r"\1\2\3", spelled)
    if not re.fullmatch(r"(?:[0-9]{1,9}[smhd])+", spelled):
        raise _refuse(key, value, "seconds, or a length of time such as 90s, 15m or 1h30m")
    return sum(int(number) * _SECONDS[unit] for number, unit in re.findall(r"([0-9]+)([smhd])", spelled))


def moment_or_seconds(value: Any, key: str) -> str | int:
    """A point in time as ISO text (the controller's zone unless it names one), or seconds from the start."""
    if not isinstance(value, date) and not re.match(r"\s*[0-9]{4}-", str(value)):
        return seconds(value, key)
    try:
        return datetime.fromisoformat(str(value).strip()).astimezone(UTC).isoformat()
    except ValueError:
        raise _refuse(key, value, "a time such as 2027-01-10T05:00Z, or a length of time such as 4h") from None


def maintenance_name(value: Any, key: str) -> str:
    """Reads a maintenance's name. YAML makes a date of 2027-01-10, and drops the last zero of 2027.10."""
    name = value.isoformat() if isinstance(value, date) else str(value).strip()
    is_switch = name.lower() in ("true", "false", "yes", "no", "on", "off")
    if is_switch or not isinstance(value, (str, int, date)) or not (0 < len(name) <= 100 and name.isprintable()):
        raise _refuse(key, value, 'a name of up to 100 characters, in quotes, such as "2027-01"')
    return name


def one_of(*choices: str) -> Reader:
    return lambda value, key: read_choice(value, choices, key)


def structure(value: Any) -> Any:
    """Parses a list or dictionary that is JSON text, as `-e key=...` delivers it. Other values stay as they are."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        try:
            return json.loads(value)
        except (ValueError, RecursionError):
            return value
    return value


def mapping(*allowed: str) -> Reader:
    def read(value: Any, key: str) -> dict[str, Any]:
        value = structure(value)
        if not isinstance(value, Mapping):
            # The value is not shown: these dictionaries can hold passwords.
            raise RolloutError(f"{key} is not a dictionary.", f"With -e, write it as JSON: -e '{{\"{key}\": {{}}}}'.")
        return read_fields(value, allowed, key) if allowed else dict(value)

    return read


def texts(value: Any, key: str) -> list[str]:
    value = structure(value)
    return [read_text(item, key) for item in (value if isinstance(value, list) else [value])]
