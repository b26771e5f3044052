"""From a claim to the volume that the kubelet sees, and whether it mounts that volume with a label."""

from __future__ import annotations

import sys
from collections import Counter, defaultdict
from functools import cached_property
from typing import Any, NamedTuple

from ...fields import entries, part, text
from ..objects import Item, Json, Kind, Ref, annotations_of

CLAIM = Kind("", "PersistentVolumeClaim")
VOLUME = Kind("", "PersistentVolume")
CLASS = Kind("storage.k8s.io", "StorageClass")
DRIVER = Kind("storage.k8s.io", "CSIDriver")

_WITH_LABELS = ("fc", "iscsi")
_IN_TREE = "kubernetes.io/"
_STATIC = "kubernetes.io/no-provisioner"
# In-tree source: the CSI driver that serves it now, the field that holds its handle, and its old provisioner.
_MIGRATED = {
    "awsElasticBlockStore": ("ebs.csi.aws.com", "volumeID", "aws-ebs"),
    "azureDisk": ("disk.csi.azure.com", "diskURI", "azure-disk"),
    "azureFile": ("file.csi.azure.com", "shareName", "azure-file"),
    "cinder": ("cinder.csi.openstack.org", "volumeID", "cinder"),
    "gcePersistentDisk": ("pd.csi.storage.gke.io", "pdName", "gce-pd"),
    "portworxVolume": ("pxd.portworx.com", "volumeID", "portworx-volume"),
    "vsphereVolume": ("csi.vsphere.vmware.com", "volumePath", "vsphere-volume"),
}
# The inline volumes that may be the same volume as a PersistentVolume.
INLINE_SOURCES = (*_WITH_LABELS, *_MIGRATED)
_PROVISIONERS = {_IN_TREE + old: driver for driver, _field, old in _MIGRATED.values()}


class Identity(NamedTuple):
    """What makes two volumes the same one to the kubelet."""

    plugin: str  # a CSI driver, fc or iscsi; empty for the rest
    handle: str

    def __str__(self) -> str:
        return f"{self.plugin} {self.handle}".strip()


class Claim(NamedTuple):
    volume: str
    storage_class: str | None  # None: the default class
    is_single_pod: bool
    is_block: bool


class Resolved(NamedTuple):
    identity: Identity
    takes_label: bool | None  # None: not known
    is_single_pod: bool = False
    doubt: str = ""  # why `takes_label` is None
    may_be_any: bool = False  # even the identity is a guess


def identify(source: Json) -> Identity | None:
    """The identity of a PersistentVolume's spec or of an inline volume, where its plugin may mount with a label."""
    if csi := part(source, "csi"):
        return Identity(sys.intern(text(csi.get("driver"))), text(csi.get("volumeHandle")))
    if iscsi := part(source, "iscsi"):
        return Identity("iscsi", f"{iscsi.get('targetPortal')}:{iscsi.get('iqn')}:{iscsi.get('lun') or 0}")
    if fc := part(source, "fc"):
        names = ",".join(map(text, entries(fc, "targetWWNs")))
        return Identity("fc", f"{names}:{fc.get('lun') or 0}" if names else ",".join(map(text, entries(fc, "wwids"))))
    for name, (driver, field, _provisioner) in _MIGRATED.items():
        if name in source:
            handle = text(part(source, name).get(field))
            return Identity(driver, handle.rpartition("/")[2] if handle.startswith("aws://") else handle)
    return None


def read_claim(body: Json) -> Claim:
    spec = part(body, "spec")
    name = annotations_of(body).get("volume.beta.kubernetes.io/storage-class", spec.get("storageClassName"))
    return Claim(
        text(spec.get("volumeName")),
        None if name is None else sys.intern(text(name)),
        "ReadWriteOncePod" in entries(spec, "accessModes"),
        spec.get("volumeMode") == "Block",
    )


