"""The admission policy that holds new pods to one contract for each shared claim."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ...client import Kube, api_path
from ..objects import Json, part
from .labels import DEFAULT_USER, RANDOM, UNLABELLED

Contracts = dict[str, dict[str, str]]  # by namespace and claim

NAME = "gpufleet-selinux-contracts"
# Out of reach of the tenants whom the contracts bind.
CONTRACTS_NAMESPACE = "kube-system"
_NO_LABEL = "unlabelled"
_ADMISSION = "admissionregistration.k8s.io/v1"
_LABEL = "rollout.gpufleet.io/selinux-policy"
_SCOPE = "rollout.gpufleet.io/selinux-namespace"
_PLURALS = {
    "ConfigMap": "configmaps",
    "ValidatingAdmissionPolicy": "validatingadmissionpolicies",
    "ValidatingAdmissionPolicyBinding": "validatingadmissionpolicybindings",
}

# The rules of labels.py, in CEL. `[x].all(name, ...)` and `[x].map(name, ...)[0]` give x a name.
_CLAIM = "(has(v.persistentVolumeClaim) ? v.persistentVolumeClaim.claimName : object.metadata.name + '-' + v.name)"
_MOUNTS_IT = "c.?volumeMounts.orValue([]).exists(m, m.name == v.name)"
_VARIABLES = {
    "spec": "dyn(object.spec)",
    "contracts": "params.?data.orValue({})",
    "added": "variables.spec.?ephemeralContainers.orValue([])",
    "containers": "variables.spec.containers + variables.spec.?initContainers.orValue([]) + variables.added",
    "inherited": "variables.spec.?securityContext.?seLinuxOptions",
    "recursive": "variables.spec.?securityContext.?seLinuxChangePolicy.orValue('') == 'Recursive'",
    "governed": f"""
        variables.spec.?volumes.orValue([]).filter(v,
          (has(v.persistentVolumeClaim) || has(v.ephemeral)) && {_CLAIM} in variables.contracts &&
          (request.operation == 'CREATE' ? variables.containers : variables.added).exists(c, {_MOUNTS_IT}))""",
    "departing": f"""
        variables.governed.filter(v, ![variables.containers.filter(c, {_MOUNTS_IT} &&
            (c.?securityContext.?seLinuxOptions.hasValue() || variables.inherited.hasValue()))].all(users,
          [users.map(c, [c.?securityContext.?seLinuxOptions.orValue(variables.inherited.orValue({{}}))].map(o,
            o.?level.orValue('') != ''
              ? (o.?user.orValue('') == '' ? '{DEFAULT_USER}' : o.user) + ':' + o.level
              : (o.?user.orValue('') + o.?role.orValue('') + o.?type.orValue('') == '' ? '{_NO_LABEL}' : '{RANDOM}')
          )[0])].all(labels,
            labels.all(l, l == labels[0]) &&
            (!('{RANDOM}' in labels) || size(users) == 1 && users[0].volumeMounts.exists_one(m, m.name == v.name)) &&
            (variables.recursive || size(labels) == 0 ? '{_NO_LABEL}' : labels[0]) == variables.contracts[{_CLAIM}]
        ))).map(v, {_CLAIM})""",
    "contract": "string(variables.contracts[variables.departing[0]])",
}
_MESSAGE = f"""
    'Claim ' + string(variables.departing[0]) + ' is shared, and pods that want different SELinux labels on it cannot'
    + ' start on one node. ' + (variables.contract == '{_NO_LABEL}'
      ? 'Set spec.securityContext.seLinuxChangePolicy: Recursive, or leave out seLinuxOptions.'
      : 'Set spec.securityContext.seLinuxOptions to user ' + variables.contract.split(':', 2)[0] + ' and level "'
        + variables.contract.split(':', 2)[1] + '", and leave out seLinuxChangePolicy: Recursive.')
    + ' All containers that mount it must have the same options. The contract is in ConfigMap {CONTRACTS_NAMESPACE}/'
    + string(params.metadata.name) + '.'"""


def contract_for(label: str) -> str:
    return _NO_LABEL if label == UNLABELLED else label


def _cel(source: str) -> str:
    return " ".join(source.split())


def _metadata(name: str, scope: str | None = None) -> Json:
    return {"name": name, "labels": {_LABEL: "true", **({_SCOPE: scope} if scope else {})}}


def _policy() -> Json:
    def rule(operation: str, resource: str) -> Json:
        return {"apiGroups": [""], "apiVersions": ["v1"], "operations": [operation], "resources": [resource]}

    validation = {
        "expression": "size(variables.departing) == 0",
        "messageExpression": _cel(_MESSAGE),
        "message": "The pod departs from the SELinux contract of a shared claim.",
        "reason": "Forbidden",
    }
    spec = {
        "failurePolicy": "Fail",
        "paramKind": {"apiVersion": "v1", "kind": "ConfigMap"},
        "matchConstraints": {"resourceRules": [rule("CREATE", "pods"), rule("UPDATE", "pods/ephemeralcontainers")]},
        "variables": [{"name": name, "expression": _cel(source)} for name, source in _VARIABLES.items()],
        "validations": [validation],
    }
    return {"apiVersion": _ADMISSION, "kind": "ValidatingAdmissionPolicy", "metadata": _metadata(NAME), "spec": spec}


def policy_objects(contracts: Contracts, warn_only: bool) -> list[Json]:
    """In the order to apply them: a binding refuses every pod until its contracts exist."""
    tables, bindings = [], []
    for namespace, claims in sorted(contracts.items()):
        name = f"{NAME}-{namespace}"
        metadata = {**_metadata(name, namespace), "namespace": CONTRACTS_NAMESPACE}
        tables.append(
            {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": dict(sorted(claims.items()))}
        )
        spec = {
            "policyName": NAME,
            "paramRef": {
                "name": name,
                "namespace": CONTRACTS_NAMESPACE,
                "parameterNotFoundAction": "Allow" if warn_only else "Deny",
            },
            "matchResources": {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}}},
            "validationActions": ["Warn" if warn_only else "Deny", "Audit"],
        }
        kind = "ValidatingAdmissionPolicyBinding"
        bindings.append({"apiVersion": _ADMISSION, "kind": kind, "metadata": _metadata(name, namespace), "spec": spec})
    return [*tables, _policy(), *bindings] if contracts else []


def _path(kind: str, name: str | None = None) -> str:
    if kind == "ConfigMap":
        return api_path("v1", _PLURALS[kind], CONTRACTS_NAMESPACE, name)
    return api_path(_ADMISSION, _PLURALS[kind], None, name)


def _installed(kube: Kube, kind: str) -> Iterator[Json]:
    return kube.list(_path(kind), label_selector=_LABEL)


def enforced_contracts(kube: Kube) -> Contracts:
    """The contracts that the cluster holds new pods to today."""
    if not any(_installed(kube, "ValidatingAdmissionPolicy")):
        return {}
    denying = {
        binding["metadata"]["name"]
        for binding in _installed(kube, "ValidatingAdmissionPolicyBinding")
        if "Deny" in binding["spec"]["validationActions"]
    }
    return {
        table["metadata"]["labels"].get(_SCOPE, ""): part(table, "data")
        for table in _installed(kube, "ConfigMap")
        if table["metadata"]["name"] in denying
    }


def _holds(actual: Any, wanted: Any) -> bool:
    """Whether `actual` is `wanted`, but for the defaults that the server adds."""
    if isinstance(wanted, dict):
        return isinstance(actual, dict) and all(_holds(actual.get(key), value) for key, value in wanted.items())
    if isinstance(wanted, list):
        return isinstance(actual, list) and len(actual) == len(wanted) and all(map(_holds, actual, wanted))
    return bool(actual == wanted)


def apply_policy(kube: Kube, objects: list[Json], check_mode: bool) -> Iterator[str]:
    """Make our objects in the cluster equal to `objects`. Yields each change once it is made."""
    present = {(kind, body["metadata"]["name"]): body for kind in _PLURALS for body in _installed(kube, kind)}
    for body in objects:
        key = (body["kind"], body["metadata"]["name"])
        before = present.pop(key, None)
        if before and _holds(before, body) and before.get("data") == body.get("data"):
            continue
        if before:
            metadata = {**before["metadata"], "labels": {**before["metadata"]["labels"], **body["metadata"]["labels"]}}
            kube.replace(_path(*key), {**body, "metadata": metadata}, dry_run=check_mode)
        else:
            kube.create(_path(body["kind"]), body, dry_run=check_mode)
        yield f"{'update' if before else 'create'} {'/'.join(key)}"
    # Bindings go first, for the same reason that they come last.
    for key in reversed(list(present)):
        kube.delete(_path(*key), dry_run=check_mode)
        yield f"delete {'/'.join(key)}"
