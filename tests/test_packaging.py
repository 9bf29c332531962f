"""The project as users install it: outside the checkout, with only what it declares."""

import json
import os
import shlex
import shutil
import sys
import sysconfig
import venv
from importlib.metadata import Distribution, distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.docs.pages import documented
from tests.support.programs import ROOT, run

PACKAGES = ("learners", "pipeline", "schemas")
HEAVY = {"aiohttp", "confluent_kafka", "faust", "numba", "numpy", "pyarrow", "pydantic", "torch"}
IMPORT_ALL = """
import importlib, pkgutil
for package in ("learners", "pipeline", "schemas"):
    for module in pkgutil.walk_packages(importlib.import_module(package).__path__, package + "."):
        try:
            importlib.import_module(module.name)
        except ImportError as error:
            print(error.name or error)
"""


def needed(requirements, extras, found):
    """Gathers the installed distributions that these requirements lead to, within their bounds."""
    for wanted in map(Requirement, requirements or ()):
        if wanted.marker and not any(wanted.marker.evaluate({"extra": e}) for e in {"", *extras}):
            continue
        if (key := (wanted.name, *sorted(wanted.extras))) not in found:
            found[key] = distribution(wanted.name)
            needed(found[key].requires, wanted.extras, found)
        assert wanted.specifier.contains(found[key].version, prereleases=True), wanted
    return found.values()


class Install:
    """A new environment. Its dependencies are links to ours, which saves minutes of downloads."""

    def __init__(self, folder, command, cwd=None):
        venv.create(folder / "env", symlinks=True)
        self.bin = folder / "env" / "bin"
        self.site = Path(sysconfig.get_path("purelib", "venv", {"base": folder / "env"}))
        pip = sys.executable, "-m", "pip", "--python", self.bin / "python"
        run(*pip, *shlex.split(command)[1:], "--no-deps", "--no-compile", cwd=cwd)
        [ours] = Distribution.discover(name="weakstream", path=[str(self.site)])
        for dependency in needed(ours.requires, (), {}):
            for top in {file.parts[0] for file in dependency.files} - {"..", "__pycache__"}:
                if not (self.site / top).exists():
                    (self.site / top).symlink_to(dependency.locate_file(top))
        self.home = folder / "home"
        self.home.mkdir()

    def files(self):
        paths = (path for package in PACKAGES for path in (self.site / package).rglob("*"))
        shipped = (p for p in paths if p.is_file() and "__pycache__" not in p.parts)
        return {str(path.relative_to(self.site)): path.read_bytes() for path in shipped}

    def run(self, program, *words, **variables):
        bare = {"HOME": str(self.home), "PATH": os.defpath, "OMP_NUM_THREADS": "1"}
        return run(self.bin / program, *words, cwd=self.home, env=bare | variables)


@pytest.fixture(scope="module")
def repository(needs, tmp_path_factory):
    """What a clone would hold once the working tree is committed."""
    needs("git")
    folder = tmp_path_factory.mktemp("repository")
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in filter(lambda name: (ROOT / name).is_file(), listed.stdout.split("\0")):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    git = "git", "-c", "user.name=test", "-c", "user.email=test@example.com"
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "All"]):
        run(*git, *step, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def from_wheel(repository, tmp_path_factory):
    run(sys.executable, "-m", *shlex.split(documented("pip wheel")), cwd=repository)
    [wheel] = repository.glob("dist/weakstream-*-py3-none-any.whl")
    return Install(tmp_path_factory.mktemp("wheel"), f"pip install {wheel.as_uri()}")


def test_the_wheel_ships_every_file_of_the_packages(from_wheel, repository):
    sources = (path for package in PACKAGES for path in (repository / package).rglob("*"))
    wanted = {str(path.relative_to(repository)) for path in sources if path.is_file()}
    assert set(from_wheel.files()) == wanted >= {f"{package}/py.typed" for package in PACKAGES}


@pytest.mark.parametrize("command", [documented("pip install ."), "pip install git+{url}"])
def test_an_install_from_the_source_is_the_same(from_wheel, repository, tmp_path, command):
    install = Install(tmp_path, command.format(url=repository.as_uri()), cwd=repository)
    assert install.files() == from_wheel.files()
    assert install.run("weakstream", "--version").stdout.startswith("weakstream")


def test_every_module_imports_with_the_declared_dependencies(from_wheel):
    lacking = from_wheel.run("python", "-B", "-c", IMPORT_ALL).stdout.splitlines()
    assert "torch" in " ".join(lacking)
    assert not [name for name in lacking if "torch" not in name and name != "river"]


def test_help_loads_nothing_heavy(from_wheel):
    shown = from_wheel.run("weakstream", "--help", PYTHONPROFILEIMPORTTIME="1")
    assert "demo" in shown.stdout
    assert not HEAVY & {line.rpartition("|")[2].strip() for line in shown.stderr.splitlines()}


def test_the_demo_runs_from_a_read_only_install_beside_a_users_own_schemas(from_wheel):
    # A file in the place of each cache folder stops even root from writing there.
    for package in PACKAGES:
        for marker in list((from_wheel.site / package).rglob("__init__.py")):
            shutil.rmtree(marker.with_name("__pycache__"), ignore_errors=True)
            marker.with_name("__pycache__").touch()
    (from_wheel.home / "schemas").mkdir()
    (from_wheel.home / "schemas" / "__init__.py").write_text("raise SystemExit('not ours')")
    done = from_wheel.run("weakstream", "demo", "--learner", "mpart", "--events", "2000", "--json")
    assert json.loads(done.stdout)["predictions"] == 2000
    assert any(from_wheel.home.rglob("*.nbi")), "Numba keeps its cache in the user's home"
