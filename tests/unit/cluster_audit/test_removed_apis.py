import json
import re
from pathlib import Path

import pytest
import yaml

from ansible_collections.gpufleet.rollout.plugins.plugin_utils.cluster_audit.removed_apis import removals

from .objects import named, scan_objects, thing
from .test_live import Scripted

ID = "api-version-removed"
CHECKOUT = Path(__file__).parents[3]
OLD, NEW = "storage.k8s.io/v1beta1", "storage.k8s.io/v1"


@pytest.mark.parametrize(
    ("api_version", "kind", "last", "first_without", "instead"),
    [
        ("policy/v1beta1", "PodDisruptionBudget", "1.24", "1.25", "policy/v1."),
        ("policy/v1beta1", "PodSecurityPolicy", "1.24", "1.25", "Pod Security Admission"),
        ("extensions/v1beta1", "Ingress", "1.21", "1.22", "networking.k8s.io/v1."),
        ("autoscaling/v2beta2", "HorizontalPodAutoscaler", "1.25", "1.26", "autoscaling/v2."),
        ("flowcontrol.apiserver.k8s.io/v1beta3", "FlowSchema", "1.31.9", "1.32", "flowcontrol.apiserver.k8s.io/v1."),
        ("resource.k8s.io/v1alpha3", "ResourceClaimTemplate", "1.33", "1.34", "resource.k8s.io/v1."),
        (OLD, "VolumeAttributesClass", "1.36", "1.37", NEW),
        ("resource.k8s.io/v1beta1", "DeviceClass", "1.37", "1.38", "resource.k8s.io/v1."),
    ],
)
def test_an_object_is_an_error_from_the_release_that_removes_its_version(
    tmp_path, api_version, kind, last, first_without, instead
):
    objects = [thing(api_version, kind, "old")]
    assert not named(scan_objects(tmp_path, objects, kubernetes=last), ID)
    for target in (first_without, "1.40"):
        [item] = named(scan_objects(tmp_path, objects, kubernetes=target), ID).values()
        assert item["severity"] == "error"
        assert item["message"].startswith(f"Kubernetes {first_without} ")
        assert ("is due to" in item["message"]) is (first_without == "1.38")
        assert instead in item["fix"]


def test_what_is_still_served_is_no_finding(tmp_path):
    objects = [
        thing("policy/v1", "PodDisruptionBudget", "new"),
        thing("resource.k8s.io/v1alpha3", "DeviceTaintRule", "another-kind"),
        thing("batch.volcano.sh/v1beta1", "CronJob", "another-group"),
        *(thing(each.successor, each.kind, "successor") for each in removals().values() if each.successor),
    ]
    assert not named(scan_objects(tmp_path, objects), ID)


def test_a_removal_with_an_id_of_its_own_is_reported_once(tmp_path):
    findings = scan_objects(tmp_path, [thing("scheduling.k8s.io/v1alpha2", "PodGroup", "gang")])["findings"]
    assert [item["id"] for item in findings] == ["scheduling-v1alpha2-removed"]


def test_without_a_target_it_is_unknown(tmp_path):
    [item] = scan_objects(tmp_path, [thing("batch/v1beta1", "CronJob", "old")], kubernetes=None)["findings"]
    assert (item["id"], item["severity"], item["unknown"]) == (ID, "warning", True)


def test_no_version_that_the_official_client_has_is_listed_as_gone():
    """The client is generated from the OpenAPI document of the Kubernetes release that its major version names."""
    import kubernetes

    minor, directory = int(kubernetes.__version__.partition(".")[0]), Path(kubernetes.__file__).parent / "client/api"
    source = "".join(path.read_text() for path in directory.glob("*[0-9][ab]*_api.py"))
    served = set(re.findall(r"/apis/([\w.]+/v\w+)/(?:namespaces/\{namespace\}/)?(\w+)", source))
    listed = {(each.api_version, plural(each.kind)): each.release.parts[1] for each in removals().values()}
    assert served & listed.keys()
    assert [key for key in served if listed.get(key, 99) <= minor] == []


def plural(kind):
    return (
        kind.lower()
        if kind.endswith("Parameters")
        else re.sub(r"ys$", "ies", kind.lower() + "e" * kind.endswith("s") + "s")
    )


def test_the_shipped_role_can_list_what_a_supported_cluster_may_still_serve():
    rules = yaml.safe_load((CHECKOUT / "examples/rbac/cluster-audit.yaml").read_text())["rules"]
    allowed = {(group, name) for rule in rules for group in rule["apiGroups"] for name in rule["resources"]}
    recent = (each for each in removals().values() if each.release.parts > (1, 29) and "Review" not in each.kind)
    assert {(each.api_version.partition("/")[0], plural(each.kind)) for each in recent} - allowed == set()


def served_twice(name, manager=None, version=OLD, applied=None):
    """One stored object, as the server returns it in each version."""
    annotations = applied and {"kubectl.kubernetes.io/last-applied-configuration": json.dumps({"apiVersion": applied})}
    bodies = [thing(served, "VolumeAttributesClass", name, None, annotations) for served in (NEW, OLD)]
    for body in bodies if manager else ():
        body["metadata"]["managedFields"] = [{"manager": manager, "apiVersion": version, "operation": "Update"}]
    return bodies


def test_in_a_cluster_it_is_the_clients_that_count():
    cluster = Scripted(
        [
            *served_twice("a", "helm"),
            *served_twice("b", "helm"),
            *served_twice("applied", applied=OLD),
            *served_twice("moved", "helm", NEW, applied=NEW),
            *served_twice("its-own", "kube-controller-manager"),
        ]
    )
    cluster.groups = lambda: {"": ["v1"], "storage.k8s.io": ["v1", "v1beta1"]}
    found = named(cluster.scan(), ID)
    assert {subject: item.get("subjects") for subject, item in found.items()} == {
        "VolumeAttributesClass/a": ["VolumeAttributesClass/a", "VolumeAttributesClass/b"],
        "VolumeAttributesClass/applied": None,
    }
    assert "by helm" in found["VolumeAttributesClass/a"]["message"]
    assert not named(cluster.scan(kubernetes=None), ID)


def test_in_a_cluster_every_object_without_a_successor_counts():
    cluster = Scripted([thing("resource.k8s.io/v1alpha2", "ResourceClass", "gpu", None)], version="v1.30.4")
    assert "Delete it" in named(cluster.scan(), ID)["ResourceClass/gpu"]["fix"]
