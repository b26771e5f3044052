"""`report.html`: one page that needs no network, and that reads well with its script switched off."""

from __future__ import annotations

import base64
import hashlib
import re
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from ....module_utils.phrases import counted, some
from ...model.report import Report
from .. import words
from ..digest import COLUMNS, MARKS, PARTS, Digest
from .view import Page

_DIRECTORY = Path(__file__).parent


def report_html(report: Report) -> str:
    style, script = ((_DIRECTORY / name).read_text("utf-8") for name in ("page.css", "page.js"))
    # The grid has widths of its own for the first two columns and for CDI.
    style += f":root {{ --other-columns: {len(COLUMNS) - 3}; }}\n"
    policy = (
        f"default-src 'none'; style-src '{_hash(style)}'; script-src '{_hash(script)}'; "
        "base-uri 'none'; form-action 'none'"
    )
    digest = Digest(report)
    template = _environment().get_template("page.html.j2")
    return template.render(
        report=report, digest=digest, page=Page(digest), policy=policy, style=Markup(style), script=Markup(script)
    )


def _hash(source: str) -> str:
    return f"sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}"


def _shown(value: object) -> object:
    return value if isinstance(value, Markup) else words.printable(value)


def _is_web_address(value: str) -> bool:
    return bool(re.fullmatch(r"https?://[!-~]+", value))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(_DIRECTORY),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.globals.update(words=words, COLUMNS=COLUMNS, MARKS=MARKS, PARTS=PARTS)
    environment.globals["some"] = some
    environment.filters.update(counted=counted, thousands="{:,}".format)
    environment.tests.update(web_address=_is_web_address)
    return environment
