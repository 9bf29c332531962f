"""Every example in the manual runs. One that needs a cluster or minutes must at least parse."""

import os
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import click
import pytest

from pipeline.cli import main
from pipeline.settings import Settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def pages_with(*languages):
    found = [page for page in PAGES if any(blocks(page, language) for language in languages)]
    return pytest.mark.parametrize("page", found, ids=lambda page: page.name)


@pages_with("python", "sh")
def test_examples_run(page, tmp_path):
    """Python first, since a page may use it to make the files that its commands read."""
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for language, runner in (("python", [sys.executable]), ("sh", ["bash", "-eo", "pipefail"])):
        if script := "\n".join(blocks(page, language)):
            options = {"cwd": tmp_path, "env": env, "capture_output": True, "text": True}
            result = subprocess.run([*runner, "-c", script], timeout=600, **options)
            assert result.returncode == 0, result.stdout + result.stderr


@pages_with("console")
def test_commands_and_their_options_exist(page):
    text = "\n".join(blocks(page, "console")).replace("\\\n", " ")
    for line in re.findall(r"^\$ (.*)", text, re.MULTILINE):
        for script in re.findall(r"(?<![\w/.-])(?:benchmarks|deploy)/[\w./-]+", line):
            assert (ROOT / script).exists(), line
        for call in re.findall(r"(?<![\w/:.=-])weakstream ([a-z][^|>&;#]*)", line):
            words, command = shlex.split(call), main
            while isinstance(command, click.Group):
                command = command.get_command(None, words.pop(0))
                assert command, line
            known = {name for p in command.params for name in (*p.opts, *p.secondary_opts)}
            used = {word.split("=")[0] for word in words if word.startswith("--")}
            assert used <= known | {"--help"}, line


@pages_with("toml")
def test_settings_examples_are_valid(page):
    for block in blocks(page, "toml"):
        assert Settings.of(**tomllib.loads(block)).name


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
