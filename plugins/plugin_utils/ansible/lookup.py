"""What our internal lookups share."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterable
from typing import Any

from ansible.errors import AnsibleError
from ansible.plugins.lookup import LookupBase

from ...module_utils.errors import RolloutError
from .action import plain


class Lookup(LookupBase):
    """Takes no terms, and has one answer."""

    @abstractmethod
    def answer(self) -> object: ...

    def run(self, terms: list[str], variables: dict[str, Any] | None = None, **kwargs: Any) -> list[object]:
        self._visible = variables or {}
        try:
            return [self.answer()]
        except RolloutError as error:
            raise AnsibleError(str(error)) from None

    @property
    def host(self) -> str:
        """Empty outside a task."""
        return str(self._visible.get("inventory_hostname") or "")

    def variables(self, names: Iterable[str]) -> dict[str, Any]:
        return {name: plain(self._templar.template(self._visible[name])) for name in names if name in self._visible}
