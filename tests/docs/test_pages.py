"""The manual's Python, settings and links. Its commands have test files of their own."""

import re
import tomllib

import pytest

from pipeline.settings import Settings
from tests.docs.pages import EXAMPLES, NOT_RUN, PAGES, RUN_ELSEWHERE, blocks
from tests.support.programs import ROOT

OTHER_BLOCKS = [
    ("annotation.md", "xml"),  # for Label Studio
    ("annotation.md", "py"),  # it needs Kafka: tests/web/test_files.py runs it
    *[("development.md", "py"), ("development.md", "diff")] * 2,  # test_extending.py runs them
]


def pages_with(language):
    return pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, language)])


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pages_with("python")
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks(page, "python")), {})


@pages_with("toml")
def test_settings_examples_are_valid(page):
    for block in blocks(page, "toml"):
        assert Settings.of(**tomllib.loads(block)).name


def test_no_example_hides_in_a_block_of_another_language():
    others = [
        (page, language)
        for page, path in PAGES.items()
        for language in re.findall(r"^ *```(.*)", path.read_text(), re.M)[::2]
        if language not in ("console", "python", "toml", "text")
    ]
    assert others == OTHER_BLOCKS


def test_the_lists_of_exceptions_are_true():
    for start in NOT_RUN | RUN_ELSEWHERE:
        assert any(example.command.startswith(start) for example in EXAMPLES), start
    for start, file in RUN_ELSEWHERE.items():
        assert f'documented("{start}")' in (ROOT / file).read_text()


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    path = PAGES[page]
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", path.read_text()):
        target = path.parent / (file or path.name)
        assert target.exists(), file
        assert not anchor or anchor in anchors(target), f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    listed = re.findall(r"\(docs/(\w+\.md)\)", PAGES["README.md"].read_text().split("## Manual")[1])
    assert {"README.md", *listed} == PAGES.keys()
