from contextlib import closing

import pytest

from tests.support.registry import StandInRegistry


@pytest.fixture
def stand_in():
    """For the faults and features that the real registry cannot be made to show."""
    with closing(StandInRegistry()) as server:
        yield server
