"""Options that several commands share. It imports little, so that `--help` stays instant."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from learners import KINDS, STRATEGIES
from pipeline.errors import Refusal

if TYPE_CHECKING:
    from pipeline.runtime.committed import Committed

type Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
TABLE = click.Path(exists=True, path_type=Path)  # or a folder of Parquet files
NEW_FILE = click.Path(dir_okay=False, writable=True, path_type=Path)
LEARNERS = f"One of {', '.join(KINDS)}."
POSITIVE = click.FloatRange(1e-3, 1e12)


class Share(click.ParamType):
    """From 0 to 1, or a percentage."""

    name = "share"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        match = re.fullmatch(r"(\d*\.?\d+(?:e-\d+)?)(%?)", str(value))
        if match is None or (share := float(match[1]) / (100 if match[2] else 1)) > 1:
            self.fail(f"{value!r} is not a share such as 0.25 or 25%", param, ctx)
        return share


def span(text: str, read: Callable[[str], int]) -> tuple[int, int]:
    """One value, or a range of them.

    >>> span("5", rows), span("0..200", rows)
    ((5, 5), (0, 200))
    """
    first, _, last = text.partition("..")
    shortest, longest = read(first), read(last or first)
    if shortest > longest:
        raise ValueError(f"the range {text} runs backwards")
    return shortest, longest


def rows(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text):
        raise ValueError(f"{text!r} is not a number of rows")
    return int(text)


def was_given(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) == ParameterSource.COMMANDLINE


def label_delay(text: str, read: Callable[[str], int]) -> tuple[int, int]:
    if was_given("delay") and was_given("delay_column"):
        raise ValueError("give --delay or --delay-column, not both")
    return span(text, read)


def allow_only(use: str, *names: str) -> None:
    """Refuses an option that was given but would have no effect on this use of the command."""
    for param in click.get_current_context().command.params:
        if was_given(param.name or "") and param.name not in ("file", "config", "as_json", *names):
            raise ValueError(f"{param.opts[0]} does not apply to {use}")


def together(*decorators: Decorator) -> Decorator:
    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def several(flag: str, name: str, metavar: str, help: str) -> Decorator:
    """An option that may be repeated, or given a list with commas."""

    def split(ctx: click.Context, param: click.Parameter, given: tuple[str, ...]) -> list[str]:
        return list(dict.fromkeys(item.strip() for text in given for item in text.split(",")))

    return click.option(flag, name, multiple=True, callback=split, metavar=metavar, help=help)


def by_class(flag: str, help: str) -> Decorator:
    """An option that gives a share for a class, and may be repeated for others."""

    def read(ctx: click.Context, param: click.Parameter, given: list[str]) -> dict[str, float]:
        pairs = [text.rpartition("=") for text in given]
        if not all(name for name, _, _ in pairs):
            raise click.BadParameter("write a class and a share, as in fraud=0.2")
        return {name: Share().convert(value, param, ctx) for name, _, value in pairs}

    return click.option(flag, multiple=True, callback=read, metavar="CLASS=SHARE", help=help)


config_option = click.option(
    "--config",
    type=EXISTING_FILE,
    envvar="WEAKSTREAM_CONFIG",
    help="The settings file. Without one, the defaults and WEAKSTREAM_* variables hold.",
)

stream = click.option("--stream", help='Only this one\'s model; "" is that of events with none.')
control = together(
    config_option, stream, click.option("--yes", is_flag=True, help="Do not ask first.")
)


def committed(config: Path | None) -> Committed:
    from pipeline.runtime.committed import Committed
    from pipeline.settings import Settings

    return Committed(Settings.load(config))


def send_control(
    action: str, fields: dict[str, Any], config: Path | None, stream: str | None, yes: bool
) -> None:
    from pipeline.operating.sending import carry_out
    from pipeline.stages.controls import control_in

    order = control_in({"control": json.dumps({"action": action} | fields)})
    carry_out(committed(config), order, stream, yes)


def check_output(out: Path, table: Path) -> None:
    """Before the work, which may be long."""
    if not out.parent.is_dir():
        raise Refusal(f"--out {out}: there is no folder {out.parent}")
    if out.exists() and table.exists() and out.samefile(table):
        raise Refusal(f"--out {out} would overwrite the table")


SPELLING = ("classes", "dates", "decimal", "encoding", "header")
READING = ("ignore", "categories", *SPELLING)
reading = together(
    several("--ignore", "ignore", "COLUMN,...", "Leave these columns out."),
    several("--category", "categories", "COLUMN,...", "Treat these columns as categories."),
    several("--class", "classes", "CLASS,...", "Classes that look blank, such as NA."),
    several("--date", "dates", "COLUMN,...", "These hold a spreadsheet's day numbers."),
    click.option("--header/--no-header", default=None, help="Whether the first row has names."),
    click.option("--decimal", type=click.Choice(".,"), help="The decimal mark, if it is unclear."),
    click.option("--encoding", default="utf-8", show_default=True, help="Of a CSV file."),
)

labelled = together(
    click.option(
        "--labelled", type=Share(), default="1", help="The share of rows that get a label."
    ),
    click.option(
        "--warm-up", type=click.IntRange(0), default=0, metavar="N", help="Label all N first rows."
    ),
)

text_model = click.option(
    "--text-model", metavar="NAME", help="Embed free text with this model: a hub name or a folder."
)

as_json = click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")

silence = click.option(
    "--silence", metavar="CLASS", help="The class of an event whose window closes with no label."
)

RULES = ("threshold", "precision", "share")
COMPARING = (
    *("learners", "budgets", "strategies", "opening", "silence", *RULES),
    *("seed", "seeds", "report", "predictions"),
)
comparing = together(
    several("--learner", "learners", "NAME,...", LEARNERS),
    several("--budget", "budgets", "B/W,...", "Ask for at most B labels in W events."),
    several("--strategy", "strategies", "NAME,...", f"One of {', '.join(STRATEGIES)}."),
    click.option("--opening", type=click.IntRange(0), metavar="N", help="Ask N more at the start."),
    silence,
    by_class("--threshold", "Predict the class from this probability up."),
    by_class("--precision", "Move the class's threshold to hold this precision."),
    by_class("--share", "Move the class's threshold to predict it for this share of events."),
    click.option("--seed", type=click.IntRange(0), metavar="N", help="The first seed."),
    click.option(
        "--seeds", type=click.IntRange(1, 1000), default=1, metavar="N", help="Run N seeds of each."
    ),
    click.option("--report", type=NEW_FILE, help="Write an HTML page with charts."),
    click.option("--predictions", type=NEW_FILE, help="Write every prediction as JSON Lines."),
    as_json,
)
