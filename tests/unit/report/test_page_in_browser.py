"""The page's script, under its own content security policy, in Chromium."""

import base64
import hashlib
import html
import json
import re
import shutil
import subprocess

import pytest

from ansible_collections.gpufleet.rollout.plugins.plugin_utils.report.page import report_html
from tests.unit.report import samples

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")

READER = """
function filter(wanted) {
  const form = byId("filters");
  form.reset();
  for (const [name, value] of Object.entries(wanted)) form.elements[name].value = value;
  form.dispatchEvent(new Event("input"));
  return { count: byId("shown").textContent, ids: all(".finding:not([hidden])").map((group) => group.dataset.id) };
}
const seen = {
  waived: filter({ mark: "waived" }),
  host: filter({ text: " Train-A100-14 ", severity: "error" }),
  drain: filter({ component: "drain", text: "emptydir" }),
  all: filter({}),
};
byId("find-node").value = "dev-t4";
byId("find-node").dispatchEvent(new Event("input"));
seen.lit = all(".grid .cell:not(.faded)").length;
document.querySelector('.grid [title^="serve-mig-02"]').click();
seen.dialog = byId("node").innerText;
byId("node-close").click();
seen.open = byId("node").open;
dispatchEvent(new Event("beforeprint"));
seen.folded = all(".finding:not([open]), .group:not([open])").length;
document.title = JSON.stringify(seen);
"""


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    directory = tmp_path_factory.mktemp("browser")
    digest = base64.b64encode(hashlib.sha256(READER.encode()).digest()).decode()
    page = report_html(samples.plan()).replace("script-src ", f"script-src 'sha256-{digest}' ", 1)
    (directory / "report.html").write_text(page.replace("</body>", f"<script>{READER}</script></body>"))
    options = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking", "--dump-dom"]
    command = [CHROMIUM, *options, f"--user-data-dir={directory}/profile", (directory / "report.html").as_uri()]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
    return json.loads(html.unescape(re.search("<title>(.*?)</title>", result.stdout)[1]))


def test_findings_are_filtered_by_state_node_severity_and_component(seen):
    total = len(samples.plan()["findings"])
    assert seen["waived"] == {"count": f"1 of {total} findings", "ids": ["cert-manager-end-of-life"]}
    errors = ["driver-end-of-life", "toolkit-cve", "toolkit-too-old-for-gpu-operator"]
    assert seen["host"] == {"count": f"3 of {total} findings", "ids": errors}
    assert seen["drain"]["ids"] == ["drain-empty-dir"]
    assert seen["all"]["count"] == f"{total} findings"


def test_a_search_lights_up_its_nodes(seen):
    assert seen["lit"] == 4


def test_a_cell_opens_its_node_with_steps_diff_and_findings(seen):
    for expected in ("serve-mig-02", "MIG: 7x 1g.10gb", "upgrade driver", "BinaryName", "several PodDisruptionBudgets"):
        assert expected in seen["dialog"]
    assert seen["open"] is False


def test_printing_unfolds_findings_and_nodes(seen):
    assert seen["folded"] == 0
