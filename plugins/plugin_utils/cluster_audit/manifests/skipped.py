"""What a directory of manifests holds that could not be checked, in one finding for each reason."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from enum import Enum

from ....module_utils.findings import Finding, unknown
from ....module_utils.phrases import some
from ..wording import about_all

_NAMED = 20


class Reason(Enum):
    """Why, and what to do."""

    TEMPLATE = "templates are not rendered", "Render them, and audit the output."
    CHART = "Helm charts are not rendered", "Render them with `helm template`, and audit the output."
    RELEASE = "only a controller renders what these objects install", "Audit the rendered objects or the live cluster."
    KUSTOMIZE = (
        "Kustomize patches, generators and remote bases are not applied",
        "Render them with `kustomize build`, and audit the output.",
    )
    COMMENTED_OUT = (
        "their kustomization has commented these files out",
        "If you apply one in another way, audit it by name.",
    )
    ENCRYPTED = "encrypted values cannot be read", "Audit decrypted copies or the live cluster."
    DEAD_LINK = "these symbolic links are broken", "Check out the files that they point to."
    UNRELATED = "these files do not parse and have no apiVersion", "Correct them if they are manifests."


class Skipped:
    def __init__(self) -> None:
        self._places: dict[Reason, dict[str, None]] = defaultdict(dict)

    def add(self, reason: Reason, place: str) -> None:
        self._places[reason][place] = None

    def missed(self) -> list[str]:
        """What may hold objects that were not seen."""
        return [some(places) for reason, places in self._places.items() if reason is not Reason.UNRELATED]

    def findings(self) -> Iterator[Finding]:
        for reason, found in self._places.items():
            places, (why, fix) = list(found), reason.value
            message = f"Not checked, because {why}: {some(places, _NAMED)}."
            fix += " Or leave them out with rollout_manifests_exclude."
            yield about_all(unknown("manifest-skipped", "kubernetes", places[0], message, fix), places)
