"""What a command costs as a process of its own, on one thread, start-up included."""

import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from typing import NamedTuple

import click
import psutil

ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
# A child's peak memory counts from its parent's, so a small process starts each command.
TIMER = """
import os, sys, time
started = time.monotonic()
_, status, used = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)
figures = time.monotonic() - started, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024
print("", *figures, file=sys.stderr)
sys.exit(bool(status))
"""


class Run(NamedTuple):
    wall: float
    cpu: float
    megabytes: float
    output: str


def timed(command: Sequence[object], visit: Callable[[str], object] | None = None) -> Run:
    """A server is stopped once `visit` has used the address that ends its first line."""
    words = [sys.executable, "-Sc", TIMER, *map(str, command)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(words, env=os.environ | ONE_THREAD, text=True, **pipes) as timer:
        if visit:
            try:
                visit(timer.stdout.readline().split()[-1])
            finally:
                for server in psutil.Process(timer.pid).children():
                    server.terminate()
        output, said = timer.communicate()
    if timer.returncode:
        raise click.ClickException(f"{command[1]} failed: {said}")
    return Run(*map(float, said.split()[-3:]), output)
