"""A newcomer can find each page, follow each link, and look up the project's own words."""

import re

import pytest
from support import docs
from support.cli import REPOSITORY

README = REPOSITORY / "README.md"


def links(page):
    targets = re.findall(r"\]\((?!https?:)([^)#\s]*)(?:#([^)]+))?\)", docs.prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in targets]


def anchors(page):
    headings = re.findall(r"^#+ (.+)", docs.prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", docs.PAGES, ids=lambda page: page.name)
def test_each_link_leads_to_a_file_and_a_heading(page):
    assert [
        f"{path.name}#{anchor}"
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ] == []


def test_the_readme_lists_every_page_including_those_for_newcomers():
    listed = {path.name for path, _ in links(README)}
    assert listed >= {page.name for page in REPOSITORY.glob("docs/*.md")}
    assert listed >= {"tutorial.md", "glossary.md", "using.md"}


@pytest.mark.parametrize("word", ["Stack", "Twin", "Generation", "Layer", "Drift", "Obstacle", "Converged"])
def test_the_glossary_explains_the_projects_own_words(word):
    assert f"\n| {word} |" in (REPOSITORY / "docs/glossary.md").read_text()


@pytest.mark.parametrize("page", docs.PAGES, ids=lambda page: page.name)
def test_no_page_uses_a_private_word_for_a_rollback_a_working_stack_or_the_host_lock(page):
    assert re.findall(r"the way back|stack (?:has|that) passed|the turn\b", docs.prose(page).lower()) == []
