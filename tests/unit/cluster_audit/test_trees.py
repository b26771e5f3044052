"""What repositories hold besides plain manifests."""

import errno
import json
import os

import pytest
import yaml

from ansible_collections.gpufleet.rollout.plugins.module_utils.errors import RolloutError

from .objects import (
    GIT_REPO,
    L1,
    L2,
    claim,
    csi_driver,
    deployment,
    mounting,
    named,
    plain_spec,
    pod,
    scan_path,
    storage_class,
    thing,
)
from .test_manifests import YAML, write

HEAD = "apiVersion: apps/v1\nkind: Deployment\nmetadata:\n  name: web\n"
SOPS = {"sops": {"mac": "ENC[AES256_GCM,data:bWFj,type:str]", "version": "3.9.0"}}
CIPHER = "ENC[AES256_GCM,data:c2VjcmV0,iv:aXY=,tag:dGFn,type:str]"
TEMPLATES = {
    "go.yaml": f"{HEAD}spec:\n  replicas: {{{{ .Count }}}}\n",
    "go-block.yaml": f"{{{{- if .On }}}}\n{HEAD}{{{{- end }}}}\n",
    "go-include.yaml": f'{HEAD}  labels:\n    a: b\n    {{{{- include "labels" . | nindent 4 }}}}\n    c: d\n',
    "go-quotes.yaml": f'{HEAD}  namespace: "{{{{ .Space | default "web" }}}}"\n',
    "jinja.yml": f"{HEAD}{{% if big %}}\nspec: {{replicas: 9}}\n{{% endif %}}\n",
    "jinja-comment.yml": f"{{# The web tier #}}\n\n\n{HEAD}",
    "jinja-list.yml": f'{HEAD}spec: {{template: {{spec: {{volumes: "{{{{ volumes }}}}"}}}}}}\n',
    "envsubst-block.yaml": f"{HEAD}${{MORE_METADATA}}\n\n\nspec: {{}}\n",
    "envsubst-list.yaml": f"{HEAD}spec:\n  template:\n    spec:\n      volumes: ${{VOLUMES}}\n",
    "envsubst-version.yaml": HEAD.replace("apps/v1", "${API_VERSION}"),
    "envsubst-data.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: c}\ndata: $SETTINGS\n",
    "erb.yaml": f"<% if big %>\n{HEAD}<% end %>\n",
    "terraform.yaml": f"{HEAD}%{{ if big ~}}\nspec: {{}}\n%{{ endif ~}}\n",
    "sed.yaml": f"{HEAD}  namespace: @SPACE@\n",
    "ytt.yaml": f'#@ load("@ytt:data", "data")\n---\n{HEAD}spec: #@ data.values.spec\n',
    "go.json": '{"apiVersion": "v1", "kind": "Service",\n"spec": {{ .Spec }}}',
    "suffix.yaml.j2": HEAD,
}


def audit(directory, files, **args):
    for name, content in files.items():
        write(directory / name, content if isinstance(content, str | bytes) else yaml.safe_dump(content))
    return scan_path(directory, **args)


def found(result):
    return [(item["id"], item["subject"]) for item in result["findings"]]


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_template_is_skipped_by_name_and_the_rest_is_checked(tmp_path, name):
    result = audit(tmp_path, {name: TEMPLATES[name], "pod.yaml": YAML})
    assert found(result) == [("git-repo-volume", "Pod/team/clone"), ("manifest-skipped", name)]
    assert "templates are not rendered" in result["findings"][1]["message"]
    assert result["selinux"]["verdict"] == "unknown"


def test_a_template_that_is_named_itself_is_refused(tmp_path):
    with pytest.raises(RolloutError, match=r"go\.yaml, line 6.*render it"):
        scan_path(write(tmp_path / "go.yaml", TEMPLATES["go.yaml"]))


def test_the_plain_documents_of_a_template_are_checked_unless_a_condition_governs_them(tmp_path):
    result = audit(tmp_path, {"all.yaml": f"{TEMPLATES['go.yaml']}---\n{YAML}"})
    assert named(result, "git-repo-volume")["Pod/team/clone"]["message"].endswith("all.yaml:8.")
    result = audit(tmp_path, {"all.yaml": f"{{{{ if .Old }}}}\n---\n{YAML}---\n{{{{ end }}}}\n"})
    assert not named(result, "git-repo-volume")


