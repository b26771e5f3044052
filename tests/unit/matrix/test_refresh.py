"""What a refresh takes from feeds, and what it leaves."""

import itertools
import json

import pytest
import yaml

from ansible_collections.gpufleet.rollout.plugins.module_utils.errors import RolloutError
from ansible_collections.gpufleet.rollout.plugins.plugin_utils import matrix
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.refresh.locations import read_locations
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.refresh.overlay_file import refresh_file
from tests.unit.matrix import feeds
from tests.unit.matrix.feeds import V1, V2, advisories, chart, osv, product, release, repository
from tests.unit.matrix.helpers import MATRIX, TODAY, check, errors, found, severities, step_names


@pytest.fixture
def file(tmp_path):
    return tmp_path / "overlay.yml"


def refresh(file, locations, site=None):
    # No locations would mean the public feeds.
    assert locations
    return refresh_file(file, site or {}, locations, dry_run=False).refresh


def overlay_in(file):
    return yaml.safe_load(file.read_text())["rollout_matrix_overlay"]


@pytest.fixture
def overlay(server, file):
    refresh(file, server.locations())
    return overlay_in(file)


def test_the_diff_says_what_was_added_and_what_was_held_back(server, file):
    lines = refresh(file, server.locations()).lines()
    bundles = "driver 595.900.01, toolkit 1.20.90, device_plugin 0.20.90, dcgm 4.7.0-1, dcgm_exporter 4.7.0-4.9.0"
    assert {
        f"+ GPU Operator 26.7.90, released 2026-12-15: {bundles}, mig_manager 0.15.90",
        "+ driver R900, released 2026-12-03",
        "+ driver R900: end of life 2030-02-03",
        "~ containerd 2.3: end of life 2028-04-30 -> 2028-01-15",
        "+ containerd CVE-2090-1: affects >=2.0.0, <2.0.90 or >=2.3.0, <2.3.90",
        "+ Calico 3.32: has ended",
        "! driver R580: a feed gives 2028-08-04 as its end of life. The earlier date, 2028-06-30, stays.",
        "! Kubernetes 1.90 counts as unknown until its support ranges are added to the matrix.",
    } <= set(lines)
    # Too old, a release candidate, for Windows, ended already, the same month, and deliberately without a date.
    for left_out in ("R418", "23.9", "1.16", "CVE-2090-2", "rc.1", "2031", "2030-01-01", "2027-03-24", "2027-08-03"):
        assert left_out not in "\n".join(lines) + file.read_text()


def test_a_new_entry_has_the_date_of_its_feed(overlay):
    upstream = overlay["upstream"]
    assert upstream["kubernetes"]["lines"]["1.90"]["checked"] == "2026-12-10"
    assert upstream["gpu_operator"]["lines"]["90.3"]["checked"] == "2026-12-15"


def test_saved_files_give_the_same_overlay(server, overlay, tmp_path):
    refresh(tmp_path / "saved.yml", feeds.save(server.files, tmp_path / "feeds"))
    assert overlay_in(tmp_path / "saved.yml") == overlay


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them_do_too(server, overlay, tmp_path, encoding):
    def resaved(path, content):
        return content if path.endswith(".tgz") else content.decode().replace("\n", "\r\n").encode(encoding)

    files = {path: resaved(path, content) for path, content in server.files.items()}
    refresh(tmp_path / "saved.yml", feeds.save(files, tmp_path / "feeds"))
    assert overlay_in(tmp_path / "saved.yml") == overlay


def test_a_second_refresh_changes_nothing_and_fetches_no_chart(server, overlay, file):
    before = file.read_bytes()
    server.requests.clear()
    assert refresh(file, server.locations(), site=overlay).changes == []
    assert file.read_bytes() == before
    assert not [path for path, _ in server.requests if path.endswith(".tgz")]


def test_a_feed_that_forgets_or_is_left_out_takes_nothing_away(server, overlay, file):
    server.files["containerd.json"] = product("containerd", release("2.3", "2.3.1", "2029-01-01"))
    server.files |= advisories(osv("GO-2090-0001", ["CVE-2090-1"], {V2: ["2.3.5", "2.3.8"]}))
    refresh(file, server.locations("containerd", "containerd_advisories"))
    assert overlay_in(file) == overlay


