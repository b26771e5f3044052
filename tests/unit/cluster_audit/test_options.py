import json

import pytest
import yaml

from ansible_collections.gpufleet.rollout.plugins.module_utils.errors import RolloutError

from .objects import GIT_REPO, deployment, named, plain_spec, pod, scan_objects, scan_path, thing

RULE = {
    "id": "external-ips",
    "resource": "Service",
    "expression": "spec.externalIPs",
    "versions": ">=1.36",
    "message": "It claims {match}.",
}
SERVICES = [thing("v1", "Service", "old", spec={"externalIPs": ["192.0.2.1"]}), thing("v1", "Service", "new", spec={})]


@pytest.mark.parametrize("form", ["list", "json", "file", "files"])
def test_a_site_adds_a_rule(tmp_path, form):
    path = tmp_path / "rules.yml"
    path.write_text(yaml.safe_dump({"rules": [RULE]}))
    rules = {"list": [RULE], "json": json.dumps([RULE]), "file": str(path), "files": [str(path)]}[form]
    [item] = named(scan_objects(tmp_path, SERVICES, rules=rules), "external-ips").values()
    assert (item["subject"], item["severity"]) == ("Service/team/old", "error")
    assert item["message"].startswith("It claims 192.0.2.1.")
    assert not named(scan_objects(tmp_path, SERVICES, rules=rules, kubernetes="1.35"), "external-ips")


def test_a_site_replaces_a_shipped_rule(tmp_path):
    rule = RULE | {"id": "git-repo-volume", "resource": "Deployment", "expression": "spec.replicas", "severity": "info"}
    objects = [pod("p", plain_spec(volumes=[GIT_REPO])), deployment("d", plain_spec())]
    assert list(named(scan_objects(tmp_path, objects, rules=[rule]), "git-repo-volume")) == ["Deployment/team/d"]


@pytest.mark.parametrize(
    ("change", "severity"),
    [({}, "error"), ({"severity": "info"}, "warning"), ({"severity": "warning", "error_in": ">=1.37"}, "error")],
)
def test_a_rule_that_trips_over_an_object_fails_the_run_as_a_hit_would(tmp_path, change, severity):
    rule = RULE | {"expression": "length(spec.externalIPs) > `0`"} | change
    result = scan_objects(tmp_path, SERVICES, rules=[rule])
    assert list(named(result, "external-ips")) == ["Service/team/old"]
    failure = named(result, "scan-rule-failed")["Service/team/new"]
    assert (failure["severity"], failure["unknown"]) == (severity, True)


@pytest.mark.parametrize(
    "expression", ["keys(data)", "values(data)", "length(data)", "type(data) == 'object'", "merge(data)"]
)
def test_the_standard_functions_take_mappings_from_yaml(tmp_path, expression):
    rule = RULE | {"resource": "ConfigMap", "expression": expression}
    assert named(scan_objects(tmp_path, [thing("v1", "ConfigMap", "c", data={"a": "b"})], rules=[rule]), RULE["id"])


def test_a_file_mode_is_the_number_that_kubernetes_reads(tmp_path):
    (tmp_path / "pod.yaml").write_text("{apiVersion: v1, kind: Pod, spec: {volumes: [{secret: {defaultMode: 0777}}]}}")
    rule = RULE | {"resource": "PodSpec", "expression": "volumes[?secret.defaultMode == `511`]"}
    assert named(scan_path(tmp_path, rules=[rule]), RULE["id"])


def test_a_rule_file_is_utf_8_or_utf_16(tmp_path):
    path, text = tmp_path / "rules.yml", yaml.safe_dump([RULE | {"message": "Voil\xe0."}], allow_unicode=True)
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        path.write_text(text, encoding=encoding)
        [item] = named(scan_objects(tmp_path, SERVICES, rules=str(path)), RULE["id"]).values()
        assert item["message"].startswith("Voil\xe0.")
    path.write_text(text, encoding="cp1252")
    with pytest.raises(RolloutError, match="Save it as UTF-8"):
        scan_objects(tmp_path, SERVICES, rules=str(path))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"expression": "spec.["}, "not valid JMESPath"),
        ({"expression": "lenght(spec)"}, "no function lenght"),
        ({"expression": "(" * 1900 + "a" + ")" * 1900}, "not valid JMESPath"),
        ({"resource": "v1/Secret"}, "cannot read Secrets"),
        ({"resource": "services"}, "group/Kind"),
        ({"resource": "Certificate"}, "group/Kind"),
        ({"versions": 1.3}, "in quotes"),
        ({"severty": "info"}, "Did you mean severity"),
        ({"message": None}, "message is missing"),
        ({"component": "cillium"}, "Did you mean cilium"),
        ({"id": "My Rule"}, "cannot be an id"),
    ],
)
def test_a_bad_rule_is_refused_with_the_cause(tmp_path, change, words):
    with pytest.raises(RolloutError, match=words):
        scan_objects(tmp_path, [], rules=[RULE | change])


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ({"kubernetes": 1.3}, "in quotes"),
        ({"kubernetes": "1"}, "no minor version"),
        ({"addons": {"cillium": "1.20"}}, "Did you mean cilium"),
        ({"policy": "deny"}, "not a known value"),
        ({"nodes": ["gpu1"]}, "expected a dictionary"),
        ({"rules": [RULE, RULE]}, "used twice"),
    ],
)
def test_a_bad_option_is_refused_with_the_cause(tmp_path, args, words):
    with pytest.raises(RolloutError, match=words):
        scan_objects(tmp_path, [], **args)


def test_a_bad_rule_names_the_variable_that_holds_it(tmp_path):
    with pytest.raises(RolloutError, match="rollout_scan_rules, rule 1: resource, expression, message are missing"):
        scan_objects(tmp_path, [], rules=[{"id": "odd"}])
