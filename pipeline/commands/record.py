from datetime import UTC, datetime
from pathlib import Path

import click

from pipeline.commands import _options as options

OFFSET = click.IntRange(0)


@click.command()
@click.argument("file", type=options.NEW_FILE)
@options.config_option
@click.option("--since", metavar="TIME", help="Such as 2024-01-31T09:00Z, or 24h for a day ago.")
@click.option("--until", metavar="TIME", help="Stop before this time, not at the end offsets.")
@click.option("--from-offset", type=OFFSET, metavar="N", help="Start here in every partition.")
@click.option("--to-offset", type=OFFSET, metavar="N", help="Stop before this in every partition.")
@click.option("--samples", is_flag=True, help="Save the models' own log and checkpoints instead.")
@options.as_json
def command(
    file: Path,
    config: Path | None,
    since: str | None,
    until: str | None,
    from_offset: int | None,
    to_offset: int | None,
    samples: bool,
    as_json: bool,
) -> None:
    """Save the input topics to a Parquet file, for `replay`."""
    from pipeline.console import counting, print_counts
    from pipeline.kafka.recorder import Extent, Recorder
    from pipeline.recording.file import write_recording
    from pipeline.settings import Settings

    settings = Settings.load(config)
    extent = Extent(_moment(since), _moment(until), from_offset or 0, to_offset)
    if samples and extent != Extent():
        raise click.BadParameter(
            "it saves the whole log, and takes no range", param_hint="--samples"
        )
    with counting("Records") as advance:
        recorder = Recorder(settings, advance)
        counts = write_recording(
            file, settings, recorder.samples() if samples else recorder.inputs(extent)
        )
    print_counts("Recorded", counts, as_json)


def _moment(text: str | None) -> int | None:
    """Epoch milliseconds, from the same, from ISO 8601 (UTC by default) or from a duration ago."""
    from pipeline.clock import now_ms
    from pipeline.settings import milliseconds

    if text is None:
        return None
    if text.isdecimal() and len(text) in (12, 13):
        return int(text)
    try:
        if text.endswith(("s", "m", "h", "d")):
            return now_ms() - milliseconds(text)
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(
            f"{text!r} is not a time: write 2024-01-31T09:00Z, epoch milliseconds, or 24h"
        ) from None
    return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)
