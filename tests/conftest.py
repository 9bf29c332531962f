import os
import shutil
import sys
from contextlib import closing
from functools import cache
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support.apicurio import Apicurio
from tests.support.broker import Broker, why_no_kafka
from tests.support.command import Weakstream
from tests.support.deployment import Deployment

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public streams, which the project does not ship."""
    if "WEAKSTREAM_TEST_DATA" not in os.environ:
        pytest.skip("set WEAKSTREAM_TEST_DATA to a folder of public streams")
    return Path(os.environ["WEAKSTREAM_TEST_DATA"])


@pytest.fixture(scope="session")
def needs():
    """`needs("kafka", "git")` skips a test when a program is missing, or fails it in CI."""

    @cache
    def why_missing(program):
        if program == "kafka":
            return why_no_kafka()
        return None if shutil.which(program) else f"this test needs {program} on the PATH"

    def check(*programs):
        if reasons := list(filter(None, map(why_missing, programs))):
            give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
            give_up("; ".join(reasons))

    return check


@pytest.fixture(scope="session")
def text_model():
    """The real model's name. On 3.14, a missing runtime is a failure."""
    if sys.version_info >= (3, 15):
        pytest.importorskip("onnxruntime", reason="it has no build for 3.15; 3.14 runs this test")
    return "Xenova/all-MiniLM-L6-v2"


@pytest.fixture(scope="session")
def kafka(needs, tmp_path_factory):
    """Real Apache Kafka, shared by all the tests."""
    needs("kafka")
    with Broker(tmp_path_factory.mktemp("kafka"), ["log.cleaner.backoff.ms=500"]) as broker:
        yield broker


@pytest.fixture(scope="session")
def apicurio(needs, tmp_path_factory):
    needs("kafka", "mvn")
    with closing(Apicurio(tmp_path_factory.mktemp("apicurio"))) as server:
        yield server


@pytest.fixture
def registry(apicurio):
    """A real Schema Registry, with no subjects."""
    apicurio.clear()
    return apicurio


@pytest.fixture
def deploy(kafka, tmp_path):
    """Makes a `Deployment` on real Kafka from settings sections, and kills its workers after."""
    made = []

    def make(**sections):
        made.append(Deployment(kafka, tmp_path, **sections))
        return made[-1]

    yield make
    for deployment in made:
        deployment.close()


@pytest.fixture
def weakstream(tmp_path):
    return Weakstream(tmp_path)
