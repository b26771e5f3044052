import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from ansible_collections.gpufleet.rollout.plugins.module_utils.errors import RolloutError
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.cluster_audit import documents

from .objects import GIT_REPO, deployment, named, plain_spec, pod, scan_objects, scan_path, thing

CHECKOUT = Path(__file__).parents[3]
POD = pod("clone", plain_spec(volumes=[GIT_REPO]))
YAML, JSON = yaml.safe_dump(POD), json.dumps(POD, indent="\t")
OTHER = "apiVersion: v1\nkind: Service\nmetadata: {name: web}\n"
BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 30)
)


def application(**spec):
    return thing("argoproj.io/v1alpha1", "Application", "web", spec=spec)


FORMS = {
    "several documents": f"---\n---\n# nothing\n---\n{OTHER}...\n---\n{YAML}---\n",
    "helm template": f"Pulled: example.com/chart:1\nDigest: sha256:1\n---\n# Source: chart/templates/pod.yaml\n{YAML}",
    "list": yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": [POD, None]}),
    "api list": json.dumps(
        {"apiVersion": "v1", "kind": "PodList", "items": [{k: POD[k] for k in ("metadata", "spec")}]}
    ),
    "json": JSON,
    "json array": f"[{JSON}]",
    "json stream": f"{{}}\n{JSON}\n",
    "json documents": f"{{}}\n---\n{json.dumps(POD)}\n",
    "flow style": yaml.safe_dump(POD, default_flow_style=True),
    "merge keys": f"x-base: &base {json.dumps(POD)}\n<<: *base\n",
    "odd scalars": f"{YAML}status: {{a: =, b: 2026-13-45, c: !vault x, d: 0o9, e: {'9' * 5000}}}\n",
    "bom and crlf": ("\ufeff" + YAML).replace("\n", "\r\n"),
    "joined files": f"\ufeff{OTHER}\ufeff---\n{YAML}",
    "code fence": f"```yaml\n{YAML}```\n",
    "utf-16": JSON.encode("utf-16"),
    "utf-16 without a mark": YAML.encode("utf-16-le"),
    "windows-1252": f"# caf\xe9\n{YAML}".encode("cp1252"),
}


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_alike(tmp_path, form):
    assert list(named(scan_path(write(tmp_path / "input", FORMS[form])), "git-repo-volume")) == ["Pod/team/clone"]


def test_a_finding_names_its_file_and_line(tmp_path):
    write(tmp_path / "apps" / "ALL.YML", f"{OTHER}---\n{YAML}")
    assert named(scan_path(tmp_path), "git-repo-volume")["Pod/team/clone"]["message"].endswith("apps/ALL.YML:5.")


def test_the_items_of_a_list_have_their_own_lines(tmp_path):
    text = f"apiVersion: v1\nkind: List\nitems:\n- {{}}\n- {json.dumps(POD)}\n"
    [item] = named(scan_path(write(tmp_path / "all.yaml", text)), "git-repo-volume").values()
    assert item["message"].endswith("all.yaml:5.")


def test_every_file_that_declares_a_name_is_given(tmp_path):
    for name in ("dev.yaml", "prod.yaml"):
        write(tmp_path / name, YAML)
    [item] = named(scan_path(tmp_path), "git-repo-volume").values()
    assert item["message"].endswith("dev.yaml:1, prod.yaml:1.")


def test_unrelated_files_and_link_loops_do_no_harm(tmp_path):
    files = {
        "README.md": "kind: {",
        "values.yaml": "replicas: 3",
        "empty.yml": "",
        "data.json": "[1, 2]",
        "pod.yaml": YAML,
    }
    for name, content in {**files, ".git/x.yaml": "kind: {", "tsconfig.json": '{"a": 1 // note\n"b": 2}'}.items():
        write(tmp_path / name, content)
    (tmp_path / "again").symlink_to(tmp_path)
    result = scan_path(tmp_path)
    assert (result["objects"], result["selinux"]["verdict"]) == (1, "safe")
    assert list(named(result, "manifest-skipped")) == ["tsconfig.json"]


@pytest.mark.parametrize(
    ("content", "line"),
    [
        (f"{OTHER}spec:\n\tports: []\n", 5),
        (f"{OTHER}{YAML}", 5),
        (f"{OTHER}text: '{{{{ $labels.job }}}}'\na: 1\nb: 2\nc: d: e\n", 7),
        (f"{OTHER}spec: &loop [*loop]\n", 4),
        (f"{OTHER}data: \x01\n", 4),
        ('{\n"apiVersion": "v1"\n"spec": {}}', 3),
    ],
)
def test_a_broken_file_is_named_with_its_line(tmp_path, content, line):
    write(tmp_path / "good.yaml", YAML)
    write(tmp_path / "bad.yaml", content)
    result = scan_path(tmp_path)
    [item] = named(result, "manifest-unreadable").values()
    assert (item["subject"], item["severity"], result["selinux"]["verdict"]) == ("bad.yaml", "error", "unknown")
    assert f"bad.yaml, line {line}: " in item["message"]
    assert list(named(result, "git-repo-volume")) == ["Pod/team/clone"]
    with pytest.raises(RolloutError, match=rf"bad\.yaml, line {line}: "):
        scan_path(tmp_path / "bad.yaml")


