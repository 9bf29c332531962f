import base64

import pytest

from pipeline.stages.join import Join
from schemas import AvroCodec, Record
from tests.support.records import NOW
from tests.support.stages import WALL, Rig, event, label

SECOND, HOUR, DAY = 1000, 3_600_000, 86_400_000
TIGHT = {"window": "1s", "grace": "0s", "max_label_lag": "1h"}


def rig(partitions=1, **sections):
    return Rig(partitions, learn=False, **{"join": TIGHT} | sections)


def move_on(join, time):
    """Both inputs reach a time."""
    ids = [f"{time}-{n}" for n in range(3)]
    join.feed([event(id_, time) for id_ in ids], [label(f"stray{id_}", time) for id_ in ids])


def stall_over(join, time):
    """Even a producer that stalled for as long as it may would have reached a time."""
    move_on(join, time + join.settings.join.max_label_lag)


def joined_ids(join):
    return [id_ for _, id_, _, _ in join.joined]


@pytest.mark.parametrize(("delay", "joins"), [(1000, 1), (1001, 0), (-1000, 1), (-1001, 0), (0, 1)])
def test_a_label_on_the_windows_edge_joins(delay, joins):
    join = rig()
    join.feed([event("a", 0)], [label("a", delay)])
    join.idle()
    assert len(join.joined) == joins


def test_an_event_is_passed_on_without_waiting_for_its_label():
    join = rig()
    join.feed([event("a", 0)])
    assert join.order == [("event", "a")]


def test_a_label_that_comes_twice_is_learned_once_and_a_later_value_wins():
    join = rig()
    join.feed(labels=[label("early", -5, "x"), label("early", -4, "x"), label("early", -3, "y")])
    join.idle()
    join.feed([event("early", 0, [7]), event("late", 0, [8])])
    join.feed(labels=[label("late", 1, "x"), label("late", 2, "x"), label("late", 3, "y")])
    join.idle()
    assert join.joined == [(None, "early", "y", [7]), *((None, "late", y, [8]) for y in "xy")]
    assert (join.counts["labels_duplicate"], join.counts["labels_conflicting"]) == (2, 2)


def test_a_repeated_event_is_predicted_again_and_learned_once():
    join = rig()
    join.feed([event("a", 0), event("a", 5)], [label("a", 2), label("a", 7)])
    join.idle()
    assert join.order == [("event", "a"), ("label", "a"), ("repeat", "a")]


def test_an_id_used_again_after_the_window_is_a_new_event():
    join = rig()
    events = [event("a", 0, [1]), event("a", 5000, [2])]
    join.feed(events, [label("a", 10, "x"), label("a", 5010, "y")])
    join.idle()
    assert join.joined == [(None, "a", "x", [1]), (None, "a", "y", [2])]


def test_a_label_with_no_stream_goes_to_the_one_event_with_its_id():
    join = rig()
    join.feed(labels=[label("early", -1)])
    join.idle()
    join.feed([event("early", 0, stream="t"), event("one", 0, stream="s")])
    join.feed([event("both", 0, stream="s"), event("both", 0, stream="t")])
    join.feed(labels=[label("one", 1), label("both", 1), label("one", 2, stream="s")])
    join.feed(labels=[label("both", 3, stream="s")])
    join.idle()
    assert [found[:2] for found in join.joined] == [("t", "early"), ("s", "one"), ("s", "both")]
    assert join.causes == ["it names no stream, and events of several streams have its id"]


