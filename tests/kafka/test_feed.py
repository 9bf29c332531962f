"""Following a topic, on real Kafka."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import islice
from threading import Event

from pipeline.kafka.feed import Feed

BACKLOG = 6000  # several polls' worth


def test_a_topic_that_is_never_quiet_is_drained_to_where_it_ended(deploy):
    pipeline, stop = deploy(), Event()
    pipeline.create("queries", partitions=2)

    def chatter():
        while not stop.wait(0.002):
            pipeline.send_raw("queries", [b"chatter"], partition=0)

    with ThreadPoolExecutor(1) as thread, closing(Feed(pipeline.settings, ["queries"])) as feed:
        thread.submit(chatter)
        try:
            for value in (b"first", b"second"):
                pipeline.send_raw("queries", [b"before a lull"], partition=1)
                stop.wait(0.6)
                for partition in (1, 0):
                    pipeline.send_raw("queries", [value] * BACKLOG, partition=partition)
                stop.wait(0.5)  # a feed knows only of the ends that a fetch has told it
                polls = list(islice(feed.drain(), 200))
                assert feed.caught_up
                assert sum(item.value == value for items in polls for item in items) == 2 * BACKLOG
        finally:
            stop.set()
