"""Secrets stay on the node. Config text leaves it with numbered markers, and comes back edited with the same ones.

Nodes have no TOML parser, and a broken file or a commented-out password must not leak either, so this goes by text.
"""

from __future__ import annotations

import re

_MARKER = re.compile(r"REDACTED-(\d+)")
_ONE_LINE = r""""(?!"")(?:[^"\\\n]|\\.)*"|\'(?!\'\')[^'\n]*\'"""
_STRING = "|".join((*(rf"{q}{{3}}(?:(?!{q}{{3}})[\s\S])*{q}{{3,5}}(?!{q})" for q in "\"'"), _ONE_LINE))
_LIST = rf"""\[(?:{_STRING}|[^"'\]])*\]"""
_NAME = r"(?:password|passwd|secret|token|authorization|api[-_]?key|(?<![\w-])auth|(?<![\w-])username)"
_ENDS_VALUE = r"(?=[ \t]*(?:[,}\]#]|\r?$))"
# A colon only counts before a space or a quote: auth:5000 is a registry.
_ASSIGNS = r"""["']?[ \t]*(?:=(?:\s+(?=["']))?|:(?=[ \t"']))[ \t]*(?!(?:true|false)\b)"""
_IN_STRING = r"""(?:[^\r\n"'\\]|\\.|'(?![ \t]*(?:[,.=\]}]|\r?$)|[ \t]+#))"""
_SECRET = re.compile(
    "|".join(
        (
            # Every value of a table of HTTP headers, inline, dotted or under its own heading.
            rf"""headers?["']?[ \t]*=[ \t]*(?P<inline>\{{(?:{_STRING}|[^"'{{}}])*\}})""",
            rf"""headers?["']?\.[^=\n\]]{{1,200}}=[ \t]*(?P<dotted>{_LIST}|{_STRING})""",
            r"""\.[ \t]*["']?headers?["']?[ \t]*\](?P<table>.*(?:\n(?![ \t]*\[).*)*)""",
            # A URL's credentials, even with characters that should have been escaped.
            rf"""(?<=://)(?P<userinfo>[^/\s"':]+|[^/\s"':]*:{_IN_STRING}{{0,1000}})@""",
            # NAME=value within a string: an environment variable, a flag or a URL's query.
            rf"""(?<=["'?&])[\w-]{{0,80}}{_NAME}\w{{0,80}}=(?P<variable>[^"'\n]+)(?=["']{_ENDS_VALUE})""",
            rf"""{_NAME}{_ASSIGNS}(?:(?P<value>{_LIST}|{_STRING}){_ENDS_VALUE}|(?P<broken>[^{{\s][^\r\n]*))""",
        )
    ),
    re.IGNORECASE | re.MULTILINE,
)
# Within such a place: quoted keys stay, strings go, and so does whatever else follows an equals sign or a lone quote.
_VALUE = re.compile(
    rf"""(?P<key>(?:{_ONE_LINE})(?=[ \t]*=))|(?P<string>{_STRING}){_ENDS_VALUE}"""
    r"""|(?:(?<==)|(?<==[ \t]))[^\s\[][^\r\n]*|["'][^\r\n]*""",
    re.MULTILINE,
)


class Secrets:
    """Redacts a node's files one after the other. The same files always give the same markers."""

    def __init__(self) -> None:
        self._hidden: list[str] = []

    def redact(self, text: str) -> str:
        return _SECRET.sub(self._replace, _MARKER.sub(lambda match: self._hide(match[0]), text))

    def restore(self, text: str) -> str:
        """Puts the secrets back. An edit may have changed a marker's quotes, so a whole string regains its own."""

        def original(match: re.Match[str]) -> str:
            hidden = self._hidden[int(match[2]) - 1]
            if re.fullmatch(_STRING, hidden) and match[1] and match[3]:
                return self._restore_nested(hidden)
            return match[1] + self._restore_nested(hidden) + match[3]

        return re.sub(rf"""(["']?){_MARKER.pattern}(["']?)""", original, text)

    def scrub(self, message: str) -> str:
        """A command's output without any of the secrets seen."""
        for hidden in sorted((item.strip("\"'") for item in self._hidden), key=len, reverse=True):
            message = message.replace(hidden, "REDACTED") if hidden else message
        return re.sub(r"(?<=://)[^/\s:]*(?::\S*)?@", "REDACTED@", message)

    def _restore_nested(self, hidden: str) -> str:
        """Restores text within a secret that looked like a marker, and so was hidden first."""
        if _MARKER.fullmatch(hidden):
            return hidden
        return _MARKER.sub(lambda match: self._hidden[int(match[1]) - 1], hidden)

    def _hide(self, text: str) -> str:
        self._hidden.append(text)
        return f"REDACTED-{len(self._hidden)}"

    def _replace(self, match: re.Match[str]) -> str:
        group = match.lastgroup or ""
        text = match[group]
        hidden = self._hide(text) if group in ("userinfo", "variable", "broken") else _VALUE.sub(self._value, text)
        return match.string[match.start() : match.start(group)] + hidden + match.string[match.end(group) : match.end()]

    def _value(self, match: re.Match[str]) -> str:
        if match["key"] or match[0] in ('""', "''"):
            return match[0]
        if match["string"]:
            return f'"{self._hide(match[0])}"'
        return self._hide(match[0])
