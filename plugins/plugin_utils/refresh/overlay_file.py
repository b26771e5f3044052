"""The file that `refresh_matrix` writes: Ansible variables that set `rollout_matrix_overlay`."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from ansible.module_utils.common.dict_transformations import dict_merge

from ...module_utils.errors import RolloutError
from ..matrix.load import UPSTREAM, VARIABLE, document_of, load_matrix, plain_overlay
from ..model.documents import write_bytes
from . import Refresh, refresh

_HEADER = """\
# gpufleet.rollout.refresh_matrix writes this file. Use it with -e @FILE, or keep it in group_vars.
# The section `upstream` is from the feeds. Add your own sections beside it: a refresh keeps them, but not comments.
"""


class Outcome(NamedTuple):
    refresh: Refresh
    before: str
    after: str


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def as_yaml(document: Mapping[str, Any], header: str) -> str:
    return f"---\n{header}{yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)}"


def refresh_file(path: Path, site: Mapping[str, Any], locations: Mapping[str, str], dry_run: bool) -> Outcome:
    """Reads the feeds and writes the overlay file.

    `site` is the overlay that is in force. It goes into the file too, because `-e @FILE` replaces it.
    """
    load_matrix(site)
    (before, in_file), in_force = _read(path), plain_overlay(site)
    earlier = [overlay.pop(UPSTREAM, None) for overlay in (in_file, in_force)]
    own = dict_merge(in_file, in_force)
    load_matrix(own)
    result = refresh(document_of(own), earlier, locations)
    overlay = {**own, UPSTREAM: result.upstream}
    load_matrix(overlay)
    after = as_yaml({VARIABLE: overlay}, _HEADER)
    if after != before and not dry_run:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_bytes(path, after.encode())
        except OSError as error:
            raise RolloutError(f"{path} cannot be written: {error.strerror}.", "Set rollout_matrix_file.") from None
    return Outcome(result, before, after)


def _read(path: Path) -> tuple[str, dict[str, Any]]:
    """The text and the overlay of an earlier refresh, if there was one."""
    fix = "Correct it or remove it, or name another file in rollout_matrix_file."
    try:
        content = path.read_bytes()
        document = yaml.safe_load(content)
    except FileNotFoundError:
        return "", {}
    except OSError as error:
        raise RolloutError(f"{path} cannot be read: {error.strerror}.", fix) from None
    except (yaml.YAMLError, ValueError, RecursionError):
        raise RolloutError(f"{path} is not plain YAML.", fix) from None
    overlay = document.get(VARIABLE) if isinstance(document, dict) and len(document) == 1 else None
    if document is not None and not (isinstance(overlay, dict) and UPSTREAM in overlay):
        raise RolloutError(f"{path} has content that refresh_matrix did not write, which would be overwritten.", fix)
    try:
        load_matrix(overlay)
    except RolloutError as error:
        raise RolloutError(f"{path}: {error.cause}", error.fix) from None
    return content.decode(errors="replace"), plain_overlay(overlay)