def test_a_new_patch_release_is_what_its_minor_version_means_and_says_whose_ranges_it_has(overlay):
    refreshed = matrix.load_matrix(overlay)
    assert str(refreshed.operator_release("26.7")) == "26.7.90"
    assert refreshed.operator_components("26.7")["toolkit"] == "1.20.90"
    assert severities({"gpu_operator": "26.7.90"}, overlay=overlay) == {"gpu-operator-ranges-inherited": "info"}


def test_a_new_minor_version_has_dates_and_releases_but_no_range(overlay):
    refreshed, stack = matrix.load_matrix(overlay), {"gpu_operator": "90.3.0", "kubernetes": "1.90"}
    assert [item["id"] for item in check(stack, overlay=overlay) if item["unknown"]] == [
        "gpu-operator-unknown",
        "kubernetes-unknown",
    ]
    assert [item["date"] for item in matrix.deadlines(refreshed, stack, TODAY)] == ["2028-02-28"]
    assert errors({"driver": "900.10.01"}, as_of="2030-02-04", overlay=overlay) == {"driver-end-of-life"}
    assert "gpu_operator 90.3.0" in step_names({"gpu_operator": "26.7.3"}, {"gpu_operator": "91.3.0"}, overlay=overlay)
    assert "supports" not in json.dumps(overlay)


def test_a_new_minor_version_can_be_asked_for_but_auto_never_takes_it(overlay):
    refreshed, late = matrix.load_matrix(overlay), matrix.read_date("2029-12-01", "as_of")
    assert str(matrix.choose_target(refreshed, "driver", "900", {}, TODAY).version) == "900"
    assert matrix.module_flavor(refreshed, ["T4"], "900") == "open"
    with pytest.raises(RolloutError, match="no supported LTS branch"):
        matrix.choose_target(refreshed, "driver", "auto", {"driver": "580.178.04"}, late)
    others = matrix.other_targets(refreshed, "containerd", {"containerd": "1.7.24"}, TODAY)
    assert "2.90" not in [str(choice.version) for choice in others]


VERSIONS = {
    "gpu_operator": ["23.9.2", "26.3", "26.7", "26.7.0", "26.7.50", "26.7.90", "26.7.91", "50.1.0", "90.3.0", "91.3"],
    "containerd": ["1.7.36", "2.0.14", "2.3", "2.3.7", "2.3.90", "2.50.0", "2.90.1"],
    "kubernetes": ["1.28", "1.32", "1.37", "1.50", "1.90"],
    "driver": ["418.1", "580.65.06", "595.91.07", "610.57.04", "900.10.01"],
    "cert_manager": ["1.18", "1.90"],
    "cilium": ["1.16", "1.20"],
}


@pytest.mark.parametrize("as_of", ["2026-12-25", "2028-07-15"])
def test_no_finding_goes_away_and_nothing_new_passes(overlay, as_of):
    refreshed, day = matrix.load_matrix(overlay), matrix.read_date(as_of, "as_of")
    for one, other in itertools.combinations(VERSIONS, 2):
        for versions in itertools.product(VERSIONS[one], VERSIONS[other]):
            stack = dict(zip((one, other), versions, strict=True))
            before, after = (matrix.compat_check(data, stack, day) for data in (MATRIX, refreshed))
            assert {(i["id"], i["severity"]) for i in before} <= {(i["id"], i["severity"]) for i in after}, stack
            assert matrix.is_compatible(before) or not matrix.is_compatible(after), stack


def test_an_edited_section_cannot_loosen_either():
    lines = {"535": {"end_of_life": "2030-01-01"}, "590": {"kind": "lts"}, "900": {"reviewed": True}}
    overlay = {"upstream": {"driver": {"lines": lines}}}
    assert errors({"driver": "535"}, overlay=overlay) == {"driver-end-of-life"}
    assert found("driver-unknown", {"driver": "900"}, overlay=overlay)
    assert {line.version.text: line.kind for line in matrix.load_matrix(overlay).lines("driver")}["590"] == "feature"
    with pytest.raises(RolloutError, match=r"overlay\.upstream\.cilium\.lines\.1\.20: unknown key 'supports'"):
        matrix.load_matrix({"upstream": {"cilium": {"lines": {"1.20": {"supports": {"kubernetes": ">=1"}}}}}})