class Storage:
    def __init__(self, is_live: bool) -> None:
        self._is_live = is_live
        self.claims: dict[tuple[str, str], Claim] = {}
        self.drivers: dict[str, bool] = {}
        self._volumes: dict[str, Identity] = {}
        self._reserved: dict[tuple[str, str], str] = {}
        self._unclaimed: dict[str, list[str]] = defaultdict(list)
        self._provisioners: dict[str, str] = {}
        self._default_class = ("", "")
        self.ambiguous: dict[Ref, str] = {}  # declared twice and differently, with the later place

    def _keep(self, table: dict[Any, Any], key: object, value: object, item: Item) -> None:
        if table.setdefault(key, value) != value:
            self.ambiguous[item.ref] = item.origin

    def see(self, item: Item) -> None:
        name, spec = item.ref.name, item.spec
        if item.kind == CLAIM:
            self._keep(self.claims, (item.ref.namespace, name), read_claim(item.body), item)
        elif item.kind == DRIVER:
            self._keep(self.drivers, name, spec.get("seLinuxMount") is True, item)
        elif item.kind == CLASS:
            provisioner = text(item.body.get("provisioner"))
            self._keep(self._provisioners, name, _PROVISIONERS.get(provisioner, provisioner), item)
            flags = (
                annotations_of(item.body).get(f"storageclass.{beta}kubernetes.io/is-default-class")
                for beta in ("", "beta.")
            )
            if "true" in map(text, flags):
                # Of several defaults, Kubernetes takes the newest.
                created = text(part(item.body, "metadata").get("creationTimestamp"))
                self._default_class = max(self._default_class, (created, name))
        elif item.kind == VOLUME:
            self._keep(self._volumes, name, identify(spec) or Identity("", f"PersistentVolume {name}"), item)
            owner = part(spec, "claimRef")
            if not owner:
                self._unclaimed[text(spec.get("storageClassName"))].append(name)
            elif part(item.body, "status").get("phase") not in ("Bound", "Released", "Failed"):
                self._reserved[text(owner.get("namespace")) or "default", text(owner.get("name"))] = name

    def takes_label(self, plugin: str) -> bool | None:
        if not plugin or plugin in _WITH_LABELS or plugin.startswith(_IN_TREE):
            return plugin in _WITH_LABELS
        # A cluster without the CSIDriver object has no support. Manifests without it only do not say.
        return self.drivers.get(plugin, False if self._is_live else None)

    def _of_plugin(self, identity: Identity, claim: Claim) -> Resolved:
        takes_label = self.takes_label(identity.plugin)
        doubt = f"CSIDriver {identity.plugin} is not in the manifests" if takes_label is None else ""
        return Resolved(identity, takes_label, claim.is_single_pod, doubt)

    def resolve(self, namespace: str, name: str, template: Claim | None = None) -> Resolved:
        """Finds a claim's volume. `template` describes a claim that a controller has yet to create."""
        label = f"PersistentVolumeClaim/{namespace}/{name}"
        claim = self.claims.get((namespace, name), template)
        if claim is None:
            return Resolved(Identity("", label), None, doubt=f"{label} was not found", may_be_any=True)
        volume = claim.volume or self._reserved.get((namespace, name))
        if claim.is_block:
            return Resolved(Identity("", label), False)
        if volume in self._volumes:
            return self._of_plugin(self._volumes[volume], claim)
        if volume:
            doubt = f"PersistentVolume {volume} was not found"
            return Resolved(Identity("", f"PersistentVolume {volume}"), None, claim.is_single_pod, doubt, True)
        return self._unbound(label, claim)

    @cached_property
    def _candidates(self) -> dict[str, tuple[set[bool | None], str]]:
        """By class: whether the volumes that a claim may still bind take a label, and one that shares its handle."""
        copies = Counter(self._volumes.values())
        taken = {claim.volume for claim in self.claims.values()}
        result = {}
        for storage_class, names in self._unclaimed.items():
            answers = {name: self.takes_label(self._volumes[name].plugin) for name in names if name not in taken}
            duplicates = (
                name for name, answer in answers.items() if answer is not False and copies[self._volumes[name]] > 1
            )
            result[storage_class] = (set(answers.values()), next(duplicates, ""))
        return result

    def _unbound(self, label: str, claim: Claim) -> Resolved:
        name = self._default_class[1] if claim.storage_class is None else claim.storage_class
        provisioner = self._provisioners.get(name, _STATIC)
        answers, duplicate = self._candidates.get(name, (set(), ""))
        identity = Identity("", f"the future volume of {label}")
        if duplicate:
            doubt = f"{label} may bind PersistentVolume {duplicate}, which shares its handle with another"
            return Resolved(identity, None, claim.is_single_pod, doubt, True)
        doubt = f"the driver of the unbound {label} is not known"
        if provisioner != _STATIC:
            planned = self._of_plugin(Identity(provisioner, ""), claim)
            answers, doubt = answers | {planned.takes_label}, planned.doubt or doubt
        elif name and name not in self._provisioners:
            doubt = f"StorageClass {name} of the unbound {label} was not found"
        takes_label = True if True in answers else False if answers == {False} else None
        return Resolved(identity, takes_label, claim.is_single_pod, doubt if takes_label is None else "")
