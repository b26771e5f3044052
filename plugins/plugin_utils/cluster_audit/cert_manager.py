"""What cert-manager 1.21 breaks: issuers that use the controller's ServiceAccount, and three chart values."""

from __future__ import annotations

from collections.abc import Iterator

from ...module_utils.cluster.scan.cert_manager import CHANGED_IN, REMOVED_VALUES
from ...module_utils.cluster.scan.objects import Json
from ...module_utils.cluster.scan.version_range import VersionRange, since
from ...module_utils.findings import Finding, finding, unknown
from ...module_utils.phrases import some
from .wording import declared_in, if_reached

SOURCE = "https://cert-manager.io/docs/releases/upgrading/upgrading-1.20-1.21/"
_COMPONENT = "cert_manager"


def _has_own_grant(controller: Json, grants: list[Json]) -> bool:
    """Whether the controller may create tokens for its own account through another Role than the chart's.

    An access review cannot tell: it passes until the chart's Role is gone.
    """
    namespace, account = controller["namespace"], controller["account"]
    identities = {
        f"system:serviceaccount:{namespace}:{account}",
        f"system:serviceaccounts:{namespace}",
        "system:serviceaccounts",
        "system:authenticated",
    }
    return any(
        grant["namespace"] in ("", namespace)
        and grant["role"] != f"Role/{namespace}/{controller['name']}-tokenrequest"
        and identities.intersection(grant["subjects"])
        and {"*", account}.intersection(grant["accounts"])
        for grant in grants
    )


def cert_manager_findings(found: Json, version_range: VersionRange) -> Iterator[Finding]:
    for release in found["releases"]:
        name, subject = release["name"], release["subject"]
        if release["removed"] is None:
            message = (
                f"The values of Helm release {name} could not be read. The 1.21 chart refuses {some(REMOVED_VALUES)}."
            )
            fix = (
                f"Look for them with `helm get values`, or grant permission to list Secrets in {release['namespace']}."
            )
            yield unknown("cert-manager-values-unknown", _COMPONENT, subject, message, fix, SOURCE)
        elif release["removed"]:
            message = f"Helm release {name} sets {some(release['removed'])}, which the 1.21 chart refuses."
            fix = "Remove these values before the upgrade."
            yield finding("cert-manager-removed-values", "error", _COMPONENT, subject, message, fix, SOURCE)
    for issuer in found["issuers"]:
        controller = issuer["controller"]
        if _has_own_grant(controller, found["token_grants"]):
            continue
        account = f"{controller['namespace']}/{controller['account']}"
        message = (
            f"{issuer['subject']} signs in as the controller's ServiceAccount {account}"
            f" in {some(issuer['fields'])}. cert-manager 1.21 drops the Role that lets it create tokens for that"
            f" account, so certificates are no longer issued or renewed.{declared_in(issuer['origin'])}"
        )
        fix = (
            "Give the issuer a ServiceAccount of its own, and bind the controller to a Role of yours that allows"
            " create on serviceaccounts/token for it."
        )
        item = finding("cert-manager-controller-account", "error", _COMPONENT, issuer["subject"], message, fix, SOURCE)
        yield from if_reached(item, version_range.meets(_COMPONENT, since(*CHANGED_IN)))