def test_the_sites_own_entries_are_kept_and_win(server, overlay, file):
    site = {
        "components": {
            "gpu_operator": {"lines": {"90.3": {"supports": {"kubernetes": "<=1.36"}}}},
            "containerd": {"lines": {"2.3": {"end_of_life": "2031-01-01"}}, "advisories": {"CVE-2090-1": None}},
        }
    }
    refresh(file, server.locations(), site)
    refresh(file, server.locations())
    for both in (overlay_in(file), {**site, **overlay}):
        stack = {"gpu_operator": "90.3.0", "kubernetes": "1.37"}
        assert errors(stack, overlay=both) == {"gpu-operator-too-old-for-kubernetes"}
        assert matrix.load_matrix(both).operator_components("90.3")["toolkit"] == "1.20.90"
        assert set(severities({"containerd": "2.3.89"}, as_of="2029-01-01", overlay=both)) == {"matrix-outdated"}


def test_the_whole_file_counts_as_an_overlay(overlay, file):
    assert matrix.load_matrix(yaml.safe_load(file.read_text())) is matrix.load_matrix(overlay)


def test_a_chart_replaces_reported_defaults_and_is_not_required(server, file):
    reported = {"from_chart": False, "bundles": {"toolkit": "1.20.1"}}
    site = {"components": {"gpu_operator": {"lines": {"26.7": {"releases": {"26.7.50": reported}}}}}}
    server.files |= repository({"26.7.50": chart()})
    changes = refresh_file(file, site, server.locations("gpu_operator"), dry_run=True).refresh.changes
    assert "toolkit 1.20.1 -> 1.20.90" in changes[0]
    del server.files["stable/gpu-operator-v26.7.50.tgz"]
    assert "keeps its listed defaults" in refresh(file, server.locations("gpu_operator"), site).to_review[0]


@pytest.mark.parametrize("directory", ["charts/", "{server}/stable/charts/"])
def test_a_chart_on_the_same_server_is_read_from_where_the_index_says(server, file, directory):
    server.files |= repository({"26.7.90": chart()}, directory.format(server=server.url()))
    server.files["stable/charts/gpu-operator-v26.7.90.tgz"] = server.files.pop("stable/gpu-operator-v26.7.90.tgz")
    assert len(refresh(file, server.locations("gpu_operator")).changes) == 1


def test_advisories_grow_under_the_name_that_they_have(server, file):
    server.files |= advisories(
        osv("GO-2090-0001", ["CVE-2090-1", "GHSA-hc94-p972-ch66"], {V1: ["1.7.0", "1.7.90"]}),
        osv("GO-2090-0002", ["CVE-2090-2"], {V2: ["2.3.0"]}),
        osv("GO-2090-0003", ["CVE-2090-3"], {V2: ["2.3.0", "2.3.90"]}, withdrawn="2026-12-12T00:00:00Z"),
        osv("GO-2090-0004", ["CVE-2090-4"], {V2: ["2.3.0-beta.0", "2.3.0", "2.4.0", "2.4.90"]}),
    )
    result = refresh(file, server.locations("containerd_advisories"))
    assert result.changes == [
        "~ containerd GHSA-hc94-p972-ch66: also affects >=1.7.0, <1.7.90",
        "+ containerd CVE-2090-4: affects >=2.4.0, <2.4.90",
    ]
    assert ["CVE-2090-2 names no release with a fix" in note for note in result.to_review] == [True]
    for version in ("1.7.36", "2.3.6"):
        assert "GHSA-hc94" in found("containerd-cve", {"containerd": version}, overlay=overlay_in(file))["message"]


GOOD = feeds.everything()
INDEX, CHART = "stable/index.yaml", "stable/gpu-operator-v26.7.90.tgz"
TEMPLATE = "{{ 6 * 7 }}"


