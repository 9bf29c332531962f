"""Takes a control from a user's command to the models."""

import getpass

import click

from pipeline.console import printable
from pipeline.errors import Refusal
from pipeline.kafka import control_topic
from pipeline.kafka.refusals import trying_to
from pipeline.operating.plans import plan
from pipeline.runtime.committed import Committed
from pipeline.stages import controls
from pipeline.stages.controls import AnyControl

PATIENCE = 60  # seconds without a receipt
HARMLESS = controls.Snapshot, controls.Pause


def carry_out(pipeline: Committed, control: AnyControl, stream: str | None, yes: bool) -> None:
    """Says what it will do, asks if that may lose anything, and waits until it has been done."""
    settings, is_forget = pipeline.settings, isinstance(control, controls.Forget)
    if not pipeline.has_control_topic:
        raise Refusal(f"there is no topic {settings.topic('control')}; upgrade the workers first")
    # The join may hold labels for a stream that has no model.
    found = pipeline.models(None if is_forget else stream)
    found = [own for own in found if stream is None or own[1].stream == (stream or None)]
    for line in plan(control, settings, found):
        click.echo(printable(line))
    if not (yes or isinstance(control, HARMLESS)):
        click.confirm("Go on?", abort=True)

    control.streams, control.by = None if stream is None else [stream or None], _user()
    with trying_to(f"use {settings.topic('control')}"):
        offset = control_topic.write(settings, control)
        running = pipeline.group.members()
        changed = control_topic.outcome(settings, offset, PATIENCE) if running else None
    if changed is None:
        why = "The workers have not reached it yet" if running else "No worker is running"
        click.echo(f"It is recorded as control {offset}. {why}; it takes effect when one does.")
        return
    click.echo(f"Control {offset} has changed {changed:,} model(s).")
    if changed and (undo := controls.undo_name(control, offset)):
        click.echo(f"To undo it: weakstream model rollback {undo}")


def _user() -> str | None:
    try:
        return getpass.getuser()
    except OSError:  # as in a container whose user has no name
        return None
