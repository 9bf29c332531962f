"""Running other programs from a test."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent


def environment():
    """Ours, as if the virtual environment were active and the project's root the current folder."""
    return os.environ | {"PYTHONPATH": str(ROOT), "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}


def run(*command, **options):
    """Runs a program that must succeed."""
    done = subprocess.run(command, capture_output=True, text=True, **{"timeout": 900} | options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done