def edited(path, old, new):
    assert old.encode() in GOOD[path]
    return {path: GOOD[path].replace(old.encode(), new.encode())}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"cilium.json": None}, r"Feed cilium: Cannot fetch .*/cilium\.json: HTTP Error 404"),
        ({"cilium.json": b"\n"}, "is empty"),
        ({"cilium.json": GOOD["cilium.json"][:-30]}, "is cut short or is not JSON"),
        ({"cilium.json": b"<html>Sign in</html>"}, "is not JSON"),
        ({"cilium.json": b"[" * 100_000}, "nested too deeply"),
        ({"cilium.json": b" " * (9 << 20)}, "larger than 8388608 bytes"),
        ({"cilium.json": b'[{"cycle": "1.20", "eol": false}]'}, "is not a product from endoflife.date's /api/v1/"),
        ({"cilium.json": GOOD["calico.json"]}, "is about 'calico', not cilium"),
        ({"cilium.json": product("cilium")}, "lists no version of Cilium"),
        (edited("cilium.json", "eolFrom", "eol"), r"result.releases\[0\].eolFrom is missing"),
        (edited("cilium.json", '"name": "1.20"', '"name": 1.20'), r"releases\[0\].name is missing or invalid"),
        (edited("cilium.json", '"name": "1.20"', '"name": "1.20 LTS"'), "where a name such as 1.36"),
        (edited("cilium.json", "2027-07-01", "01/07/2027"), "'01/07/2027' is not a date"),
        (edited("cilium.json", "1.20.90", TEMPLATE), "where a version belongs"),
        ({"releases.json": b"{}"}, "lists no version of driver"),
        (edited("releases.json", "driver_info", "drivers"), "driver_info is missing"),
        (edited("releases.json", '"900"', '"900.1"'), "where a branch such as 580 belongs"),
        ({INDEX: GOOD[INDEX][: GOOD[INDEX].rindex(b"  - apiVersion")]}, "cut short .* generated is missing"),
        ({INDEX: b"a: [" * 5_000}, "nested too deeply"),
        ({INDEX: b"? [a]\n: b\n"}, "is not YAML"),
        (edited(INDEX, "gpu-operator:", "network-operator:"), "lists no version of GPU Operator"),
        (edited(INDEX, "digest:", "sum:"), "digest is missing"),
        ({CHART: None}, r"must be beside the index. Cannot fetch .*gpu-operator-v26\.7\.90\.tgz"),
        ({CHART: GOOD[CHART][:-9]}, "its SHA-256 is not the digest in the index"),
        (repository({"26.7.90": b"text"}), "is not a chart archive"),
        (repository({"26.7.90": chart(name="other/values.yaml")}), "has no gpu-operator/values.yaml"),
        (repository({"26.7.90": chart(TEMPLATE)}), "as toolkit.version, which is not a version"),
        ({"vuln/ID/GO-2090-0002.json": None}, "GO-2090-0002.json: HTTP Error 404"),
        (advisories(), "does not list containerd's advisories"),
        (edited("vuln/index/modules.json", "GO-2090-0002", "../other"), "does not list containerd's advisories"),
        (edited("vuln/ID/GO-2090-0001.json", "fixed", "patched"), "neither `introduced` nor `fixed`"),
        ({"cilium.json": None, "calico.json": b""}, "(?s)Feed cilium.*Feed calico"),
    ],
)
def test_a_bad_feed_is_named_and_changes_nothing(server, file, files, message):
    file.write_text(before := "rollout_matrix_overlay: {upstream: {}}\n")
    server.files |= files
    with pytest.raises(RolloutError, match=message) as caught:
        refresh(file, server.locations())
    assert "Nothing was changed" in caught.value.fix
    assert (file.read_text(), list(file.parent.iterdir())) == (before, [file])


