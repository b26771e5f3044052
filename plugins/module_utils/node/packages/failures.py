"""Finds the cause of a failed installation in what the package manager printed."""

from __future__ import annotations

import re

from ..host import Host

_MAKE_LOG = re.compile(r"/\S+/make\.log\b")
_COMPILER_ERROR = re.compile(r"\berror:|^ERROR: |: (?:command )?not found|No such file|Killed|No space left", re.I)
_SCRIPT_LINES = 6
_COMPILER_LINES = 3


def compiler_errors(host: Host, text: str) -> str:
    """The first errors in each DKMS build log that `text` names, as a sentence. Empty where there is no such log."""
    found = []
    for path in dict.fromkeys(_MAKE_LOG.findall(text)):
        lines = tidy(host.read(path) or "")
        found += [line for line in lines if _COMPILER_ERROR.search(line)][:_COMPILER_LINES] or lines[-_COMPILER_LINES:]
    return f"Compiler errors: {' '.join(dict.fromkeys(found))}" if found else ""


def script_output(text: str, start: str, failure: str) -> list[str]:
    """What each failed maintainer script printed last, and the line that reports its failure.

    A script's output lies between a line that matches `start` and one that matches `failure`.
    """
    found: list[str] = []
    block: list[str] = []
    for line in tidy(text):
        if re.search(failure, line):
            found += [*block[-_SCRIPT_LINES:], line]
            block = []
        elif re.search(start, line):
            block = []
        else:
            block.append(line)
    return list(dict.fromkeys(found))


def tidy(text: str) -> list[str]:
    """The lines that are not blank, without colours or padding."""
    lines = re.sub(r"\x1b\[[\d;]*[A-Za-z]", "", text).splitlines()
    return [" ".join(line.split()) for line in lines if line.strip()]
