"""Runs the demo in a terminal: live progress, then a summary."""

import logging
import signal
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from pipeline import process
from pipeline.console import printable
from pipeline.demo.world import Tally, World
from pipeline.errors import Refusal
from pipeline.kafka.embedded import EmbeddedGroup
from pipeline.runtime.worker import Worker
from pipeline.settings import Settings
from pipeline.stages.local import warm_up
from pipeline.tables import Chunk

console = Console(stderr=True, highlight=False, markup=False)


def prepare(settings: Settings) -> EmbeddedGroup:
    """Compiles the learner and starts the broker."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # the compiler would swallow KeyboardInterrupt
    console.print(f"Loading {settings.learner.kind}. A first run compiles it, for a minute or two.")
    with Progress(BarColumn(), TimeElapsedColumn(), console=console, transient=True) as progress:
        progress.add_task("", total=None)
        warm_up(settings)
    process.log_to_stderr(logging.WARNING)
    process.calm_the_collector()
    return EmbeddedGroup(settings)


@contextmanager
def running(worker: Worker) -> Iterator[Future[None]]:
    """The worker on a thread of its own. Its failure is raised on the way out."""
    with ThreadPoolExecutor(1) as thread:
        ended = thread.submit(worker.run)
        try:
            yield ended
        finally:
            worker.stop()
        ended.result()


def play(group: EmbeddedGroup, world: World, chunks: Iterable[Chunk], total: int) -> None:
    """Plays the stream to its end, or until Ctrl-C."""
    interrupted = Event()
    process.on_stop_signal(interrupted.set)
    columns = BarColumn(20), MofNCompleteColumn(), TextColumn("{task.description}")
    with running(Worker(group)) as ended, Progress(*columns, console=console) as progress:
        task = progress.add_task("joining the group", total=total)
        for _ in world.play(chunks):
            if interrupted.is_set() or ended.done():
                break
            if (tally := world.tally).predictions:
                figures = f"{tally.labels_joined:,} labels, {tally.queries:,} queries"
                text = f"accuracy {tally.accuracy:.1%}, {figures}"
                progress.update(task, completed=tally.predictions, description=text)
    if world.first_refusal:
        note = (
            f"{world.tally.dead_letters:,} records were refused; the first: {world.first_refusal}"
        )
        if not world.tally.predictions:
            raise Refusal(note)
        console.print(note)


def summary(tally: Tally, settings: Settings) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column()
    table.add_column(justify="right", style="bold")
    table.add_column(style="dim")
    table.add_row("Events", f"{tally.events:,}")
    table.add_row("Predictions", f"{tally.predictions:,}", f"by {settings.learner.kind}")
    table.add_row("Labels joined", f"{tally.labels_joined:,}", f"of {tally.labels:,} sent late")
    table.add_row("Queries", f"{tally.queries:,}", f"on a budget of {settings.queries.budget}")
    table.add_row("Answers", f"{tally.answers:,}", "from a simulated annotator")
    table.add_row("Accuracy", f"{tally.accuracy:.1%}", "of predictions made before their label")
    if rare := tally.rare_class:
        name = printable(rare["name"])
        found = Text(f"of the {rare['events']:,} events of the rarest class, {name}")
        table.add_row("Rare found", f"{rare['recall']:.1%}", found)
        table.add_row("Rare right", f"{rare['precision']:.1%}", Text(f"of the guesses of {name}"))
    return table
