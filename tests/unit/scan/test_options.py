import json

import pytest
import yaml

from ansible_collections.gpufleet.rollout.plugins.module_utils.errors import RolloutError

from .objects import GIT_REPO, deployment, named, plain_spec, pod, scan_objects, thing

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


def test_a_rule_that_trips_over_an_object_is_unknown(tmp_path):
    result = scan_objects(tmp_path, SERVICES, rules=[RULE | {"expression": "length(spec.externalIPs) > `0`"}])
    assert list(named(result, "external-ips")) == ["Service/team/old"]
    assert named(result, "scan-rule-failed")["Service/team/new"]["unknown"]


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
