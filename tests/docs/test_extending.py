"""The development page's two additions, made to a copy of the source as it tells."""

import re
import shutil
import subprocess
import sys

import pytest

from tests.docs.pages import blocks
from tests.support.programs import ROOT

USE_THE_COLUMN = """
from learners import Features
from pipeline.onboarding.draft import Draft
from pipeline.records import formats
from pipeline.settings import Settings
from pipeline.tables import open_table
from tests.estate.support import as_json
import pathlib, tomllib

cells, expected = ["12.5%", " 50 %", "25%"], [[0.125], [0.5], [0.25]]
assert Features.infer({"load": cells}).encode({"load": cells}).X.tolist() == expected

pathlib.Path("t.csv").write_text("load,y\\n" + "".join(f"{cell},ok\\n" for cell in cells))
assert next(iter(open_table("t.csv", "y"))).X.tolist() == expected

events = as_json(*({"id": n, "load": cell} for n, cell in enumerate([*cells * 20, "full"])))
samples, schemas = {"features": events, "labels": []}, {"features": None}
settings = Settings.of(**tomllib.loads(Draft(Settings.of(), samples, schemas).text()))
batch, errors = formats.reader(settings, "features")(events)
assert batch["features"].to_pylist() == expected * 20
assert errors == {60: "field 'load': 'full' is not a percentage"}
"""


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """Runs Python in the copy."""
    copy = tmp_path_factory.mktemp("source")
    for name in ("learners", "pipeline", "schemas", "tests"):
        shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "pyproject.toml", copy)
    for block in blocks("development.md", "py"):
        heading, _, source = block.partition("\n")
        assert len([line for line in source.splitlines() if line]) <= 32
        (copy / heading.removeprefix("# ")).write_text(source)
    for block in blocks("development.md", "diff"):
        name, before, added = re.fullmatch(r"# (.*)\n (.*\n)\+(.*\n)", block).groups()
        text = (copy / name).read_text()
        (copy / name).write_text(text.replace(before, before + added))

    def run(*words):
        done = subprocess.run([sys.executable, *words], cwd=copy, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


def test_the_new_member_keeps_the_contract_and_old_files_still_open(python):
    output = python(
        *("-m", "pytest", "-v", "tests/learners/test_members.py", "tests/formats"),
        *("-k", "means or test_a_model_file_opens"),
    )
    assert "test_it_learns_by_itself[means-4] PASSED" in output
    assert "test_a_model_file_opens[version-1.zip-parsnet] PASSED" in output


def test_the_new_kind_of_column_works_in_the_library_a_file_and_a_mapping(python):
    python("-c", USE_THE_COLUMN)
