import re
from pathlib import Path

import pytest

from tools import findings_page, variables_page

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_variables_page_is_current():
    assert variables_page.PAGE.read_text() == variables_page.render(), "Run make docs"


def test_the_findings_page_is_current():
    assert findings_page.PAGE.read_text() == findings_page.render(), "Run make docs"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_variables_exist(page):
    text = page.read_text()
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []
    known = variables_page.render()
    assert {name for name in re.findall(r"\brollout_[a-z_]+", text) if f"`{name}`" not in known} == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_linked_sections_exist(page):
    def anchors(path):
        headings = re.findall(r"^#+ (.+)", path.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    links = re.findall(r"\]\(([\w./-]+\.md)?#([^)]+)\)", page.read_text())
    assert [(file, name) for file, name in links if name not in anchors(page.parent / (file or page.name))] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def test_each_source_file_that_the_architecture_names_exists():
    named = set(re.findall(r"`([\w/]+\.(?:py|yml))`", (ROOT / "docs/architecture.md").read_text()))
    files = [str(path) for top in ("plugins", "playbooks", "roles", "tests") for path in (ROOT / top).rglob("*.*")]
    assert {name for name in named if "NAME" not in name and not any(f.endswith(f"/{name}") for f in files)} == set()
