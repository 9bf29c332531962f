import json
from functools import partial
from pathlib import Path

import click

from pipeline.clock import now_ms
from pipeline.commands._options import EXISTING_FILE, config_option

format_option = click.option(
    "--format",
    "form",
    type=click.Choice(["csv", "label-studio"]),
    help="By default, label-studio for a .json file and csv for any other.",
)


@click.group()
def command() -> None:
    """Export the open queries to a file, or import their answers."""


@command.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@config_option
@format_option
@click.option("--limit", type=click.IntRange(min=1), help="Only so many, the newest first.")
@click.option("--force", is_flag=True, help="Replace FILE, with any answers that it holds.")
def export(
    file: Path, config: Path | None, form: str | None, limit: int | None, force: bool
) -> None:
    """Write the open queries to FILE."""
    from pipeline.atomic import replacing
    from pipeline.settings import Settings
    from pipeline.web.desk.board import open_queries
    from pipeline.web.desk.exporting import write_csv, write_tasks

    if file.is_file() and file.stat().st_size and not force:
        raise ValueError(f"{file} exists, and may hold answers; name another, or add --force")
    settings, now = Settings.load(config), now_ms()
    board = open_queries(settings, now)
    keys = list(board.newest_first(now))[:limit]
    is_csv = _is_csv(file, form)
    encoding = "utf-8-sig" if is_csv else "utf-8"  # Excel needs the mark to read UTF-8
    with replacing(file) as temporary, temporary.open("w", encoding=encoding, newline="") as out:
        (write_csv if is_csv else write_tasks)(out, board, keys, settings.features)
    click.echo(f"Open queries written to {file}: {len(keys):,}", err=True)


@command.command("import")
@click.argument("file", type=EXISTING_FILE)
@config_option
@format_option
@click.option("--annotator", help="Who gave the answers that name nobody.")
@click.option("--encoding", default="utf-8", show_default=True)
@click.option("--json", "as_json", is_flag=True, help="Print the counts as JSON.")
def import_(
    file: Path,
    config: Path | None,
    form: str | None,
    annotator: str | None,
    encoding: str,
    as_json: bool,
) -> None:
    """Send the answers in FILE, an exported file that has been filled in."""
    from pipeline.console import printable
    from pipeline.kafka.outbox import Outbox
    from pipeline.settings import Settings
    from pipeline.web.desk.board import open_queries
    from pipeline.web.desk.importing import answers, read_csv, read_tasks

    def report(what: str) -> None:
        click.echo(printable(f"{file}: {what}"), err=True)

    settings, now = Settings.load(config), now_ms()
    try:
        read = read_csv if _is_csv(file, form) else partial(read_tasks, report=report)
        rows = list(read(file, encoding))
        board, limit = open_queries(settings, now), settings.learner.max_classes
        records, closed = answers(rows, board, limit, annotator, now)
    except (ValueError, LookupError) as error:
        raise ValueError(f"{file}: {error}") from None
    if records:
        Outbox(settings, "answers").send(records)
    if as_json:
        click.echo(json.dumps({"sent": len(records), "closed": closed}))
    else:
        click.echo(f"Answers sent: {len(records):,}. To queries no longer open: {closed:,}.")


def _is_csv(file: Path, form: str | None) -> bool:
    return form == "csv" if form else file.suffix.lower() != ".json"