@pytest.mark.parametrize(
    ("content", "limit"),
    [
        (BOMB, "aliases expand"),
        ("a: " + "[" * 100_000, "nested deeper"),
        ("[" * 100_000 + "]" * 100_000, "nested deeper"),
        ('{"a":' * 150 + "1" + "}" * 150, "nested deeper"),
        ("a0: &a0 []\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 500)), "nested deeper"),
    ],
    ids=["alias bomb", "deep yaml", "deep json", "json past the limit", "deep through aliases"],
)
def test_limits(tmp_path, content, limit):
    write(tmp_path / "big.yaml", content)
    with pytest.raises(RolloutError, match=limit):
        scan_path(tmp_path / "big.yaml")
    assert limit in named(scan_path(tmp_path), "manifest-unreadable")["big.yaml"]["message"]


def test_a_file_past_the_size_limit_or_absent_is_refused(tmp_path, monkeypatch):
    with pytest.raises(RolloutError, match="absent cannot be read"):
        scan_path(tmp_path / "absent")
    monkeypatch.setattr(documents, "MAX_FILE_BYTES", 100_000)
    with pytest.raises(RolloutError, match="is larger than"):
        scan_path(write(tmp_path / "big.yaml", "#" * 100_001))


@pytest.mark.parametrize(
    ("files", "id"),
    [
        ({"values.yaml": "a: 1"}, "manifests-empty"),
        ({"Chart.yaml": "apiVersion: v2", "templates/pod.yaml": "kind: {{ x", "svc.yaml": OTHER}, "manifest-skipped"),
        ({"pod.yaml": yaml.safe_dump(pod("p", {"containers": "app"}))}, "object-malformed"),
        ({"pod.yaml": yaml.safe_dump(pod("p", {"containers": ["app"], "volumes": [3]}))}, "object-malformed"),
        ({"pod.yaml": YAML.replace("kind: Pod", "kind: pod")}, "object-malformed"),
        ({"web.json": json.dumps(deployment("web", plain_spec()) | {"apiVersion": "v1"})}, "object-malformed"),
        ({"web.json": json.dumps(thing("helm.toolkit.fluxcd.io/v2", "HelmRelease", "web"))}, "manifest-skipped"),
        ({"web.json": json.dumps(application(source={"chart": "web"}))}, "manifest-skipped"),
        ({"web.json": json.dumps(application(sources=[{"path": "web"}, {"chart": "web"}]))}, "manifest-skipped"),
        ({"pod.yaml": YAML.replace("kind: Pod", ""), "svc.yaml": OTHER}, "object-malformed"),
        ({"pod.json": json.dumps(pod("p", plain_spec("app:cu130", nodeSelector="gpu")))}, "object-malformed"),
        ({"class.json": json.dumps(thing("networking.k8s.io/v1", "IngressClass", "c", spec=3))}, "object-malformed"),
        ({"pod.yaml": YAML.replace("apiVersion", "apiversion"), "svc.yaml": OTHER}, "object-malformed"),
    ],
)
def test_what_was_not_checked_is_never_clean(tmp_path, files, id):
    for name, content in files.items():
        write(tmp_path / name, content)
    result = scan_path(tmp_path)
    assert [item["unknown"] for item in named(result, id).values()] == [True]
    assert result["selinux"]["verdict"] == "unknown"


def test_an_application_that_names_a_directory_is_not_skipped(tmp_path):
    assert not scan_objects(tmp_path, [application(source={"path": "web"})])["findings"]


def test_a_link_that_leads_nowhere_is_never_clean(tmp_path):
    write(tmp_path / "svc.yaml", OTHER)
    (tmp_path / "app.yaml").symlink_to(tmp_path / "submodule/app.yaml")
    result = scan_path(tmp_path)
    assert (list(named(result, "manifest-skipped")), result["selinux"]["verdict"]) == (["app.yaml"], "unknown")


def test_nothing_from_a_secret_is_kept(tmp_path):
    secret = thing("v1", "Secret", "login", stringData={"password": "hunter2 volume_operation_total_errors"})
    assert "hunter2" not in json.dumps(scan_objects(tmp_path, [secret]))
    with pytest.raises(RolloutError) as refusal:
        scan_path(write(tmp_path / "secret.yaml", "kind: Secret\nstringData:\n  a: hunter2: x\n"))
    assert "hunter2" not in str(refusal.value)


def test_the_example_directory_needs_no_kubernetes_library():
    code = (
        "import sys; sys.modules['kubernetes'] = sys.modules['urllib3'] = None\n"
        "from plugins.plugin_utils.cluster_audit import scan\n"
        "result = scan(None, {'manifests': 'examples/manifests', 'kubernetes': '1.37'})\n"
        "print(*(item['id'] for item in result['findings'] if item['severity'] == 'error'))"
    )
    printed = subprocess.run([sys.executable, "-c", code], cwd=CHECKOUT, capture_output=True, text=True, check=True)
    assert printed.stdout.split() == ["git-repo-volume", "selinux-volume-conflict", "volume-metric-renamed"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (f"{OTHER}spec:\n\tports: []\n", "Line 5 is indented with a tab"),
        ("apiVersion:\u00a0v1\nkind: Service\n", "Line 1 has a no-break space"),
        ('// exported\n{\n"apiVersion": "v1"}', "Line 1 has a // comment"),
    ],
)
def test_a_mistake_that_is_hard_to_see_is_named(tmp_path, content, cause):
    with pytest.raises(RolloutError, match=cause):
        scan_path(write(tmp_path / "bad.yaml", content))