@pytest.mark.parametrize("checkpoint", [False, True])
def test_rows_in_the_window_still_join_and_still_expire_after_a_restart(checkpoint):
    join = rig()
    join.feed([event(n, n // 10) for n in range(1000)])
    if checkpoint:
        join.checkpoint()
    join.crash()
    join.feed(labels=[label(3, 500)])
    stall_over(join, 5 * SECOND)
    join.feed(labels=[label(4, 500)])
    join.idle()
    assert joined_ids(join) == ["3"]
    assert join.counts["held"] < 256
    join.checkpoint()
    assert not [key for key, value in join.join.topic.items() if value and "entries/" in key]


def test_labels_that_are_silent_or_behind_lose_nothing_within_the_lag():
    join = rig()
    for minute in range(50):
        join.feed([event(f"{minute}-{n}", minute * 60_000) for n in range(20)], wait=60_000)
    assert len(join.new_events) == 1000
    join.feed(labels=[label("0-0", 10)])
    assert joined_ids(join) == ["0-0"]


@pytest.mark.parametrize("backlog", [False, True])
@pytest.mark.parametrize(("stall", "joins"), [(HOUR, True), (HOUR + 2 * SECOND, False)])
def test_a_producer_may_stall_for_the_lag_while_another_fills_its_partition(backlog, stall, joins):
    join, behind = rig(), ["labels"] * backlog
    join.feed([event(n, 0) for n in range(600)])
    if backlog:
        join.feed([event(f"later{n}", 9 * HOUR) for n in range(3)], behind=behind)
    for time in (stall // 2, stall, stall + 1):
        ids = [f"{time}-{n}" for n in range(3)]
        events = [event(id_, time) for id_ in ids if not backlog]
        join.feed(events, [label(id_, time) for id_ in ids], behind=behind)
    join.feed(labels=[label(0, 10)])
    assert ("0" in joined_ids(join)) == joins


def test_features_that_are_hours_behind_lose_nothing():
    join = rig()
    join.feed(labels=[label(n, n * 60_000 + 5) for n in range(300)])
    join.idle()
    join.feed([event(n, n * 60_000) for n in range(300)])
    join.idle()
    assert join.order == [(kind, str(n)) for n in range(300) for kind in ("event", "label")]


@pytest.mark.parametrize("role", ["features", "labels"])
def test_memory_stays_bounded_while_one_input_is_silent(role):
    join, make = rig(), event if role == "features" else label
    for hour in range(30):
        join.feed(**{role: [make(f"{hour}-{n}", hour * HOUR) for n in range(500)]}, wait=HOUR)
    assert join.counts["held"] < 1500


def test_wall_time_never_expires_a_row():
    join = rig()
    join.feed([event(n, 0) for n in range(600)])
    for _ in range(3):
        join.idle(wait=30 * DAY)
    join.feed(labels=[label(0, 10)])
    assert joined_ids(join) == ["0"]


def test_features_wait_for_labels_that_are_in_kafka_and_unread():
    join = rig()
    join.feed([event(n, n * 10) for n in range(5)], behind=["labels"])
    assert join.order == []
    join.feed(labels=[label(0, 15)])
    assert join.order[:4] == [("event", "0"), ("event", "1"), ("label", "0"), ("event", "2")]


def test_a_source_unheard_of_for_long_is_not_taken_to_be_caught_up():
    join = rig()
    join.idle()
    labels = join.sources.pop(("labels", 0))  # its worker has died
    join.feed([event(n, n * HOUR) for n in range(5)], wait=60 * SECOND)
    assert join.order == []
    join.sources["labels", 0] = labels
    join.feed(labels=[label(0, 10)])
    assert join.order[:3] == [("event", "0"), ("label", "0"), ("event", "1")]


@pytest.mark.parametrize(
    ("stamp", "cause"),
    [
        (NOW + 5 * 365 * DAY, "over a year ahead"),
        (NOW * 1000, "epoch milliseconds"),
        (NOW // 1000, "looks like seconds"),
        (-(2**63), "too far in the past"),
    ],
)
def test_a_wild_timestamp_is_named_and_does_not_flush_the_window(stamp, cause):
    join = rig()
    join.feed([event(n, 0) for n in range(600)])
    join.feed([event("wild", stamp - NOW)], [label("wild", stamp - NOW)])
    join.feed(labels=[label(0, 10)])
    join.idle()
    assert joined_ids(join) == ["0"]
    assert [cause in found for found in join.causes] == [True, True]


def test_a_producer_that_only_sends_seconds_is_told_so():
    join = rig()
    join.feed([event(n, NOW // 1000 + n - NOW) for n in range(5)])
    assert ["looks like seconds" in cause for cause in join.causes] == [True] * 5


def test_timestamps_may_be_plain_counters():
    join = rig()
    join.feed([event(n, n * 1_800_000 - NOW) for n in range(2000)])
    assert (len(join.new_events), join.causes) == (2000, [])


def test_a_stamp_months_ahead_flushes_nothing_and_pins_little():
    join = rig()
    join.feed([event(n, 0) for n in range(600)])
    join.feed([event("ahead", 90 * DAY)], [label("stray", 90 * DAY)])
    join.feed([event(f"next{n}", 1) for n in range(600)], [label(0, 1)])
    assert joined_ids(join) == ["0"]
    stall_over(join, 5 * SECOND)
    assert join.counts["held"] < 2 * 256


def test_an_event_that_comes_late_still_gets_a_whole_window():
    join = rig()
    move_on(join, HOUR)
    join.feed([event("old", 0)])
    join.feed(labels=[label("old", 10)])
    assert joined_ids(join) == ["old"]


def test_a_label_for_an_expired_event_counts_as_late():
    join = rig()
    join.feed([event(n, 0) for n in range(600)])
    move_on(join, 5 * SECOND)
    join.feed(labels=[label(0, 5 * SECOND), label("never", 5 * SECOND)])
    assert join.counts["labels_late"] == 1


def test_a_wrong_width_is_refused_with_its_bytes_and_can_be_sent_again():
    join = rig()
    join.feed([event(0, 0, [1, 2, 3]), event(1, 1), event(2, 2)])
    [letter] = join.out["dead_letters"]
    assert (letter["topic"], letter["offset"]) == ("features", 0)
    assert letter["cause"] == "it has 3 features, not 2"
    sent = AvroCodec(Record.FEATURE).encode(Record.FEATURE.batch([event(0, 0, [1, 2, 3])]))
    assert [base64.b64decode(letter["value"])] == sent

    join.feed([event(0, 0, [1, 2]), event(3, 9)], [label(0, 5)])
    assert join.joined == [(None, "0", "yes", [1, 2])]


def test_the_settings_fix_the_width():
    join = rig(features={"count": 3})
    join.feed([event(0, 0), event(1, 1), event(2, 2, [1, 2, 3])])
    assert (join.new_events, len(join.causes)) == (["2"], 2)


def test_free_text_labels_stop_at_the_class_limit_and_can_be_sent_again():
    join = rig(learner={"max_classes": 3})
    join.feed([event(n, 0, [n]) for n in range(6)], [label(n, 1, f"text {n}") for n in range(6)])
    join.idle()
    assert joined_ids(join) == ["0", "1", "2"]
    assert join.causes == ["a new class is over the limit of 3 (learner.max_classes)"] * 3
    join.feed(labels=[label(5, 1, "text 0")])
    assert join.joined[-1] == (None, "5", "text 0", [5])


def test_streams_past_the_limit_are_refused():
    join = rig(learner={"max_streams": 2})
    join.feed([event(n, n, stream=stream) for n, stream in enumerate("abcab")])
    assert join.new_events == ["0", "1", "3", "4"]
    assert join.causes == ["a new stream is over the limit of 2 (learner.max_streams)"]


def test_an_idle_stream_leaves_its_place_and_may_come_back():
    join = rig(learner={"max_streams": 2})
    join.feed([event(n, 0, stream=stream) for n, stream in enumerate(["dead", "busy", "busy"])])
    join.feed([event(f"busy{n}", 2 * HOUR, stream="busy") for n in range(3)])
    join.checkpoint()
    join.crash()
    late = ["new", "one too many", "dead"]
    join.feed([event(stream, 2 * HOUR, stream=stream) for stream in late])
    assert join.new_events[-2:] == ["new", "dead"]
    assert join.causes == ["a new stream is over the limit of 2 (learner.max_streams)"]


@pytest.mark.parametrize("delay", [-10, 10])
def test_a_label_that_comes_early_for_a_reused_id_joins_the_new_event_alone(delay):
    join = rig()
    join.feed([event("a", 0, [1])])
    join.feed(labels=[label("a", 5000 + delay, "new")])
    join.idle()
    join.feed(labels=[label("a", 5, "old")])  # its producer lags
    join.checkpoint()
    join.crash()
    join.feed([event("a", 5000, [2])])
    join.idle()
    join.feed([event("a", 6005, [3])])
    assert join.joined == [(None, "a", "old", [1]), (None, "a", "new", [2])]


def test_an_event_with_no_stream_keeps_its_identity_beside_one_with_the_same_id():
    join = rig()
    join.feed([event("a", 0), event("a", 1, stream="s"), event("a", 2)])
    assert [kind for kind, _ in join.order] == ["event", "event", "repeat"]


def test_a_producer_whose_clock_is_weeks_ahead_neither_flushes_the_window_nor_stops_expiry():
    join, now = rig(join=TIGHT | {"max_label_lag": "10s"}), WALL - NOW
    join.feed([event(n, now) for n in range(600)])
    join.feed([event(f"ahead{n}", now + 30 * DAY) for n in range(5)])
    join.feed(labels=[label(0, now + 10)])
    join.idle()
    assert joined_ids(join) == ["0"]
    assert join.sources["features", 0].counts["ahead_of_clock"] == 5
    for hour in range(1, 27):
        join.feed([event(f"{hour}-{n}", now + hour * HOUR) for n in range(300)], wait=HOUR)
    assert join.counts["held"] < 3 * 256


@pytest.mark.parametrize("together", [False, True])
def test_a_refused_label_leaves_its_event_to_the_next_one(together):
    join = rig(learner={"max_classes": 2})
    join.feed([event(n, 0, stream="s") for n in range(3)])
    labels = [label(0, 1, "x"), label(1, 1, "y"), label(2, 1, "typo"), label(2, 2, "x")]
    for batch in [labels] if together else [labels[:3], labels[3:]]:
        join.feed(labels=batch)
        join.idle()
        join.idle()
    assert [found[:3] for found in join.joined[2:]] == [("s", "2", "x")]
    assert len(join.causes) == 1


def test_adding_partitions_moves_no_stream():
    join = rig()
    join.checkpoint()
    join.feed([event(0, 0, stream="a"), event(0, 0, stream="b")])
    join.join.make = lambda store: Join(store, join.settings, partitions=2)
    join.crash()
    join.checkpoint()
    homes = []
    process = join.join.process
    join.join.process = lambda batch: homes.append(output := process(batch)) or output
    join.feed([event(1, 1, stream=name) for name in "abcd"])
    sent = {row["stream"]: n for n, batch in homes[0].samples for row in batch.rows.to_pylist()}
    assert sent == {"a": 0, "b": 0, "c": 0, "d": 1}
