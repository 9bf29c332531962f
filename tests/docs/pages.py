"""The manual's pages, and the examples on them."""

import re
from typing import NamedTuple

from tests.support.programs import ROOT

PAGES = {path.name: path for path in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))}

# Each is the start of a command. Any other example has to be run.
NOT_RUN = {
    "make test": "it is what runs these tests",
    "PATH=$(.ci/tools)": "`.ci/run` does the same",
    "docker ": "CI has no Docker engine; tests/deploy lints the files",
    "export WEAKSTREAM_WEB__TOKEN": "it is only for `docker compose`",
    "kubectl ": "CI has no cluster; tests/deploy validates the manifests",
    "python -m venv peers": "it installs the peers",
    "python -m benchmarks.worker peers": "it needs those peers",
}
RUN_ELSEWHERE = {
    "pip install .": "tests/test_packaging.py",
    "pip wheel": "tests/test_packaging.py",
    "make soak": "tests/faults/test_faults.py",
}


class Example(NamedTuple):
    """One command of a `console` block."""

    page: str
    heading: str
    command: str
    shown: list[str]
    """The lines of output that the page shows."""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page].read_text(), re.M | re.S)


def _examples(page):
    text, heading = PAGES[page].read_text(), None
    parts = re.findall(r"^#+ ([^\n]*)|^```(\w*)\n(.*?)^```", text, re.M | re.S)
    for title, language, block in parts:
        heading = title or heading
        if language == "console":
            before, *entries = re.split(r"^\$ ", re.sub(r"\\\n *", "", block), flags=re.M)
            assert not before, f"a console block of {page} must start with a prompt"
            for command, *shown in map(str.splitlines, entries):
                yield Example(page, heading, command.split("  #")[0].strip(), shown)


EXAMPLES = [example for page in PAGES for example in _examples(page)]
TO_RUN = [e for e in EXAMPLES if not e.command.startswith((*NOT_RUN, *RUN_ELSEWHERE))]
BENCHMARKS = [e for e in TO_RUN if e.command.startswith("python -m benchmarks.")]


def documented(start):
    """The manual's one command that starts so."""
    [command] = {example.command for example in EXAMPLES if example.command.startswith(start)}
    return command
