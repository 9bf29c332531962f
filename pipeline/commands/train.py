import json
from pathlib import Path
from typing import Any

import click

from pipeline.commands import _options as options
from pipeline.errors import Refusal


@click.command()
@click.argument("file", type=options.TABLE)
@click.option("--target", required=True, metavar="COLUMN", help="The column of classes.")
@click.option("--out", type=options.NEW_FILE, required=True, help="The model file to write.")
@options.config_option
@click.option("--learner", "kind", metavar="NAME", help=options.LEARNERS)
@click.option("--seed", type=click.IntRange(0), metavar="N", help="Of the learner.")
@click.option("--in-order", is_flag=True, help="Learn the rows as a stream, and do not shuffle.")
@options.text_model
@options.silence
@options.reading
@options.as_json
def command(file: Path, target: str, out: Path, config: Path | None, **given: Any) -> None:
    """Make a model from the table FILE, for learner.start_from or `weakstream serve`.

    With --config, the model is of the kind that the pipeline has.
    """
    options.check_output(out, file)

    from pipeline.operating.training import train
    from pipeline.settings import Settings
    from pipeline.tables import open_table, summary
    from pipeline.tables.names import with_listed_values

    settings = Settings.load(config).changed(
        learner={"kind": given["kind"], "seed": given["seed"]},
        features={"text_model": given["text_model"]},
        labels={"silence": given["silence"]},
    )
    settings.labels.classes += given["classes"]
    reading = {name: given[name] for name in options.READING}
    reading["classes"] = settings.labels.declared
    table = open_table(file, target, **reading)
    table.layout = with_listed_values(table.layout, settings)
    click.echo(table.summary, err=True)

    model = train(table, settings, given["in_order"])
    if len(classes := model.classes_.tolist()) < 2:
        raise Refusal(
            f"{target} has {len(classes)} class(es), and a model needs two; "
            "if a row with no label is of another class, name that with --silence"
        )
    model.save(out)
    rows, labels = table.count(), int(model.describe()["labels"])
    if given["as_json"]:
        about = {"model": str(out), "rows": rows, "labels": labels, "classes": classes}
        click.echo(json.dumps(about | summary.as_figures(table.layout)))
    else:
        click.echo(f"Wrote {out}: {rows:,} rows, {labels:,} labels, {len(classes)} classes.")
