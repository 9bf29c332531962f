"""The README's commands, on a machine that has other versions than ours or lacks a program."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.broker import LOCAL_KAFKA
from tests.support.programs import ROOT

PYTHON = Path(sys.executable).resolve()
# A Python that takes itself for an older one, and is then given `-c PROGRAM`.
OLD_PYTHON = f'exec {PYTHON} -c "import sys; sys.version_info = (3, 13, 0); $2"'


class Machine:
    """Has a shell's basic tools, and whatever programs a test adds."""

    def __init__(self, folder):
        self.home, self.bin, self.clone = folder, folder / "bin", folder / "clone"
        for made in (self.bin, self.clone / "learners"):
            made.mkdir(parents=True)
        for tool in ("bash", "find", "grep", "sort"):
            self.link(tool)

    def link(self, program):
        (self.bin / program).symlink_to(shutil.which(program))

    def add(self, program, script):
        (self.bin / program).write_text(f"#!/bin/sh\n{script}\n")
        (self.bin / program).chmod(0o755)

    def run(self, *command, **variables):
        """Returns the exit status and the output."""
        env = {"HOME": str(self.home), "PATH": str(self.bin)} | variables
        done = subprocess.run(command, cwd=self.clone, env=env, capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    def make(self, *words):
        return self.run("make", "--file", ROOT / "Makefile", *words)


@pytest.fixture
def machine(needs, tmp_path):
    needs("make")
    machine = Machine(tmp_path)
    machine.link("make")
    (machine.clone / "pyproject.toml").touch()
    return machine


def test_make_passes_over_a_python_that_is_too_old(machine):
    machine.add("python3", OLD_PYTHON)
    status, output = machine.make("demo")
    assert status and "needs Python 3.14 or later" in output
    machine.add("python3.15", f'exec {PYTHON} "$@"')
    assert f'"{PYTHON}" -m venv' in machine.make("--dry-run", "demo")[1]


def test_make_finds_a_python_that_pyenv_hides_inside_the_clone(machine):
    shutil.copy(ROOT / ".python-version", machine.clone)
    machine.add("python3", f'test ! -e .python-version && exec {PYTHON} "$@"')
    assert f'"{PYTHON}" -m venv' in machine.make("--dry-run", "demo")[1]


def test_an_environment_is_rebuilt_only_if_another_python_made_it(machine):
    machine.add("python3", f'exec {PYTHON} "$@"')
    (venv := machine.clone / ".venv").mkdir()
    (venv / "pyvenv.cfg").write_text("version = 3.11.2\nexecutable = /usr/bin/python3.11\n")
    (installed := venv / ".product").touch()
    assert "pip install" in machine.make("--dry-run", "demo")[1]
    assert machine.make(".venv/pyvenv.cfg")[0] == 0
    assert not installed.exists() and (venv / "bin" / "python").resolve() == PYTHON

    installed.touch()
    status, steps = machine.make("--dry-run", "demo")
    assert status == 0 and "-m venv" not in steps and "pip install" not in steps


@pytest.mark.parametrize(
    ("java", "maven", "complaint"),
    [
        (None, None, "Java 25 or later on the PATH, and found none"),
        ("17.0.15", "3.10.0", "Java 25 or later on the PATH, and found 17.0.15"),
        ("25", None, "Maven 3.10 or later on the PATH, and found none"),
        ("26.0.1", "3.9.16", "Maven 3.10 or later on the PATH, and found 3.9.16"),
    ],
)
def test_local_kafka_names_what_is_missing_or_too_old(machine, java, maven, complaint):
    if java:
        machine.add("java", f"echo openjdk {java} 2025-09-16")
    if maven:
        machine.add("mvn", rf"printf '\033[1mApache Maven {maven}\033[m\n'")
    assert machine.run(LOCAL_KAFKA, "--fetch") == (2, f"local-kafka: needs {complaint}\n")


@pytest.mark.parametrize(("ci", "outcome"), [("", "skipped"), ("true", "failed")])
def test_examples_that_lack_a_program_skip_and_say_why_but_fail_in_ci(machine, ci, outcome):
    machine.add("java", "echo openjdk 17.0.15")
    chosen = ROOT / "tests" / "docs", "-k", "web_speed or with_no_cluster"
    pytest_ = sys.executable, "-m", "pytest", "-p", "no:cacheprovider", *chosen
    status, output = machine.run(*pytest_, CI=ci)
    assert re.search(rf"= 2 {outcome}, \d+ deselected in", output), output
    assert "needs chromium" in output and "needs Java 25" in output
    assert bool(status) == bool(ci)
