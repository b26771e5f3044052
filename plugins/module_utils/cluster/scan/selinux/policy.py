"""The admission policy that holds new pods to one contract for each shared claim.

The contracts are part of the policy, not parameters. On a 1.34 API server, a policy that was deleted and applied again
did not find its ConfigMap parameters, and so refused every pod in its namespaces.
"""

from __future__ import annotations

import json
import re
import textwrap
from collections.abc import Iterator
from typing import Any

from ...client import Kube, api_path
from ..objects import Json
from .labels import DEFAULT_USER, RANDOM, UNLABELLED

Contracts = dict[str, dict[str, str]]  # by namespace and claim

NAME = "gpufleet-selinux-contracts"
_NO_LABEL = "unlabelled"
_ADMISSION = "admissionregistration.k8s.io/v1"
_LABEL = "rollout.gpufleet.io/selinux-policy"
_POLICY, _BINDING = "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"
_PLURALS = {_POLICY: "validatingadmissionpolicies", _BINDING: "validatingadmissionpolicybindings"}
_TABLE = "contracts"
# CEL parses no expression of more than 100,000 characters.
_TABLE_CHARACTERS = 50_000

# The rules of labels.py, in CEL. `[x].all(name, ...)` and `[x].map(name, ...)[0]` give x a name.
_KEY = "variables.prefix + (has(v.ephemeral) ? object.metadata.name + '-' + v.name : v.persistentVolumeClaim.claimName)"
_MOUNTS_IT = "c.?volumeMounts.orValue([]).exists(m, m.name == v.name)"
_VARIABLES = {
    "spec": "dyn(object.spec)",
    "prefix": "request.namespace + '/'",
    "added": "variables.spec.?ephemeralContainers.orValue([])",
    "containers": "variables.spec.containers + variables.spec.?initContainers.orValue([]) + variables.added",
    "inherited": "variables.spec.?securityContext.?seLinuxOptions",
    "recursive": "variables.spec.?securityContext.?seLinuxChangePolicy.orValue('') == 'Recursive'",
    "governed": f"""
        variables.spec.?volumes.orValue([]).filter(v,
          (has(v.persistentVolumeClaim) || has(v.ephemeral)) &&
          [{_KEY}].all(key,
            variables.tables.exists(t, key in t)) &&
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
            [{_KEY}].all(key,
              variables.tables.exists(t, key in t &&
                t[key] == (variables.recursive || size(labels) == 0 ? '{_NO_LABEL}' : labels[0])))
        ))).map(v, {_KEY})""",
    "claim": "string(variables.departing[0])",
    "contract": "variables.tables.filter(t, variables.claim in t)[0][variables.claim]",
}
_MESSAGE = f"""
    'Claim ' + variables.claim + ' is shared, and pods that want different SELinux labels on it cannot'
    + ' start on one node. ' + (variables.contract == '{_NO_LABEL}'
      ? 'Set spec.securityContext.seLinuxChangePolicy: Recursive, or leave out seLinuxOptions.'
      : 'Set spec.securityContext.seLinuxOptions to user ' + variables.contract.split(':', 2)[0] + ' and level "'
        + variables.contract.split(':', 2)[1] + '", and leave out seLinuxChangePolicy: Recursive.')
    + ' All containers that mount it must have the same options.'"""


def contract_for(label: str) -> str:
    return _NO_LABEL if label == UNLABELLED else label


def _cel(source: str) -> str:
    return textwrap.dedent(source).strip()


def _object(kind: str, name: str, spec: Json) -> Json:
    return {
        "apiVersion": _ADMISSION,
        "kind": kind,
        "metadata": {"name": name, "labels": {_LABEL: "true"}},
        "spec": spec,
    }


def _table_variables(contracts: Contracts) -> dict[str, str]:
    """Maps from namespace/claim to contract. A JSON object of strings is CEL as well."""
    tables: list[dict[str, str]] = []
    room = 0
    for namespace, claims in sorted(contracts.items()):
        for claim, contract in sorted(claims.items()):
            if room <= 0:
                tables.append({})
                room = _TABLE_CHARACTERS
            tables[-1][f"{namespace}/{claim}"] = contract
            room -= len(f'  "{namespace}/{claim}": "{contract}",')
    variables = {f"{_TABLE}{number}": json.dumps(table, indent=2) for number, table in enumerate(tables, 1)}
    return {**variables, "tables": f"[{', '.join(f'variables.{name}' for name in variables)}]"}


def _policy(contracts: Contracts) -> Json:
    variables = {**_table_variables(contracts), **_VARIABLES}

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
        "matchConstraints": {"resourceRules": [rule("CREATE", "pods"), rule("UPDATE", "pods/ephemeralcontainers")]},
        "variables": [{"name": name, "expression": _cel(source)} for name, source in variables.items()],
        "validations": [validation],
    }
    return _object(_POLICY, NAME, spec)


def _binding(namespace: str, warn_only: bool) -> Json:
    spec = {
        "policyName": NAME,
        "matchResources": {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}}},
        "validationActions": ["Warn" if warn_only else "Deny", "Audit"],
    }
    return _object(_BINDING, f"{NAME}-{namespace}", spec)


def policy_objects(contracts: Contracts, warn_only: bool) -> list[Json]:
    """The policy, and a binding for each namespace that shares claims."""
    return (
        [_policy(contracts), *(_binding(namespace, warn_only) for namespace in sorted(contracts))] if contracts else []
    )


def _path(kind: str, name: str | None = None) -> str:
    return api_path(_ADMISSION, _PLURALS[kind], None, name)


def _installed(kube: Kube, kind: str) -> Iterator[Json]:
    return kube.list(_path(kind), label_selector=_LABEL)


def enforced_claims(kube: Kube, wanted: Contracts | None = None) -> set[tuple[str, str]]:
    """The claims, as (namespace, name), whose contracts the cluster holds new pods to today.

    With `wanted`, a claim counts only if it has that contract: an outdated one admits exactly the pods that conflict.
    """
    denying = {
        binding["metadata"]["name"]
        for binding in _installed(kube, _BINDING)
        if "Deny" in binding["spec"]["validationActions"]
    }
    rows = (
        row
        for policy in _installed(kube, _POLICY)
        for variable in policy["spec"].get("variables", [])
        if variable["name"].startswith(_TABLE)
        for row in re.findall(r'"([^"/]+)/([^"]+)"\s*:\s*"([^"]*)"', variable["expression"])
    )
    return {
        (namespace, claim)
        for namespace, claim, contract in rows
        if f"{NAME}-{namespace}" in denying and (wanted is None or wanted.get(namespace, {}).get(claim) == contract)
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
        if before and _holds(before, body):
            continue
        if before:
            metadata = {**before["metadata"], "labels": {**before["metadata"]["labels"], **body["metadata"]["labels"]}}
            kube.replace(_path(*key), {**body, "metadata": metadata}, dry_run=check_mode)
        else:
            kube.create(_path(body["kind"]), body, dry_run=check_mode)
        yield f"{'update' if before else 'create'} {'/'.join(key)}"
    for key in reversed(list(present)):
        kube.delete(_path(*key), dry_run=check_mode)
        yield f"delete {'/'.join(key)}"