def test_placeholders_in_text_do_not_keep_an_object_from_being_checked(tmp_path):
    body = pod("${NAME}", plain_spec("{{ image }}", args=["$(HOME)"], volumes=[GIT_REPO]))
    assert found(audit(tmp_path, {"pod.yaml": body})) == [("git-repo-volume", "Pod/team/${NAME}")]


def test_a_placeholder_does_not_hide_the_failure_of_a_sites_rule(tmp_path):
    rule = {"id": "odd", "resource": "PodSpec", "expression": "length(absent)", "message": "m"}
    [item] = audit(tmp_path, {"pod.yaml": pod("p", plain_spec("${IMAGE}"))}, rules=[rule])["findings"]
    assert (item["id"], item["severity"]) == ("scan-rule-failed", "error")


@pytest.mark.parametrize("fields", [{"env": {"A": "b"}}, {"env": ["A=b"]}, {"volumeMounts": ["data:/data"]}])
def test_containers_of_a_custom_resources_own_design_are_not_malformed(tmp_path, fields):
    spec = {"containers": [{"image": "app", **fields}], "volumes": [GIT_REPO]}
    result = audit(tmp_path, {"app.yaml": thing("example.com/v1", "App", "a", spec=spec)})
    assert found(result) == [("git-repo-volume", "App/team/a")]


def test_repeated_warnings_are_one_finding_that_keeps_every_name(tmp_path):
    files = {f"t{n:02}.yaml": TEMPLATES["go.yaml"] for n in range(40)}
    files |= {f"r{n:02}.yaml": thing("helm.toolkit.fluxcd.io/v2", "HelmRelease", f"r{n}") for n in range(30)}
    files |= {f"m{n:02}.yaml": pod(f"p{n:02}", {"volumes": "none"}) for n in range(25)}
    findings = audit(tmp_path, files)["findings"]
    assert [item["subjects"] for item in findings] == [
        [f"r{n:02}.yaml:1" for n in range(30)],
        [f"t{n:02}.yaml" for n in range(40)],
        [f"Pod/team/p{n:02}" for n in range(25)],
    ]
    assert findings[1]["message"].endswith("t19.yaml and 20 more.")


@pytest.mark.parametrize(
    ("patterns", "left"),
    [
        ("top.yaml", {"a", "b", "c"}),
        ("pod.*", {"top"}),
        ("*.json", {"top", "a", "b"}),
        ("apps", {"top"}),
        ("old/", {"top", "a", "c"}),
        ("apps/*.yaml", {"top", "b", "c"}),
        ("apps/**/*.yaml", {"top", "c"}),
        ("**/old/**", {"top", "a", "c"}),
        ("./apps/old", {"top", "a", "c"}),
        ("/apps/old", {"top", "a", "c"}),
        ("/pod.yaml", {"top", "a", "b", "c"}),
        ("top.yaml, *.json", {"a", "b"}),
        ("tree/apps/old", {"top", "a", "c"}),
        (["top.yaml", "*.json"], {"a", "b"}),
        ("old/pod.yaml", {"top", "a", "b", "c"}),
        ("tree", {"top", "a", "b", "c"}),
    ],
)
def test_what_is_excluded_is_not_read(tmp_path, monkeypatch, patterns, left):
    paths = {"top": "top.yaml", "a": "apps/pod.yaml", "b": "apps/old/pod.yaml", "c": "apps/pod.json"}
    for name, path in paths.items():
        write(tmp_path / "tree" / path, json.dumps(pod(name, plain_spec(volumes=[GIT_REPO]))))
    monkeypatch.chdir(tmp_path)
    result = scan_path("tree", manifests_exclude=patterns)
    assert {subject.rpartition("/")[2] for _id, subject in found(result)} == left


def test_what_is_excluded_leaves_no_doubt_unless_it_is_everything(tmp_path):
    files = {"chart/Chart.yaml": "", "chart/templates/a.yaml": "{{", "bad.yaml": "apiVersion: [", "web.yaml": HEAD}
    result = audit(tmp_path, files, manifests_exclude=["templates", str(tmp_path / "bad.yaml")])
    assert (found(result), result["selinux"]["verdict"]) == ([], "safe")
    assert named(scan_path(tmp_path, manifests_exclude="*"), "manifests-empty")


