"""Helm releases and add-ons."""

import base64
import gzip
import json

import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.cluster import helm_releases
from ansible_collections.gpufleet.rollout.plugins.module_utils.cluster.addons import addons_in
from ansible_collections.gpufleet.rollout.plugins.module_utils.cluster.helm_releases import releases_in
from ansible_collections.gpufleet.rollout.plugins.module_utils.errors import RolloutError

from .objects import TOKEN


def secret(revision, status, name="app", pack=gzip.compress):
    stored = {"chart": {"metadata": {"name": "demo", "version": f"1.{revision}.0"}}, "config": {"password": TOKEN}}
    labels = {"name": name, "status": status, "version": str(revision)}
    return {
        "metadata": {"name": f"sh.helm.release.v1.{name}.v{revision}", "namespace": "ns", "labels": labels},
        "data": {"release": base64.b64encode(base64.b64encode(pack(json.dumps(stored).encode()))).decode()},
    }


def test_the_highest_deployed_revision_counts_and_a_later_attempt_is_flagged():
    (release,) = releases_in([secret(10, "deployed"), secret(11, "pending-upgrade"), secret(9, "deployed")])
    assert (release.version, release.revision) == ("1.10.0", 10)
    assert (release.status, release.latest_revision) == ("pending-upgrade", 11)
    assert TOKEN not in repr(release)


def test_a_first_install_that_failed_is_there_but_not_deployed():
    (release,) = releases_in([secret(1, "failed", pack=bytes)])
    assert (release.status, release.deployed) == ("failed", False)


def test_the_kept_history_of_an_uninstalled_release_is_no_release():
    assert releases_in([secret(1, "failed"), secret(2, "uninstalled")]) == []


@pytest.mark.parametrize("pack", [lambda data: gzip.compress(data)[:30], lambda _: b"[]", lambda _: b"\x1f\x8bjunk"])
def test_a_damaged_release_is_named_and_hides_no_other(pack):
    secrets = [secret(1, "deployed", "bad", pack), secret(1, "deployed")]
    unreadable = []
    assert [release.name for release in releases_in(secrets, unreadable=unreadable)] == ["app"]
    assert "ns/bad" in unreadable[0]
    with pytest.raises(RolloutError, match="ns/bad"):
        releases_in(secrets)


def test_an_oversized_release_is_refused(monkeypatch):
    monkeypatch.setattr(helm_releases, "MAX_RELEASE_BYTES", 50)
    with pytest.raises(RolloutError, match="unpacks to more than"):
        releases_in([secret(1, "deployed")])


def workload(image, **labels):
    metadata = {"name": "addon", "namespace": "ns", "labels": labels}
    return {
        "kind": "Deployment",
        "metadata": metadata,
        "spec": {"template": {"spec": {"containers": [{"image": image}]}}},
    }


@pytest.mark.parametrize(
    ("image", "found"),
    [
        ("quay.io/cilium/cilium:v1.19.4@sha256:abc", {"cilium": "1.19.4"}),
        ("quay.io/cilium/cilium-envoy:v1.34.1", {}),
        ("mirror.example:5000/rancher/mirrored-calico-node:v3.31.2", {"calico": "3.31.2"}),
        ("quay.io/jetstack/cert-manager-controller:v1.20.1", {"cert_manager": "1.20.1"}),
        ("registry.k8s.io/ingress-nginx/controller-chroot:v1.15.1", {"ingress_nginx": "1.15.1"}),
        ("nginx/nginx-ingress:5.0.0", {}),
        ("nvcr.io/nvidia/k8s-device-plugin:v0.17.4-ubi9", {"device_plugin": "0.17.4"}),
        ("rocm/k8s-device-plugin:1.31.0", {}),
    ],
)
def test_addons_are_known_by_image(image, found):
    assert addons_in([workload(image)]) == (found, [])


def test_of_two_installations_the_oldest_counts():
    images = [f"registry.k8s.io/ingress-nginx/controller:v1.{minor}.0" for minor in (12, 9, 15)]
    assert addons_in(map(workload, images))[0] == {"ingress_nginx": "1.9.0"}


def test_an_image_without_a_version_falls_back_to_the_label_or_is_a_problem():
    image = "quay.io/cilium/cilium@sha256:abc"
    assert addons_in([workload(image, **{"app.kubernetes.io/version": "1.19.4"})]) == ({"cilium": "1.19.4"}, [])
    versions, (problem,) = addons_in([workload(image)])
    assert versions == {}
    assert "Deployment/ns/addon" in problem["message"]
