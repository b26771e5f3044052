import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from ansible_collections.gpufleet.rollout.plugins.plugin_utils.report.markdown import code, report_md, text
from ansible_collections.gpufleet.rollout.plugins.plugin_utils.report.words import printable
from tests.unit.report import samples
from tools.example_fleet import example_fleet

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def inline_tokens(source):
    return [child for token in PARSER.parse(source) for child in token.children or ()]


def structure(source):
    markup = [child.type for child in inline_tokens(source) if child.type not in ("text", "code_inline")]
    return [token.type for token in PARSER.parse(source)], markup


def test_a_plan_reads_as_a_change_request():
    page = report_md(samples.plan())
    assert page.startswith("# GPU fleet upgrade plan\n\n**Verdict:** Ready: 43 of 60 nodes")
    for expected in (
        "-e rollout_plan=plan.json",
        "3. **upgrade driver 535.183.01 \u2192 580.178.04**: Driver R535 is not supported",
        "```diff\n--- /etc/containerd/config.toml",
        "| `serve-l40s-05` | Pod serving/ranker-0 is covered by PodDisruptionBudget",
        "| Kubernetes 1.34.3 \u2192 1.35 | cluster | **your own tool** |",
        "Verdict: **conflict**.",
        "Waived until 2027-01-31: The ingress team replaces it in January.",
        "| 2026-06-30 (passed) | Driver R535",
    ):
        assert expected in page


def test_a_blocked_plan_does_not_say_how_to_carry_it_out():
    page = report_md(samples.blocked())
    assert "### Blocking" in page
    assert "rollout_plan" not in page


def test_an_upgrade_gives_times_and_the_reason_for_a_failure():
    page = report_md(samples.upgrade())
    assert "| 3m40s | 0s | 20s | 1m00s | 2m00s | 12s | 8s |" in page
    assert "| `gpu-0003` | rolled back | Verify: nvidia-smi sees 1 of 2 GPUs. |" in page


def test_an_early_failure_has_its_error_and_no_empty_section():
    page = report_md(samples.early_failure())
    assert "**Verdict (failed):** No host matches 'gpu_nodes'." in page
    assert "##" not in page


def test_a_large_fleet_fits_in_a_pull_request():
    assert len(report_md(samples.report_of(example_fleet(600)))) < 65_536


@pytest.mark.parametrize("hostile", samples.HOSTILE)
def test_hostile_text_changes_no_structure(hostile):
    page = report_md(samples.hostile(hostile))
    assert structure(page) == structure(report_md(samples.hostile("plain")))
    outside_code = " ".join(token.content for token in inline_tokens(page) if token.type == "text")
    assert not [active for active in ("://", "www.", "@", "#12") if active in outside_code]


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.text("ab1 \n\\`*_[]()<>|&;~!#@:/", min_size=1, max_size=12))
@example("a\\|b")
def test_any_text_comes_back_from_a_table_cell_and_from_a_paragraph(value):
    for quoted in (text(value), code(value)):
        for source in (f"| x {quoted} x |\n| --- |", f"x {quoted} x"):
            tokens = inline_tokens(source)
            assert {token.type for token in tokens} <= {"text", "code_inline"}
            assert "".join("".join(token.content for token in tokens).split()) == "".join(
                f"x{printable(value)}x".split()
            )
