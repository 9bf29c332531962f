"""Prints Markdown tables. It starts its own Kafka; run it on a quiet machine."""

import re
import tempfile
from copy import replace
from dataclasses import dataclass
from pathlib import Path

import click

from benchmarks.reporting import show
from benchmarks.worker import responsiveness, throughput
from tests.support.broker import Broker


@dataclass
class Bench:
    broker: Broker
    size: float
    only: str
    runs: int

    def sized(self, load):
        return replace(load, events=max(round(load.events * self.size), 1000))

    def chosen(self, cases):
        return {name: case for name, case in cases.items() if re.search(self.only, name)}


@click.group(chain=True)
@click.option("--size", default=1.0, help="A fraction of each input, for a quick check.")
@click.option(
    "--only", default="", help="A pattern for the cases of `peers`, `scale` and `crowds` to run."
)
@click.option("--runs", default=3, help="Of each case of `scale`.")
@click.pass_context
def main(context, size, only, runs):
    folder = context.with_resource(tempfile.TemporaryDirectory())
    broker = context.with_resource(Broker(Path(folder) / "kafka"))
    context.obj = Bench(broker, size, only, runs)


@main.command()
@click.option("--python", required=True, help="Of an environment with the peers installed.")
@click.pass_obj
def peers(bench, python):
    """Weakstream beside the peers."""
    show(throughput.beside_peers(bench, python))


@main.command()
@click.pass_obj
def scale(bench):
    """The cost of an event as one thing grows."""
    show(throughput.as_things_grow(bench))


@main.command()
@click.pass_obj
def memory(bench):
    """20 million unlabelled events, of which the window holds the last 10 million."""
    show(throughput.memory(bench))


@main.command()
@click.pass_obj
def crowds(bench):
    """Memory with more models than fit in it, or with many classes."""
    show(throughput.crowds(bench))


@main.command()
@click.pass_obj
def restart(bench):
    """How long predictions pause as two workers are replaced in turn."""
    show(responsiveness.restart(bench))


@main.command()
@click.pass_obj
def recovery(bench):
    """After SIGKILL, with a large model and a million waiting events."""
    show(responsiveness.recovery(bench))


@main.command()
@click.option("--rate", "rates", multiple=True, default=[100], help="Events a second.")
@click.option("--workers", default=1)
@click.pass_obj
def latency(bench, rates, workers):
    """From an event's send to its committed prediction; also start-up and idle cost."""
    show(responsiveness.latency(bench, rates, workers))


if __name__ == "__main__":
    main()
