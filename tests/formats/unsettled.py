"""A checkpoint with open windows under silence, an answer to correct, and an allowance to spend.

`python -m tests.formats.unsettled FILE` stores it.
"""

import sys
from zipfile import ZIP_LZMA, ZipFile

from tests.support.stages import Rig, event, label


def rig():
    return Rig(
        labels={"silence": "ok"},
        join={"window": "100ms", "grace": "0s", "max_label_lag": "1s"},
        predictions={"share": {"fraud": 0.1}},
        queries={"opening": 30},
    )


def store(path):
    running = rig()
    running.feed([event(n, n, [n]) for n in range(40)], [label(3, 5, "fraud")])
    running.feed(answers=[label(0, 50, "fraud")])
    running.checkpoint()
    with ZipFile(path, "x", ZIP_LZMA) as archive:
        for name, host in zip(("join", "learn"), running.hosts, strict=True):
            for key, value in host.topic.items():
                archive.writestr(f"{name}/{key}", value)


if __name__ == "__main__":
    store(sys.argv[1])
