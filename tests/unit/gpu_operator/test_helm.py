import base64
import json
from pathlib import Path

import pytest

from ansible_collections.gpufleet.rollout.plugins.module_utils.cluster.operator.helm import Helm
from ansible_collections.gpufleet.rollout.plugins.module_utils.cluster.operator.values import merged, nested, redact
from ansible_collections.gpufleet.rollout.plugins.module_utils.errors import RolloutError


def test_values_merge_as_helm_merges_them():
    base = {"a": {"b": 1, "list": [1, 2], "gone": {"x": 1}}}
    assert merged(base, nested({"a.list": [3], "a.gone": None, "c.d": True})) == {
        "a": {"b": 1, "list": [3], "gone": None},
        "c": {"d": True},
    }
    assert base["a"]["list"] == [1, 2]


@pytest.mark.parametrize(
    ("secret", "quoted"),
    [
        ("hunter2", "value hunter2!"),
        ("pw", 'value "pw"'),
        (123456, "value 123456"),
        ('a"b<hunter2', r'{"x":"a\"b\u003chunter2"}'),
        ('a"b<hunter2', json.dumps(r'{"x":"a\"b\u003chunter2"}')),
        ("line one\n  hunter2 line", "near hunter2 line"),
        ("hunter2 and a lot more", "cannot unmarshal !!str `hunter2...` into"),
        ("hunter2", base64.b64encode(b"hunter2").decode()),
    ],
)
def test_a_value_is_struck_however_it_is_quoted(secret, quoted):
    text = redact(f"upward failed: {quoted}", {"a": [{"b": secret}]})
    assert text.startswith("upward failed: ")
    assert "********" in text
    assert not any(part in text.removeprefix("upward") for part in ("hunter2", "pw", "123456", "aHVudGVyMg"))


@pytest.mark.parametrize(
    ("chart", "repository", "source"),
    [
        (None, None, ["gpu-operator", "--repo=https://helm.ngc.nvidia.com/nvidia"]),
        (None, "oci://mirror.example/charts/", ["oci://mirror.example/charts/gpu-operator"]),
        ("oci://mirror.example/gpu-operator", None, ["oci://mirror.example/gpu-operator"]),
        ("nvidia/gpu-operator", None, ["nvidia/gpu-operator"]),
        ("https://files.example/gpu-operator-v{version}.tgz", None, ["https://files.example/gpu-operator-v26.7.0.tgz"]),
    ],
)
def test_where_a_chart_is_pulled_from(tmp_path, chart, repository, source):
    def run(argv, _):
        if argv[1] == "pull":
            assert argv[2 : argv.index("--version") + 2] == [*source, "--version", "v26.7.0"]
            Path(tmp_path, "chart.tgz").touch()
        return 0, "name: gpu-operator\nversion: v26.7.0\n", ""

    assert (
        Helm(run, "helm", [], "n", "r", 1).fetch(chart, repository, "26.7.0", str(tmp_path)) == f"{tmp_path}/chart.tgz"
    )


def test_a_missing_local_chart_is_not_looked_for_elsewhere(tmp_path):
    with pytest.raises(RolloutError, match=r"nor a directory that holds gpu-operator-v26\.7\.0\.tgz"):
        Helm(None, "helm", [], "n", "r", 1).fetch(str(tmp_path), None, "26.7.0", str(tmp_path))
