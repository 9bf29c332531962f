import json
from pathlib import Path
from typing import Any

import click

from pipeline.commands import _options as options

DEFAULT_EVENTS = 50_000


@click.command(context_settings={"show_default": True})
@click.option("--data", type=options.TABLE, help="A table to stream, not the made-up one.")
@click.option("--target", help="The table's class column.")
@click.option("--learner", default="parsnet", help=options.LEARNERS)
@click.option("--events", type=click.IntRange(min=1), help="Stop after this many.")
@click.option("--budget", help="B/W queries to events: 1/500, or 1/100 with --serve.")
@click.option("--labelled", default=0.25, type=click.FloatRange(0, 1), help="Share that arrives.")
@click.option("--delay", default=100, type=click.IntRange(0, 10**6), help="Of labels, in events.")
@click.option("--seed", default=0, type=click.IntRange(min=0))
@click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")
@click.option("--serve", is_flag=True, help="Stream digits for you to label, until Ctrl-C.")
@options.silence
@options.text_model
@options.reading
def command(
    data: Path | None,
    target: str | None,
    learner: str,
    events: int | None,
    budget: str | None,
    labelled: float,
    delay: int,
    seed: int,
    as_json: bool,
    serve: bool,
    silence: str | None,
    text_model: str | None,
    **reading: Any,
) -> None:
    """Run the whole pipeline on an embedded broker; no Kafka is needed."""
    if (data is None) != (target is None):
        raise ValueError("--data and --target go together: a table, and its class column")
    if not data and any(map(options.was_given, reading)):
        raise ValueError("options about columns and classes need a table: give --data")
    if serve:
        if data or events or as_json or silence or text_model:
            raise ValueError(
                "--serve streams digits without end: "
                "no --data, --events, --json, --silence or --text-model"
            )
        _serve(learner, budget or "1/100", seed)
        return

    from pipeline.settings import Settings

    budget = budget or "1/500"
    settings = Settings.of(
        features={"text_model": text_model},
        labels={"silence": silence, "classes": reading["classes"]},
        join={"window": f"{2 * delay}ms", "grace": "0s", "max_label_lag": "0s"} if silence else {},
        learner={"kind": learner, "seed": seed},
        queries={"budget": budget},
    )
    if silence and not options.was_given("labelled"):
        labelled = 1.0  # a positive that is not reported would be taught as silence

    from rich.console import Console

    from pipeline.demo import orders, show
    from pipeline.demo.world import World
    from pipeline.tables import open_table, summary
    from pipeline.tables.selection import between

    if data:
        reading["classes"] = settings.labels.declared
        table = open_table(data, target=target, **reading)
        total = min(rows := table.count(), events or rows)
        layout, chunks = table.layout, between(table, 0, total)
    else:
        total = events or DEFAULT_EVENTS
        layout, chunks = orders.LAYOUT, orders.stream(total, seed, silence)
    click.echo(summary.described(layout), err=True)

    group = show.prepare(settings)
    world = World(group, labelled, delay, seed)
    show.play(group, world, chunks, total)
    tally = world.tally
    if as_json:
        names = "events", "predictions", "labels_joined", "queries", "answers", "accuracy"
        figures = {name: getattr(tally, name) for name in (*names, "rare_class")}
        click.echo(json.dumps(figures | summary.as_figures(layout)))
    else:
        Console().print(show.summary(tally, settings))


def _serve(learner: str, budget: str, seed: int) -> None:
    from pipeline.settings import Settings
    from pipeline.web.address import listen

    settings = Settings.of(
        name="digits",
        features={"image": "8x8"},
        learner={"kind": learner, "seed": seed},
        queries={"budget": budget, "expiry": "10m"},
        web=Settings.load().web,
    )
    listeners = listen(settings.web, "desk_port"), listen(settings.web, "port")

    from pipeline.demo import digits, show

    digits.serve(show.prepare(settings), *listeners, seed)
