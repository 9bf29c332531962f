from pathlib import Path
from typing import Any

import click

from pipeline.commands import _options as options
from pipeline.errors import Refusal


@click.group()
def command() -> None:
    """Work with a pipeline's models, while its workers keep running."""


@command.command("list")
@options.config_option
@options.stream
@options.as_json
def list_(config: Path | None, stream: str | None, as_json: bool) -> None:
    """List the models and their snapshots."""
    from pydantic_core import to_json
    from rich.console import Console

    from pipeline.operating.listing import display, listing

    models = listing(options.committed(config).models(stream))
    if as_json:
        click.echo(to_json({"models": models}))
    else:
        Console().print(display(models) if models else "The pipeline has no model yet.")


@command.command()
@click.argument("name")
@options.control
def snapshot(name: str, **given: Any) -> None:
    """Save the models under a name."""
    options.send_control("snapshot", {"name": name}, **given)


@command.command()
@click.argument("name")
@options.control
def delete(name: str, **given: Any) -> None:
    """Delete a snapshot."""
    options.send_control("delete", {"name": name}, **given)


@command.command()
@click.argument("name")
@options.control
def rollback(name: str, **given: Any) -> None:
    """Go back to a snapshot, or to a time such as 2027-01-31T08:00Z."""
    options.send_control("rollback", {"name": name}, **given)


@command.command()
@options.control
def pause(**given: Any) -> None:
    """Stop learning and asking, and keep predicting."""
    options.send_control("pause", {}, **given)


@command.command()
@options.control
def resume(**given: Any) -> None:
    """Learn and ask again."""
    options.send_control("resume", {}, **given)


@command.command()
@options.control
def promote(**given: Any) -> None:
    """Swap each model with its challenger."""
    options.send_control("promote", {}, **given)


@command.command()
@click.argument("old")
@click.argument("new")
@options.control
def rename(old: str, new: str, **given: Any) -> None:
    """Rename a class. If NEW is a class already, merge the two."""
    options.send_control("rename", {"old": old, "new": new}, **given)


@command.command()
@options.several("--ignore", "ignore", "COLUMN,...", "Do without these columns.")
@options.several("--use", "use", "COLUMN,...", "Use these columns again.")
@options.control
def features(config: Path | None, stream: str | None, yes: bool, **columns: list[str]) -> None:
    """Take up the features that the settings now list, and keep what has been learned."""
    from pipeline.operating.features import change_of_features
    from pipeline.operating.sending import carry_out

    pipeline = options.committed(config)
    control = change_of_features(pipeline, **columns)
    if control.layouts and stream is not None:
        raise Refusal("the settings' features are the same for all streams; leave out --stream")
    carry_out(pipeline, control, stream, yes)


@command.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@options.config_option
@click.option("--stream", help="Whose model, if events carry a stream.")
@click.option("--snapshot", metavar="NAME", help="This snapshot, and not the live model.")
@click.option("--with-rows", is_flag=True, help="Keep the raw rows that the model has stored.")
def export(
    file: Path, config: Path | None, stream: str | None, snapshot: str | None, with_rows: bool
) -> None:
    """Write a model to FILE, as of its last commit.

    `learners.load` and `weakstream serve` open the file, and the setting learner.start_from starts
    a pipeline from it.
    """
    pipeline = options.committed(config)
    [(stage, model)] = pipeline.models(stream or "")
    events, learner = model.active.events, model.active.model
    if snapshot:
        if not (found := stage.snapshots.named(model.stream, snapshot)):
            raise Refusal(f"there is no snapshot {snapshot}; see `weakstream model list`")
        learner = model.learners.opened(stage.snapshots.content(model.stream, found))
    mapping = pipeline.settings.mapping.features
    if mapping and hasattr(learner, "feature_names_in_"):
        learner.name_features(learner.feature_names_in_.tolist(), mapping.layout.columns)
    if not with_rows:
        learner.forget_rows()
    learner.save(file)
    seen = f"{events:,} events seen, " * (not snapshot)
    rows = "with" if with_rows else "without"
    click.echo(f"Wrote {file}: {seen}{len(learner.classes_)} classes, {rows} its stored rows.")
