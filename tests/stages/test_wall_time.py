"""A wall clock that is wrong, once or for a while."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.clock import TRUSTED_AFTER_MS, SteadyClock
from tests.support.records import NOW
from tests.support.stages import Rig, event, label

YEAR = 365 * 86_400_000


class Machine:
    def __init__(self, errors=()):
        self.elapsed, self.error, self.errors = 0, 0, list(errors)
        self.clock = SteadyClock(self.wall, lambda: self.elapsed)

    def wall(self):
        return NOW + self.elapsed + (self.errors.pop(0) if self.errors else self.error)

    def after(self, ms):
        """How far the steady clock is from the true time."""
        self.elapsed += ms
        return self.clock() - NOW - self.elapsed


@given(st.integers(0, 9), st.sampled_from([-NOW, -2000, 2000, YEAR]), st.integers(0, 10**9))
def test_one_wrong_reading_is_never_passed_on(when, error, gap):
    machine = Machine([0] * when + [error])
    assert [machine.after(gap) for _ in range(10)] == [0] * 10


@pytest.mark.parametrize("leap", [-YEAR, YEAR])
def test_a_leap_that_lasts_is_followed_and_a_small_step_at_once(leap):
    machine = Machine()
    machine.error = 500
    assert machine.after(1) == 500
    machine.error = leap
    assert [machine.after(TRUSTED_AFTER_MS // 2) for _ in range(4)] == [500, 500, leap, leap]


def test_the_join_follows_a_clock_that_has_been_put_right():
    rig = Rig(queries={"budget": "1/1", "expiry": "1h"})
    rig.idle(wait=YEAR)
    rig.checkpoint()
    rig.crash()
    rig.feed([event("asked", 0), event("labelled", 1)], [label("labelled", 5)], wait=-YEAR)
    assert [query["asked_at"] for query in rig.out["queries"]] == [rig.wall] * 2
    rig.idle()  # so that a label which is ahead of the events is let through
    assert rig.learned() == 1
    rig.idle(wait=3_600_000)
    assert [closure["reason"] for closure in rig.out["closures"]] == ["labelled", "expired"]
