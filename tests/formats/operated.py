"""A pipeline in the middle of its life cycle, with every kind of control behind it.

`python -m tests.formats.operated FILE` stores it. Never replace the file of a released format.
"""

import json
import sys
from zipfile import ZIP_LZMA, ZipFile

from tests.support.line import Line

CONTROLS = [
    {"action": "snapshot", "name": "first", "by": "operator"},
    {"action": "features", "ignore": ["d"], "layouts": []},
    {"action": "rename", "old": "scrap", "new": "faulty", "streams": ["s"]},
    {"action": "forget", "ids": ["5"]},
    {"action": "forget", "streams": ["gone"]},
    {"action": "pause"},
]
START = {"action": "start", "offsets": {"features/0": 7}, "history": {"features/0": 9}}


def line():
    sections = {"features": {"names": list("abcd")}, "challenger": {"kind": "parsnet"}}
    return Line(**sections)


def store(path):
    rig = line()
    for stream in ("s", "gone"):
        rig.run(300, stream=stream)
    for control in CONTROLS:
        rig.control(**control)
    with ZipFile(path, "x", ZIP_LZMA) as archive:
        archive.writestr("piece", rig.learn.log[-1])
        archive.writestr("model", rig.model("s").active.model.to_bytes())
        entries = [{"version": 1} | control for control in CONTROLS] + [{"version": 1} | START]
        entries.append(rig.receipts[0].model_dump())
        archive.writestr("control", "\n".join(map(json.dumps, entries)))
        rig.checkpoint()
        for name, host in zip(("join", "learn"), rig.hosts, strict=True):
            for key, value in host.topic.items():
                if value is not None:
                    archive.writestr(f"{name}/{key}", value)


if __name__ == "__main__":
    store(sys.argv[1])
