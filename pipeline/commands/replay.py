from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pipeline.commands import _options as options
from pipeline.errors import Refusal

if TYPE_CHECKING:
    from pipeline.recording.file import Recording


@click.command()
@click.argument("file", type=options.EXISTING_FILE)
@options.config_option
@options.several("--window", "windows", "DURATION,...", "The join's window, such as 5m.")
@click.option("--answer-every", metavar="DURATION", help="Answer queries from the recorded labels.")
@options.comparing
@click.option(
    "--checkpoint", type=options.EXISTING_FILE, help="Start samples from this recording's models."
)
@click.option("--publish", is_flag=True, help="Write the records to Kafka instead.")
@click.option("--speed", default="1", metavar="N|max", help="Publish at N times real speed.")
@click.option("--keep-timestamps", is_flag=True, help="Publish with the old Kafka timestamps.")
def command(file: Path, config: Path | None, as_json: bool, **given: Any) -> None:
    """Run a recording through the stages with no broker, and score it.

    The recorded pipeline's settings hold, unless --config or an option gives others. With several
    learners, budgets, strategies or windows, it compares every combination.
    """
    from pipeline.console import print_counts
    from pipeline.recording.file import Recording

    recording = Recording(file)
    if recording.tracks("samples"):
        options.allow_only("a recording of samples", "checkpoint", "predictions")
        print_counts("Made", _reproduce(recording, config, **given), as_json)
    elif given["publish"]:
        options.allow_only("--publish", "publish", "speed", "keep_timestamps")
        print_counts("Published", _publish(recording, config, **given), as_json)
    else:
        options.allow_only("scoring", "windows", "answer_every", *options.COMPARING)
        _score(recording, config, given | {"as_json": as_json})


def _score(recording: Recording, config: Path | None, given: dict[str, Any]) -> None:
    from pipeline.settings import INPUTS, Settings, milliseconds
    from pipeline.simulation.replay import Replay
    from pipeline.simulation.reports.request import Request

    request = Request.of(given)
    settings = Settings.load(config) if config else recording.settings
    contenders = request.contenders(settings, list(map(milliseconds, given["windows"])))
    every = max(milliseconds(given["answer_every"]), 1) if given["answer_every"] else None
    about = f"Recorded: {', '.join(f'{recording.count(role):,} {role}' for role in INPUTS)}."
    click.echo(about, err=True)
    with closing(Replay(recording, settings, every)) as replay:
        request.carry_out(replay.run, contenders, recording.path, about, replay.rows)


def _reproduce(
    recording: Recording,
    config: Path | None,
    checkpoint: Path | None,
    predictions: Path | None,
    **_: Any,
) -> dict[str, int]:
    from pipeline.atomic import writing
    from pipeline.console import counting
    from pipeline.recording.file import Recording
    from pipeline.settings import Settings
    from pipeline.simulation.samples import replay_samples
    from pipeline.simulation.trial import Watcher

    settings = Settings.load(config) if config else recording.settings
    checkpoints = Recording(checkpoint) if checkpoint else None
    with writing(predictions, sparing=recording.path) as lines, counting("Events") as advance:
        return replay_samples(recording, settings, checkpoints, Watcher(advance, lines))


def _publish(
    recording: Recording, config: Path | None, speed: str, keep_timestamps: bool, **_: Any
) -> dict[str, int]:
    from pipeline.kafka.sender import send
    from pipeline.recording.timeline import own_roles
    from pipeline.sending.recording import recorded
    from pipeline.settings import Settings, kind_of

    settings = Settings.load(config)
    if (form := recording.settings.topics.format) != settings.topics.format:
        raise Refusal(f"the recording is in {form}, but topics.format is another; change it")
    multiple = None if speed == "max" else options.POSITIVE(speed)
    roles = own_roles(recording)
    if lacking := [role for role in roles if role not in settings.roles()]:
        raise Refusal(f"the recording has more topics than topics.{kind_of(lacking[0])}; list more")
    parcels = recorded(recording, settings, multiple, keep_timestamps)
    return send(settings, roles, parcels, recording.count(*roles[:1]))
