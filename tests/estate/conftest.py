from contextlib import closing

import pytest

from tests.support.registry import StandInRegistry


@pytest.fixture
def registry():
    with closing(StandInRegistry()) as stand_in:
        yield stand_in