@pytest.mark.parametrize(
    ("content", "is_skipped"),
    [
        (thing("v1", "Secret", "s", stringData={"a": CIPHER}) | SOPS, False),
        (thing("v1", "ConfigMap", "c", data={"a": CIPHER}) | SOPS, True),
        (deployment("d", {"containers": [CIPHER]}) | SOPS, True),
        ({"apiVersion": CIPHER, "kind": CIPHER, "metadata": {"name": CIPHER}} | SOPS, True),
        ("$ANSIBLE_VAULT;1.1;AES256\n3662\n", True),
        (b"\0GITCRYPT\0\x81\xfe\x07", True),
    ],
)
def test_what_is_encrypted_is_skipped_unless_it_is_a_secret(tmp_path, content, is_skipped):
    result = audit(tmp_path, {"hidden.yaml": content, "web.yaml": HEAD})
    assert found(result) == [("manifest-skipped", "hidden.yaml")] * is_skipped


def test_other_programs_files_are_left_alone(tmp_path):
    files = {
        "site.yml": "- hosts: all\n  vars: {a: '{{ b }}', c: !vault x}\n",
        "stack.yaml": "Resources: {Web: {Name: !Ref Name, Tags: !GetAtt [a, b]}}\n",
        "role.yaml": "kind: role\nversion: v7\nmetadata: {name: ops}\nspec: {}\n",
        "score.yaml": "kind: Configuration\nmetadata: {name: c}\nstages: []\n",
        "arm.json": '{"apiVersion": "2024-01-01", "metadata": {}, "spec": {}}',
        "schema.json": '{"kind": {"type": "string"}, "metadata": {}}',
        "nginx.conf.j2": "server { listen {{ port }}; }",
        "vendor/modules.txt": "",
        "vendor/k8s.io/testdata/pod.yaml": YAML,
        "node_modules/x/pod.yaml": YAML,
        "web.yaml": HEAD,
    }
    result = audit(tmp_path, files)
    assert (found(result), result["objects"]) == ([], 1)


def test_a_patch_shows_what_it_adds_and_nothing_by_what_it_lacks(tmp_path):
    rule = {"id": "no-context", "resource": "PodSpec", "expression": "!securityContext", "message": "m"}
    files = {
        "kustomization.yaml": {
            "resources": ["all.json"],
            "patches": [{"path": "volumes.yaml"}, {"path": "size.yaml"}, {"path": "any.yaml", "target": {}}],
            "patchesStrategicMerge": ["gone.yaml"],
        },
        "all.json": json.dumps(
            [csi_driver(), storage_class("s"), claim(storageClassName="s"), deployment("web", mounting(L1))]
        ),
        "volumes.yaml": deployment(
            "web", {"containers": mounting()["containers"], "volumes": [GIT_REPO, *mounting()["volumes"]]}
        ),
        "size.yaml": claim(),
        "any.yaml": {"kind": "Deployment", "metadata": {"name": "any"}, "spec": {}},
        "gone.yaml": pod("gone", plain_spec(volumes=[GIT_REPO])) | {"$patch": "delete"},
    }
    assert found(audit(tmp_path, files, rules=[rule])) == [
        ("git-repo-volume", "Deployment/team/web"),
        ("manifest-skipped", "kustomization.yaml"),
    ]


