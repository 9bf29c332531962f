import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import click

from pipeline.commands import _options as options
from pipeline.errors import Refusal

if TYPE_CHECKING:
    from pipeline.settings import Settings


@click.command()
@click.argument("file", type=click.Path(exists=True, allow_dash=True, path_type=Path))
@options.config_option
@click.option("--target", metavar="COLUMN", help="Send this column as labels.")
@options.labelled
@click.option("--delay", default="0", metavar="N[..M]", help="Of labels: rows, or 30s and so on.")
@click.option("--delay-column", metavar="COLUMN", help="Each label's own delay, in rows.")
@click.option("--seed", type=click.IntRange(0), default=0, metavar="N", help="For those choices.")
@click.option("--rate", type=options.POSITIVE, metavar="N", help="Rows a second; else flat out.")
@click.option("--rows", type=click.IntRange(1), metavar="N", help="Send only the first N rows.")
@click.option("--id", metavar="COLUMN", help="The events' ids; by default a column named id.")
@click.option("--time", metavar="COLUMN", help="The events' times; by default, now.")
@click.option("--stream", metavar="COLUMN", help="The tenant or machine of each event.")
@click.option("--like", metavar="FILE", help="Read the columns as in this table.")
@options.reading
@click.option(
    "--to",
    type=click.Choice(["features", "labels", "answers"]),
    help="FILE is JSON Lines of this topic's records, as `tail` prints them; - is standard input.",
)
@options.as_json
def command(file: Path, config: Path | None, to: str | None, as_json: bool, **given: Any) -> None:
    """Send a table, or JSON Lines of our own records, to the input topics.

    The whole file is checked first, so a fault in it sends nothing.
    """
    from pipeline.console import print_counts
    from pipeline.sending.lines import own_role
    from pipeline.settings import Settings
    from pipeline.tables.formats import JSON_LINES, format_of

    settings = Settings.load(config)
    with TemporaryDirectory() as folder:
        if str(file) == "-":
            with (file := Path(folder, "stdin.jsonl")).open("wb") as copy:
                shutil.copyfileobj(sys.stdin.buffer, copy)
        if not to and not given["target"] and format_of(file) in JSON_LINES:
            to = own_role(file)
            if to not in (None, "features"):
                raise Refusal(
                    f"{file.name} holds {to.replace('_', ' ')}: name their topic with --to"
                )
        if to:
            options.allow_only("our own records", "to", "rate")
            counts = _send_records(file, settings, to, given["rate"])
        else:
            counts = _send_table(file, settings, given)
    print_counts("Sent", counts, as_json)


def _send_records(file: Path, settings: Settings, role: str, rate: float | None) -> dict[str, int]:
    from pipeline.kafka.sender import send
    from pipeline.sending.lines import own_records

    try:
        total = sum(len(parcel.records) for parcel in own_records(file, settings, role, None))
    except ValueError as error:
        raise Refusal(f"{file.name}: {error}") from error
    return send(settings, [role], own_records(file, settings, role, rate), total)


def _send_table(file: Path, settings: Settings, given: dict[str, Any]) -> dict[str, int]:
    from pipeline.kafka.sender import send
    from pipeline.sending.parcels import encoded, require_our_format
    from pipeline.sending.table import TableFeed
    from pipeline.settings import milliseconds
    from pipeline.simulation.labelling import Labelling
    from pipeline.stages.initial_model import with_model_names
    from pipeline.tables import open_table
    from pipeline.tables.names import in_named_order, with_listed_values
    from pipeline.tables.selection import between

    if not given["target"] and any(map(options.was_given, ("labelled", "warm_up", "delay"))):
        raise Refusal("labels need a --target")
    roles = ["features", "labels"] if given["target"] else ["features"]
    for role in roles:
        require_our_format(settings, role)
    timed = given["delay"][-1:].isalpha()
    delay = options.label_delay(given["delay"], milliseconds if timed else options.rows)
    reading = {name: given[name] for name in (*options.READING, "target", "id", "time", "stream")}
    reading["classes"] = [*given["classes"], *settings.labels.declared]
    reading["delay"] = given["delay_column"]
    reading["like"] = open_table(given["like"], **reading) if given["like"] else None
    table = open_table(file, **reading)
    table.take_own_ids()
    settings = with_model_names(settings)
    table.layout = with_listed_values(table.layout, settings)
    click.echo(table.summary, err=True)

    chunks = in_named_order(between(table, 0, given["rows"]), table.features, settings)
    rows = sum(map(len, between(table, 0, given["rows"])))
    labelling = Labelling(given["labelled"], given["warm_up"], delay)
    feed = TableFeed(rows, labelling, timed, given["rate"], given["seed"])
    parcels = (encoded(settings, *records) for records in feed.records(chunks))
    return send(settings, roles, parcels, rows)
