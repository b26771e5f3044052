"""What manifests declare only through an operator."""

import pytest

from .objects import GIT_REPO, deployment, named, plain_spec, scan_objects, thing, workload

TIGERA = "Deployment/team/tigera-operator"


@pytest.mark.parametrize(
    ("api_version", "kind", "spec"),
    [
        ("argoproj.io/v1alpha1", "Workflow", lambda volumes: {"templates": [{"container": {}, "volumes": volumes}]}),
        ("argoproj.io/v1alpha1", "CronWorkflow", lambda volumes: {"workflowSpec": {"volumes": volumes}}),
        ("tekton.dev/v1", "TaskRun", lambda volumes: {"podTemplate": {"volumes": volumes}}),
        ("sparkoperator.k8s.io/v1beta2", "SparkApplication", lambda volumes: {"volumes": volumes}),
    ],
)
def test_git_repo_outside_a_pod_spec(tmp_path, api_version, kind, spec):
    lists = {"hit": [GIT_REPO], "miss": [{"name": "gitRepo", "emptyDir": {}}, "text", None], "odd": {"a": 1}}
    result = scan_objects(tmp_path, [thing(api_version, kind, name, spec=spec(v)) for name, v in lists.items()])
    found = named(result, "git-repo-volume")
    assert {subject: item["severity"] for subject, item in found.items()} == {f"{kind}/team/hit": "error"}
    assert "Declared in objects.json" in found[f"{kind}/team/hit"]["message"]
    assert not named(result, "object-malformed") | named(result, "scan-rule-failed")


def test_loose_volumes_are_no_pod_spec_to_other_rules(tmp_path):
    rule = {"id": "bare", "resource": "PodSpec", "expression": "!securityContext", "message": "m", "fix": "f"}
    task = thing("tekton.dev/v1", "Task", "t", spec={"volumes": [GIT_REPO]})
    result = scan_objects(tmp_path, [task, deployment("d", {"containers": []})], rules=[rule])
    assert set(named(result, "bare")) == {"Deployment/team/d"}


def tigera(image="quay.io/tigera/operator:v1.42.3"):
    return deployment("tigera-operator", plain_spec(image))


def installation(**spec):
    return thing("operator.tigera.io/v1", "Installation", "default", spec=spec)


def test_the_tigera_operator_gives_calicos_minor_version(tmp_path):
    result = scan_objects(tmp_path, [installation(), tigera()])
    assert result["versions"]["present"]["calico"] == "3.32"
    assert set(named(result, "calico-too-old-for-kubernetes")) == {TIGERA}
    assert not named(result, "addon-version-unknown")


@pytest.mark.parametrize(
    ("objects", "subject"),
    [
        ([tigera("quay.io/tigera/operator:v1.90.0")], TIGERA),
        ([tigera("mirror.example/tigera-operator@sha256:1420")], TIGERA),
        ([tigera(), installation(variant="TigeraSecureEnterprise")], TIGERA),
        ([installation()], "Installation/default"),
    ],
)
def test_a_calico_that_cannot_be_told_is_unknown_until_it_is_given(tmp_path, objects, subject):
    result = scan_objects(tmp_path, objects)
    assert "calico" not in result["versions"]["present"]
    assert named(result, "addon-version-unknown")[subject]["unknown"]
    assert not named(scan_objects(tmp_path, objects, addons={"calico": "3.33"}), "addon-version-unknown")


def test_calicos_own_image_wins_over_its_operator(tmp_path):
    node = workload("DaemonSet", "calico-node", plain_spec("quay.io/calico/node:v3.33.1"))
    assert scan_objects(tmp_path, [tigera(), installation(), node])["versions"]["present"]["calico"] == "3.33.1"
