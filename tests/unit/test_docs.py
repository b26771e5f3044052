import re
from pathlib import Path

import pytest

from tools import variables_page

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_variables_page_is_current():
    assert variables_page.PAGE.read_text() == variables_page.render(), "Run make docs"


def test_every_finding_of_the_audit_and_the_planner_is_listed():
    sources = "".join(
        path.read_text() for folder in ("audit", "plan") for path in ROOT.glob(f"plugins/plugin_utils/{folder}/*.py")
    )
    made = re.findall(r'\b(?:finding|unknown|error|refusal)\(\s*f?"((?:\{component\}|[a-z]+)-[a-z-]+)"', sources)
    page = (ROOT / "docs/findings.md").read_text()
    assert len(made) > 30
    assert [id for id in made if f"`{id.replace('{component}', 'X')}`" not in page] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_variables_exist(page):
    text = page.read_text()
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []
    known = variables_page.render()
    assert {name for name in re.findall(r"\brollout_[a-z_]+", text) if f"`{name}`" not in known} == set()


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