@pytest.mark.parametrize("name", feeds.LOCATIONS)
def test_a_download_that_breaks_off_is_refused(server, file, name):
    server.hangs_up = True
    with pytest.raises(RolloutError, match="cut short"):
        refresh(file, server.locations(name))
    assert not file.exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ansible_user: ops\nrollout_matrix_overlay: {upstream: {}}\n", "would be overwritten"),
        ("rollout_matrix_overlay: {rules: {}}\n", "would be overwritten"),
        ("rollout_matrix_overlay: !vault x\n", "is not plain YAML"),
        ("rollout_matrix_overlay: {upstream: {drivr: {}}}\n", "overlay.yml: overlay.upstream: .* Did you mean driver"),
    ],
)
def test_a_file_that_is_not_ours_is_left_alone(server, file, text, message):
    file.write_text(text)
    with pytest.raises(RolloutError, match=message):
        refresh(file, server.locations())
    assert file.read_text() == text


@pytest.mark.parametrize("password", ["s3cret", "s3cret/#? @:x", "s3cret%2Fx"])
def test_credentials_reach_every_file_and_no_output(server, file, password):
    server.login = "ops:" + password.replace("%2F", "/")
    locations = server.locations(userinfo=f"ops:{password}@", query="?token=t0ken")
    output = "".join(refresh(file, locations).lines()) + file.read_text()
    assert all(path.endswith("?token=t0ken") for path, _ in server.requests)
    file.unlink()
    for server.files in ({}, dict.fromkeys(GOOD, b"?"), {**GOOD, CHART: None}):
        with pytest.raises(RolloutError) as caught:
            refresh(file, locations)
        output += str(caught.value)
    assert ("s3cret" in output, "t0ken" in output, "***@127.0.0.1" in output) == (False, False, True)


@pytest.mark.parametrize(
    "form", ["ops:s3cret@{}/x", "htp://ops:s3cret@{}/x", "http://{}/x y?k=s3cret", "{}/x?k=s3cret"]
)
def test_a_mistyped_url_keeps_its_secret(server, file, form):
    with pytest.raises(RolloutError, match="Feed cilium") as caught:
        refresh(file, {"cilium": form.format(f"127.0.0.1:{server.server_port}")})
    assert "s3cret" not in str(caught.value)


def test_credentials_do_not_follow_a_redirect_or_a_link_to_another_server(server, file):
    with feeds.serving() as other:
        server.files |= repository({"26.7.90": chart()}, f"{other.url()}/stable/")
        server.files["cilium.json"] = f"{other.url()}/cilium.json"
        refresh(file, server.locations("cilium", "gpu_operator", userinfo="ops:s3cret@"))
    assert [(path, "Authorization" in headers) for path, headers in other.requests] == [("/cilium.json", False)]


@pytest.mark.parametrize("password", ["s3cret", "s3cret/x@y"])
def test_the_environments_proxy_is_used_and_keeps_its_password(server, file, monkeypatch, password):
    with feeds.serving() as proxy:
        proxy.login = f"ops:{password}"
        monkeypatch.setenv("http_proxy", proxy.url(f"ops:{password}@"))
        assert refresh(file, server.locations("cilium")).changes
        assert (len(proxy.requests), server.requests) == (1, [])
        proxy.login = "ops:other"
        with pytest.raises(RolloutError, match="407") as caught:
            refresh(file, server.locations("cilium"))
        assert "s3cret" not in str(caught.value)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        refresh(file, server.locations("cilium"))
        assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"cilum": "x"}, "cilum is not a feed. Did you mean cilium"),
        ({"https://ops:s3cret@mirror": None}, "one of the keys is not a feed"),
        ({"cilium": ["https://ops:s3cret@mirror"]}, "cilium names no location"),
        ({"cilium": None}, "cilium names no location"),
        ({"cert-manager": "a", "cert_manager": "b"}, "given twice"),
    ],
)
def test_bad_locations_are_refused_without_being_shown(given, message):
    with pytest.raises(RolloutError, match=message) as caught:
        read_locations(given)
    assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize("moment", ["2026-12-10T00:11:12Z", "2026-12-09T17:11:12-07:00", "2026-12-11T01:00:00+05:30"])
def test_a_feeds_date_is_the_day_in_utc(server, file, moment):
    server.files["cilium.json"] = server.files["cilium.json"].replace(b"2026-12-10T00:11:12+00:00", moment.encode())
    assert str(refresh(file, server.locations("cilium")).dates["cilium"]) == "2026-12-10"
