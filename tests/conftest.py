import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public streams, which the project does not ship."""
    if "WEAKSTREAM_TEST_DATA" not in os.environ:
        pytest.skip("set WEAKSTREAM_TEST_DATA to a folder of public streams")
    return Path(os.environ["WEAKSTREAM_TEST_DATA"])
