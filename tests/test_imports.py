import subprocess
import sys
from pathlib import Path


def test_the_import_rules_hold():
    linter = Path(sys.executable).with_name("lint-imports")
    root = Path(__file__).parents[1]
    result = subprocess.run([linter, "--no-cache"], cwd=root, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
