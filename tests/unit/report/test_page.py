import base64
import hashlib
import json
from html.parser import HTMLParser

import pytest

from ansible_collections.gpufleet.rollout.plugins.plugin_utils.report.page import report_html
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.report.words import printable
from tests.unit.report import samples


class Page(HTMLParser):
    def __init__(self, report):
        super().__init__()
        self.elements, self.texts = [], []
        self.feed(report_html(report))

    def handle_starttag(self, tag, attributes):
        self.elements.append({"tag": tag, "text": "", **dict(attributes)})

    def handle_data(self, data):
        if self.elements:
            self.elements[-1]["text"] = self.elements[-1]["text"] or data
            if self.cdata_elem is None:
                self.texts.append(data)

    def find(self, tag=None, css=None):
        return [
            element
            for element in self.elements
            if tag in (None, element["tag"]) and (css is None or css in element.get("class", "").split())
        ]

    @property
    def text(self):
        return " ".join(" ".join(self.texts).split())

    @property
    def data(self):
        return json.loads(self.find("script")[0]["text"])


@pytest.mark.parametrize("sample", samples.EVERY_KIND)
def test_every_page_opens_with_its_verdict_and_stands_alone(sample):
    page = Page(sample())
    assert page.find("h1")[0]["text"] == sample()["verdict"]["headline"]
    assert not [element for element in page.elements if element.keys() & {"src", "style"} or element["tag"] == "link"]
    ids = [element["id"] for element in page.elements if "id" in element]
    assert len(ids) == len(set(ids))
    assert {link["href"][1:] for link in page.find("a") if link["href"].startswith("#")} <= set(ids)


def test_the_policy_allows_our_style_and_script_and_nothing_else():
    page = Page(samples.plan())
    [policy] = [meta["content"] for meta in page.find("meta") if meta.get("http-equiv") == "Content-Security-Policy"]
    style, script = (
        base64.b64encode(hashlib.sha256(page.find(tag)[-1]["text"].encode()).digest()).decode()
        for tag in ("style", "script")
    )
    assert policy.startswith(f"default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}';")


@pytest.mark.parametrize(
    ("sample", "sections"),
    [
        (samples.plan, "decision fleet waves workloads dates cluster later forecast selinux findings nodes"),
        (samples.audit, "fleet dates selinux findings nodes gpus"),
        (samples.upgrade, "attention fleet phases workloads dates cluster findings nodes gpus"),
        (samples.cluster_audit, "selinux findings"),
        (samples.early_failure, ""),
    ],
)
def test_a_page_has_the_sections_that_its_run_can_fill(sample, sections):
    assert [section["id"] for section in Page(sample()).find("section")] == sections.split()


def test_each_cell_leads_to_its_own_node_and_findings():
    report = samples.plan()
    page = Page(report)
    nodes = page.data["nodes"]
    cells = {nodes[int(cell["data-node"])][0]: cell["class"] for cell in page.find("a", "cell")}
    assert cells == {host: f"cell {node['status']}" for host, node in report["nodes"].items()}
    messages = [
        page.elements[at + 1]["text"] for at, each in enumerate(page.elements) if each.get("class") == "variant"
    ]
    for host, _, _, findings in nodes:
        expected = [item["message"] for item in report["findings"] if item["subject"] == host]
        assert sorted(messages[number] for number in findings) == sorted(expected)


def test_findings_are_marked_and_all_counted():
    page = Page(samples.plan())
    marks = {(group["data-id"], group["data-mark"]) for group in page.find("details", "finding")}
    assert {("toolkit-cve", "fixed"), ("cert-manager-end-of-life", "waived"), ("node-unknown", "open")} <= marks
    assert sum(int(variant["data-count"]) for variant in page.find(css="variant")) == len(samples.plan()["findings"])
    first = Page(samples.blocked()).find("details", "finding")[0]
    assert (first["data-mark"], "open" in first) == ("blocking", True)


def test_what_went_wrong_comes_before_the_fleet():
    text = Page(samples.upgrade()).text
    assert text.index("gpu-0003 rolled back Verify: nvidia-smi sees 1 of 2 GPUs.") < text.index("Fleet by version")


def test_a_stopped_run_takes_no_credit_for_what_its_plan_would_have_fixed():
    text = Page(samples.upgrade()).text
    assert ("open errors" in text, "fixed by the plan" in text) == (True, False)


def test_drift_counts_as_fixed_where_like_nodes_catch_up():
    drift = [item for item in samples.plan()["findings"] if item["id"] == "driver-drift"]
    assert [item.get("fixed_by_plan") for item in drift if item["subject"] == "train-a100-15"] == [True]


def test_the_timeline_puts_past_dates_left_of_today():
    page, report = Page(samples.audit()), samples.audit()
    today = float(page.find("line", "today")[0]["x1"].rstrip("%"))
    places = [float(dot["cx"].rstrip("%")) for dot in page.find("circle")]
    assert [place < today for place in places] == [due["date"] < report["as_of"] for due in report["deadlines"]]
    assert 0 <= places[0] < today < places[-1] <= 100
    assert "2026-06-30 6 months ago Driver R535" in page.text


@pytest.mark.parametrize("text", samples.HOSTILE)
def test_hostile_text_adds_no_element_attribute_or_link(text):
    page, plain = Page(samples.hostile(text)), Page(samples.hostile("plain"))

    def outline(page):
        # A diff has an element for each of its lines.
        return [(each["tag"], each.keys(), each.get("href")) for each in page.elements if each["tag"] != "span"]

    assert outline(page) == outline(plain)
    assert " ".join(printable(text).split()) in page.text
    assert printable(text) in [node[0] for node in page.data["nodes"]]
    assert all(link["href"].startswith(("#", "https://")) for link in page.find("a"))


def test_a_further_node_costs_few_elements():
    small, large = Page(samples.report_of(samples.outdated(100))), Page(samples.report_of(samples.outdated(200)))
    assert len(large.elements) - len(small.elements) < 100 * 3
