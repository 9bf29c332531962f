"""Java programs from Maven Central, kept in the cache that holds Kafka."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.support.programs import run

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "weakstream")
PLUGIN = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0"
MAVEN = "mvn", "--batch-mode", "--quiet"


def _cached(name, fill):
    if not (folder := CACHE / name).exists():
        with TemporaryDirectory(dir=CACHE) as work:
            fill(Path(work), fetched := Path(work, "fetched"))
            if not folder.exists():  # another test may have fetched it meanwhile
                fetched.rename(folder)
    return folder


def unpacked(name, artifact):
    """The folder that an archive was unpacked into."""

    def fill(work, to):
        run(
            *MAVEN,
            f"{PLUGIN}:unpack",
            f"-Dartifact={artifact}",
            f"-DoutputDirectory={to}",
            cwd=work,
        )

    return _cached(name, fill)


def jars(name, *artifacts):
    """The folder of these jars and of all that they need."""
    entry = "<groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version>".format
    listed = "".join(f"<dependency>{entry(*a.split(':'))}</dependency>" for a in artifacts)
    about = f"<modelVersion>4.0.0</modelVersion>{entry('weakstream', 'tests', 1)}"

    def fill(work, to):
        pom = f"<project>{about}<dependencies>{listed}</dependencies></project>"
        (work / "pom.xml").write_text(pom)
        run(*MAVEN, f"{PLUGIN}:copy-dependencies", f"-DoutputDirectory={to}", cwd=work)

    return _cached(name, fill)
