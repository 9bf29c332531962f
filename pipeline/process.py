"""How a command sets up its process, and how it stops."""

import ctypes
import gc
import logging
import os
import select
import signal
import socket
import threading
from collections.abc import Callable

GRACE_SECONDS = 20


def log_to_stderr(level: int = logging.INFO) -> None:
    logging.basicConfig(level=logging.ERROR, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("weakstream").setLevel(level)
    for library in ("aiokafka", "faust.transport", "mode", "pipeline.runtime.faust_batches"):
        logging.getLogger(library).setLevel(logging.CRITICAL)  # retries are logged as errors


def calm_the_collector() -> None:
    """Imports, or a fetch, make 100,000 objects, and by default that means 140 collections."""
    gc.freeze()
    gc.set_threshold(200_000)


def free_memory() -> None:
    """glibc would keep what each thread has freed, and every Kafka client has new threads."""
    gc.collect()
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def wait_for_stop_signal(ready: Callable[[], None]) -> None:
    """Calls `ready` once a signal would be heard."""
    stopped = threading.Event()
    on_stop_signal(stopped.set)
    ready()
    while not stopped.wait(0.2):  # one long wait would sleep through a signal
        pass


def on_stop_signal(stop: Callable[[], None]) -> None:
    """Calls `stop` on Ctrl-C or SIGTERM. A second signal, or a stop that hangs, ends the process.

    That is safe: whatever was not committed is done again by the next worker. A thread listens,
    since Python runs no handler while its main thread is stuck in a library.
    """
    signals, wakeup = socket.socketpair()

    def listen() -> None:
        with signals, wakeup:
            signals.recv(1)
            stop()
            if not select.select([signals], [], [], GRACE_SECONDS)[0]:
                os.write(2, b"Gave up on a clean stop; what was not committed will be done again\n")
            os._exit(1)

    wakeup.setblocking(False)
    signal.set_wakeup_fd(wakeup.fileno())
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *ignored: None)
    threading.Thread(target=listen, daemon=True).start()
