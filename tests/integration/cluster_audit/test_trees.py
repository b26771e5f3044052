"""The playbook on a directory such as a GitOps repository has."""

import yaml

from tests.integration.test_offline import play  # noqa: F401
from tests.unit.cluster_audit import cases
from tests.unit.cluster_audit.objects import thing
from tests.unit.cluster_audit.test_manifests import YAML, write
from tests.unit.cluster_audit.test_trees import TEMPLATES


def test_a_mixed_tree_is_audited_less_what_is_excluded(play, tmp_path):  # noqa: F811
    objects = [
        cases.DETECTIONS["cilium-policy-removed-rules"].hits[0],
        thing("v1", "ConfigMap", "plain", data={"a": "b"}),
        thing("batch/v1beta1", "CronJob", "nightly"),
    ]
    files = {"all.yaml": yaml.safe_dump_all(objects), "retired/pod.yaml": YAML, **TEMPLATES}
    for name, text in files.items():
        write(tmp_path / "tree" / name, text)
    report = play(
        "cluster_audit",
        rollout_manifests="tree",
        rollout_manifests_exclude="retired",
        rollout_kubernetes="1.36",
        rollout_addons={"cilium": "1.20"},
    )
    assert not report["verdict"]["ok"]
    assert [item["id"] for item in report["findings"]] == [
        "api-version-removed",
        "cilium-policy-removed-rules",
        "manifest-skipped",
    ]
    assert sorted(report["findings"][2]["subjects"]) == sorted(TEMPLATES)
