"""`weakstream`, with traps at the worst moments. The harness arms one by writing a file.

The file `trap-<pid>` beside the settings holds a moment and a signal's number.
"""

import faulthandler
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

from pipeline.cli import main
from pipeline.kafka import clients
from pipeline.runtime import runner, tasks

TRAP = Path(sys.argv[-1]).with_name(f"trap-{os.getpid()}")
TRANSACTIONAL = os.environ.get("FAULTS_TRANSACTIONS") != "off"
make_producer, load = clients.producer, tasks.StageTask.load


def reach(moment, before=lambda: None):
    with suppress(FileNotFoundError):
        if (trap := TRAP.read_text().split())[:1] == [moment]:
            before()
            TRAP.unlink()
            os.kill(os.getpid(), int(trap[1]))


class Trapped:
    def __init__(self, settings, options):
        plain = {key: value for key, value in options.items() if "transaction" not in key}
        self.real = make_producer(settings, options if TRANSACTIONAL else plain)
        self.flush, self.poll, self.purge = self.real.flush, self.real.poll, self.real.purge
        self.state, self.has_output = settings.topic("state"), False

    def produce(self, topic, value, key, partition, *more, **delivery):
        if topic != self.state:
            self.has_output |= topic.endswith("predictions")
        elif key.startswith(("model/", "payloads/")):
            reach("mid-checkpoint", self.flush)
        elif self.has_output:
            self.has_output = False
            reach("mid-transaction", self.flush)
        self.real.produce(topic, value, key, partition, *more, **delivery)

    def __getattr__(self, name):
        def call(*arguments):
            if TRANSACTIONAL:
                getattr(self.real, name)(*arguments)
            reach(f"after-{name}")

        return call


def trapped_load(task, settings):
    load(task, settings)
    reach("mid-recovery")


if __name__ == "__main__":
    clients.producer, tasks.StageTask.load = Trapped, trapped_load
    runner.MAX_REPLAY, runner.REPLAY_PER_COST = 0.1, 1  # so that checkpoints are many
    runner.CHECKPOINT_BYTES = 50_000  # and each takes several transactions
    faulthandler.register(signal.SIGUSR1)  # shows where it hangs
    faulthandler.enable()
    main()
