"""Options that several commands share."""

from pathlib import Path

import click

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

config_option = click.option(
    "--config",
    type=EXISTING_FILE,
    envvar="WEAKSTREAM_CONFIG",
    help="The settings file. Without one, the defaults and WEAKSTREAM_* variables hold.",
)