def test_the_namespace_of_a_kustomization_keeps_claims_of_one_name_apart(tmp_path):
    files = {"storage.json": json.dumps([csi_driver(), storage_class("s")])}
    for name, label in (("a", L1), ("b", L2)):
        objects = [claim(namespace=None, storageClassName="s"), deployment(name, mounting(label), None)]
        files[f"{name}/all.json"] = json.dumps(objects)
    assert audit(tmp_path, files)["selinux"]["verdict"] == "conflict"
    flux = thing("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "b", spec={"path": "./b", "targetNamespace": "b"})
    for extra in ({"clusters/b.yaml": flux}, {"a/kustomization.yaml": {"namespace": "a", "resources": ["all.json"]}}):
        assert audit(tmp_path / f"with-{next(iter(extra))[0]}", files | extra)["selinux"]["verdict"] == "safe"


def test_a_base_is_checked_as_each_overlay_builds_it(tmp_path):
    image = {"name": "registry:5000/cuda", "newName": "nvidia/cuda"}
    files = {
        "base/kustomization.yaml": {"namespace": "base", "resources": ["job.yaml", "class.yaml"], "images": [image]},
        "base/job.yaml": deployment("job", plain_spec("registry:5000/cuda:13.0.1", gpus=1), None),
        "base/class.yaml": thing(
            "networking.k8s.io/v1", "IngressClass", "c", None, spec={"controller": "k8s.io/ingress-nginx"}
        ),
        "new/kustomization.yaml": {"namespace": "new", "resources": ["../base"]},
        "old/Kustomization": {
            "namespace": "old",
            "resources": ["../base"],
            "images": [{"name": "nvidia/cuda", "newTag": "12.2.0"}],
        },
    }
    assert found(audit(tmp_path, files, nodes={"gpu1": {"driver": "535.309.01", "gpus": ["2330"]}})) == [
        ("ingress-nginx-retired", "IngressClass/c"),
        ("workload-cuda-needs-newer-driver", "Deployment/new/job"),
    ]


def test_kustomizations_in_a_circle_or_with_a_remote_base_end(tmp_path):
    files = {
        "a/kustomization.yaml": {"resources": ["../b", "pod.yaml", "."]},
        "b/kustomization.yaml": {"resources": ["../a", "https://git.example.com/base?ref=v1"], "images": "odd"},
        "a/pod.yaml": YAML,
    }
    assert found(audit(tmp_path, files)) == [
        ("git-repo-volume", "Pod/team/clone"),
        ("manifest-skipped", "b/kustomization.yaml"),
    ]


def test_kustomizations_past_the_depth_limit_are_an_error(tmp_path):
    files = {f"k{n}/kustomization.yaml": {"resources": [f"../k{n - 1}" if n else "../a.yaml"]} for n in range(103)}
    assert "levels deep" in named(audit(tmp_path, files | {"a.yaml": YAML}), "manifest-unreadable")["a.yaml"]["message"]


@pytest.mark.parametrize(
    "fields", [{"env": {"A": "b"}}, {"env": "${ENV}"}, {"volumeMounts": ["data"]}, {"resources": 1}]
)
def test_a_field_that_one_check_cannot_read_does_not_keep_the_others_from_running(tmp_path, fields):
    spec = mounting(L1, containers=[{"name": "main", "image": "app:cu130", **fields}])
    spec["volumes"].append(GIT_REPO)
    result = audit(tmp_path, {"web.yaml": deployment("web", spec)})
    assert named(result, "git-repo-volume")["Deployment/team/web"]["severity"] == "error"
    assert result["selinux"]["verdict"] == "unknown"


def test_a_removed_version_is_named_on_a_malformed_object(tmp_path):
    body = deployment("web", {"containers": "app"}) | {"apiVersion": "apps/v1beta2"}
    assert found(audit(tmp_path, {"web.yaml": body})) == [
        ("api-version-removed", "Deployment/team/web"),
        ("object-malformed", "Deployment/team/web"),
    ]


def test_a_directory_that_cannot_be_listed_is_an_error_and_the_rest_is_checked(tmp_path, monkeypatch):
    def scandir(path, real=os.scandir):
        # Permissions do not stop root, as whom the tests may run.
        if str(path).endswith("private"):
            raise PermissionError(errno.EACCES, "Permission denied", str(path))
        return real(path)

    monkeypatch.setattr(os, "scandir", scandir)
    result = audit(tmp_path, {"apps/private/web.yaml": HEAD, "pod.yaml": YAML})
    assert found(result) == [("git-repo-volume", "Pod/team/clone"), ("manifest-unreadable", "apps/private")]
    assert (result["findings"][1]["severity"], result["selinux"]["verdict"]) == ("error", "unknown")
    with pytest.raises(RolloutError, match="private cannot be read: Permission denied"):
        scan_path(tmp_path / "apps/private")


@pytest.mark.parametrize(
    ("comment", "other", "is_built"),
    [
        ("#- sub/pod.yaml", {}, False),
        ("  # - path: './sub/pod.yaml'  # once we have a webhook", {}, False),
        ("# Apply sub/pod.yaml by hand.", {}, True),
        ("#- sub/pod.yaml", {"other/kustomization.yaml": {"resources": ["../app/sub/pod.yaml"]}}, True),
        (
            "#- sub/pod.yaml",
            {"flux.yaml": thing("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "k", spec={"path": "app/sub"})},
            True,
        ),
        ("", {"other/kustomization.yaml": "resources: []\n#- ../app/sub/pod.yaml\n"}, True),
    ],
)
def test_a_file_that_its_kustomization_comments_out_is_skipped(tmp_path, comment, other, is_built):
    kustomization = f"resources:\r\n- web.yaml\r\n{comment}\r\n"
    files = {"app/kustomization.yaml": kustomization, "app/web.yaml": HEAD, "app/sub/pod.yaml": YAML}
    expected = ("git-repo-volume", "Pod/team/clone") if is_built else ("manifest-skipped", "app/sub/pod.yaml")
    assert found(audit(tmp_path, files | other)) == [expected]
