"""Expands $releasever and the other variables in dnf's repository settings, by asking dnf's own library."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable

from ..host import Host

# What there is, and how ${name:+text} reads, differs between releases of dnf. Its Python may not be Ansible's.
_SCRIPT = """
import json, sys, dnf, libdnf.conf
conf = dnf.Base().conf
conf.read()
conf.substitutions.update_from_etc("/", varsdir=conf.varsdir)
with open(sys.argv[1]) as file:
    json.dump([libdnf.conf.ConfigParser.substitute(text, conf.substitutions) for text in json.load(file)], sys.stdout)
"""


def expand_variables(host: Host, texts: Iterable[str], directory: str) -> dict[str, str]:
    """Each text with its expansion. `directory` is for a temporary file, since a URL may hold a password."""
    expanded = {text: text for text in texts}
    pending = [text for text in expanded if "$" in text or "\\" in text]
    if pending:
        request = f"{directory}/variables.json"
        host.write(request, json.dumps(pending), mode=0o600)
        python = (host.read(host.which("dnf") or "") or "").partition("\n")[0].removeprefix("#!").split()
        fix = "Repair dnf until `dnf repolist` runs."
        answer = host.must(*python, "-B", "-c", _SCRIPT, str(host.path(request)), fix=fix)
        expanded.update(zip(pending, json.loads(answer)))
    return expanded


def literal(host: Host, text: str, directory: str) -> str | None:
    """How to write `text` as an option's value, or None where this dnf cannot be given it."""
    spellings = [text, re.sub(r"[\\$]", r"\\\g<0>", text)] if text.isprintable() else []
    expanded = expand_variables(host, spellings, directory)
    return next((f'"{spelling}"' for spelling in spellings if expanded[spelling] == text), None)
