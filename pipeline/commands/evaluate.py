from pathlib import Path
from typing import Any

import click

from pipeline.commands import _options as options

COUNT = click.IntRange(1)


@click.command()
@click.argument("file", type=options.TABLE)
@click.option("--target", required=True, metavar="COLUMN", help="The classes' column, or last.")
@options.labelled
@click.option("--delay", default="0", metavar="N[..M]", help="Labels come this many rows late.")
@click.option("--delay-column", metavar="COLUMN", help="Each label's own delay, in rows.")
@click.option("--batch", type=COUNT, default=1, metavar="N", help="Labels come every N rows.")
@options.several("--window", "windows", "N,...", "Drop labels that are over N rows late.")
@click.option("--answer-delay", default="0", metavar="N", help="Answers come N rows late.")
@click.option("--answer-error", type=options.Share(), default="0", help="The share that are wrong.")
@click.option("--rows", type=COUNT, metavar="N", help="Stream only N rows.")
@click.option("--shuffle", is_flag=True, help="Stream in random order; this takes memory.")
@click.option("--hold-out", metavar="N|FILE", help="Score the final model on the last N rows.")
@click.option("--encoder", type=options.EXISTING_FILE, help="A file from `weakstream fit-encoder`.")
@options.text_model
@options.comparing
@options.reading
def command(file: Path, target: str, **given: Any) -> None:
    """Test, then train, on each row of a table.

    With several learners, budgets, strategies or windows, it compares every combination.
    """
    from pipeline.settings import Settings
    from pipeline.simulation.answer_key import Annotating
    from pipeline.simulation.evaluation import Simulation
    from pipeline.simulation.labelling import Labelling
    from pipeline.simulation.reports.request import Request
    from pipeline.tables import open_table, summary

    request = Request.of(given)
    if request.strategies and not request.budgets:
        raise click.BadParameter("it needs a --budget, such as 1/500", param_hint="--strategy")
    base = Settings.of(
        features={"text_model": given["text_model"]},
        labels={"classes": given["classes"]},
        learner={"encoder": given["encoder"]},
        queries={"budget": "0/1"},
    )
    contenders = request.contenders(base, list(map(options.rows, given["windows"])))
    delay = options.label_delay(given["delay"], options.rows)
    labelling = Labelling(given["labelled"], given["warm_up"], delay, given["batch"])
    annotating = Annotating(options.rows(given["answer_delay"]), given["answer_error"])

    reading = {name: given[name] for name in options.READING}
    reading["classes"] = contenders[0].seeded[0].labels.declared
    table = open_table(file, target, delay=given["delay_column"], **reading)
    click.echo(table.summary, err=True)
    if (hold_out := given["hold_out"]) and hold_out.isdecimal():
        hold_out = int(hold_out) or None
    elif hold_out:
        alike = {name: reading[name] for name in options.SPELLING}
        hold_out = open_table(hold_out, target, like=table, **alike)
    simulation = Simulation(table, labelling, annotating, given["rows"], given["shuffle"], hold_out)
    findings = summary.as_figures(table.layout) | {"leaks": simulation.leaks()}
    request.carry_out(simulation.run, contenders, file, table.summary, simulation.rows, findings)
