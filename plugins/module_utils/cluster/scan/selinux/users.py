"""Who mounts which claim, and with what label: the little that is kept of every pod and template."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ...fields import entries, part, text
from ..objects import Item, Json, Kind, Ref, annotations_of, labels_of
from ..placement import Placement, placement_of
from ..workloads import Occurrence, PodSource
from .labels import RANDOM, UNLABELLED, disagree, labels_by_volume, opts_out
from .storage import INLINE_SOURCES, Claim, Identity, identify, read_claim

REASON_ANNOTATION = "rollout.gpufleet.io/selinux-recursive-reason"
_STATEFUL_SET = Kind("apps", "StatefulSet")
_SOURCES = frozenset({"persistentVolumeClaim", "ephemeral", *INLINE_SOURCES})
_REASON_KEY = re.compile(r"ticket|reason|justification|jira|(?<![a-z])issue(?!r)", re.IGNORECASE)
# Controllers add these to the pods that they make, so a template does not show them.
_ADDED_LABELS = frozenset({
    "apps.kubernetes.io/pod-index", "batch.kubernetes.io/controller-uid", "batch.kubernetes.io/job-completion-index",
    "batch.kubernetes.io/job-name", "controller-revision-hash", "controller-uid", "job-name", "pod-template-generation",
    "pod-template-hash", "statefulset.kubernetes.io/pod-name",
})  # fmt: skip


class Pods:
    """A template, or the live pods of one controller that are placed alike."""

    __slots__ = ("is_foreign", "is_pinned", "labels", "origin", "placement", "ref", "stage", "varying")

    def __init__(self, source: PodSource, placement: Placement) -> None:
        self.ref = source.reported_as
        self.stage = source.stage
        self.origin = source.item.origin
        self.placement = placement
        self.is_foreign = source.is_foreign
        # The scheduler, and with it any anti-affinity, never sees a pod that names its node.
        self.is_pinned = bool(source.spec.get("nodeName")) and not source.is_live
        self.labels = labels_of(source.metadata)
        self.varying = frozenset() if source.stage == "pod" else _ADDED_LABELS

    def widen(self, metadata: Json) -> None:
        labels = labels_of(metadata)
        if labels != self.labels:
            self.varying |= {key for key, _value in labels.items() ^ self.labels.items()}


class Use(NamedTuple):
    pods: Pods
    label: str
    is_recursive: bool
    # Set where only one pod of this controller can hold the claim: its name is that pod's name.
    holder: Ref | None = None
    inner_labels: tuple[str, ...] = ()  # set where the containers of one pod disagree
    is_inline: bool = False


class Users:
    """Uses by claim. The value beside a use is the node of each of its live pods, empty while it has none."""

    def __init__(self) -> None:
        self.by_claim: dict[tuple[str, str], dict[Use, list[str]]] = defaultdict(dict)
        self.inline: dict[Identity, dict[Use, list[str]]] = defaultdict(dict)
        self.claim_templates: dict[tuple[str, str], Claim] = {}
        self.opt_outs: dict[Ref, Occurrence] = defaultdict(Occurrence)
        self.reasons: dict[Ref, str] = {}
        self.opaque: dict[tuple[str, str], Ref] = {}
        # (namespace, label) where admission changed the label between a template and its pods.
        self.rewritten: set[tuple[str, str]] = set()
        self._pods: dict[tuple[Ref, Placement, bool], Pods] = {}
        self._series: dict[tuple[str, str, str], list[Use]] = defaultdict(list)
        self._set_claims: dict[Ref, dict[str, Claim]] = {}
        self._set_templates: list[tuple[Ref, Pods, dict[str, list[str]], bool]] = []
        self._declared: dict[tuple[Ref, str], str] = {}
        self._admitted: dict[tuple[Ref, str], set[str]] = defaultdict(set)

    def _pods_of(self, source: PodSource) -> Pods:
        placement = placement_of(source)
        if source.stage != "pod" or source.controller is None:
            return Pods(source, placement)
        key = (source.controller, placement, source.is_live)
        if key in self._pods:
            self._pods[key].widen(source.metadata)
        else:
            self._pods[key] = Pods(source, placement)
        return self._pods[key]

    def see(self, source: PodSource) -> None:
        is_recursive = opts_out(source.spec)
        if is_recursive:
            self._note_opt_out(source)
        volumes = [volume for volume in entries(source.spec, "volumes") if not _SOURCES.isdisjoint(volume)]
        stateful_set = _stateful_set(source)
        if not volumes and not (stateful_set and source.stage != "pod"):
            return
        mounted = labels_by_volume(source.spec, source.containers())
        pods = self._pods_of(source)
        if source.item.kind == _STATEFUL_SET:
            claims = entries(source.item.spec, "volumeClaimTemplates")
            self._set_claims[source.ref] = {
                text(part(claim, "metadata").get("name")): read_claim(claim) for claim in claims
            }
        if stateful_set and source.stage != "pod":
            self._set_templates.append((stateful_set, pods, mounted, is_recursive))
        # A claim template replaces the pod's volume of the same name.
        replaced = self._set_claims.get(stateful_set, {}) if stateful_set and source.stage != "pod" else {}
        for volume in volumes:
            name = text(volume.get("name"))
            if name in mounted and name not in replaced:
                use = _use(pods, mounted[name], is_recursive)
                self._compare_with_template(source, name, use.label)
                self._add(source, volume, use, stateful_set)

    def _add(self, source: PodSource, volume: Json, use: Use, stateful_set: Ref | None) -> None:
        namespace, name = source.ref.namespace, text(volume.get("name"))
        if volume.get("persistentVolumeClaim"):
            claim = text(volume["persistentVolumeClaim"]["claimName"])
            is_its_own = stateful_set and source.stage == "pod" and claim == f"{name}-{source.ref.name}"
            uses = self.by_claim[namespace, claim]
            use = use._replace(holder=stateful_set) if is_its_own else use
        elif volume.get("ephemeral"):
            claim = f"{source.ref.name}-{name}" if source.stage == "pod" else f"{source.ref.name}-*-{name}"
            use = use._replace(holder=stateful_set or source.reported_as)
            self.claim_templates[namespace, claim] = read_claim(part(volume, "ephemeral", "volumeClaimTemplate"))
            if stateful_set and source.stage != "pod":
                self._series[namespace, stateful_set.name, f"-{name}"].append(use)
            uses = self.by_claim[namespace, claim]
        elif identity := identify(volume):
            uses, use = self.inline[identity], use._replace(is_inline=True)
        else:
            return
        nodes = uses.setdefault(use, [])
        if source.stage == "pod":
            nodes.append(text(source.spec.get("nodeName")) if source.is_live else "")

    def _compare_with_template(self, source: PodSource, volume: str, label: str) -> None:
        """Keep what shows a mutation: the label in a template that never changes, and in the pods made from it."""
        if source.ref.kind in ("ReplicaSet", "Job", "ControllerRevision"):
            self._declared[source.ref, volume] = label
        elif source.is_live and source.controller:
            self._admitted[_template_of(source, source.controller), volume].add(label)

    def _note_opt_out(self, source: PodSource) -> None:
        self.opt_outs[source.reported_as].add(source)
        annotations = {**annotations_of(source.item.body), **part(source.metadata, "annotations")}
        reasons = [text(value).strip() for key, value in annotations.items() if _REASON_KEY.search(key)]
        # A reason in an old revision does not count, since it may have been removed from the workload.
        if any(reasons) and source.stage != "old revision":
            self.reasons[source.reported_as] = next(reason for reason in reasons if reason)[:200]

    def see_opaque(self, item: Item, sources: list[PodSource]) -> None:
        """A custom resource. If it names a claim outside its pod specs, some operator will mount that claim."""
        shown = {claim for source in sources for claim in _claim_names(source.spec)}
        for claim in _claim_names(item.body.get("spec")):
            if claim not in shown:
                self.opaque[item.ref.namespace, claim] = item.ref

    def may_want_labels(self) -> bool:
        uses = (use for uses in self.by_claim.values() for use in uses)
        return bool(self.opaque) or any(use.label != UNLABELLED or use.pods.is_foreign for use in uses)

    def complete(self, existing: list[tuple[str, str]]) -> None:
        """Give each StatefulSet its claims: those that exist, those that others name, and one for all later ones."""
        for stateful_set, pods, mounted, is_recursive in self._set_templates:
            for name, claim in self._set_claims.get(stateful_set, {}).items():
                if name in mounted:
                    use = _use(pods, mounted[name], is_recursive)._replace(holder=stateful_set)
                    prefix = f"{name}-{stateful_set.name}"
                    self._declared[pods.ref, name] = use.label
                    self._series[stateful_set.namespace, prefix, ""].append(use)
                    self.by_claim[stateful_set.namespace, f"{prefix}-*"][use] = []
                    self.claim_templates[stateful_set.namespace, f"{prefix}-*"] = claim
        for namespace, name in dict.fromkeys([*self.by_claim, *self.opaque, *existing]) if self._series else ():
            for prefix, suffix in _readings(name):
                for use in self._series.get((namespace, prefix, suffix), ()):
                    self.by_claim[namespace, name].setdefault(use, [])
                    if template := self.claim_templates.get((namespace, f"{prefix}-*{suffix}")):
                        self.claim_templates.setdefault((namespace, name), template)
        for (ref, volume), label in self._declared.items():
            if ref.kind != "StatefulSet" and self._admitted.get((ref, volume), {label}) != {label}:
                self.rewritten.add((ref.namespace, label))


def _use(pods: Pods, labels: list[str], is_recursive: bool) -> Use:
    label = UNLABELLED if is_recursive or not labels else labels[0]
    inner = tuple(dict.fromkeys(labels)) if disagree(labels) else ()
    return Use(pods, label, is_recursive, inner_labels=inner * 2 if inner == (RANDOM,) else inner)


def _stateful_set(source: PodSource) -> Ref | None:
    owner = source.ref if source.item.kind == _STATEFUL_SET else source.controller
    return owner if owner and owner.kind == "StatefulSet" else None


def _template_of(source: PodSource, controller: Ref) -> Ref:
    revision = text(part(source.metadata, "labels").get("controller-revision-hash"))
    if controller.kind not in ("StatefulSet", "DaemonSet"):
        return controller
    name = revision if controller.kind == "StatefulSet" else f"{controller.name}-{revision}"
    return Ref("ControllerRevision", controller.namespace, name)


def _readings(claim: str) -> Iterator[tuple[str, str]]:
    """Each way to read a name as prefix, ordinal and suffix."""
    for match in re.finditer(r"-(?:0|[1-9][0-9]*)(?=-|$)", claim):
        yield claim[: match.start()], claim[match.end() :]


def _claim_names(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        if isinstance(value.get("claimName"), str):
            yield value["claimName"]
        value = list(value.values())
    for child in value if isinstance(value, list) else ():
        yield from _claim_names(child)
