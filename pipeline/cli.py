"""The `weakstream` command."""

import atexit
import gc
import importlib
import pkgutil
from typing import Any

import click

from pipeline import commands, process
from pipeline.errors import ERRORS


class Commands(click.Group):
    """Finds the commands in `pipeline.commands`, and reports their errors in one line."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Runs as the program, so the process is ours to set up."""
        process.calm_the_collector()
        atexit.register(gc.freeze)  # or Python sweeps every library's objects on its way out
        return super().__call__(*args, **kwargs)

    def list_commands(self, ctx: click.Context) -> list[str]:
        names = (module.name for module in pkgutil.iter_modules(commands.__path__))
        return sorted(name.replace("_", "-") for name in names if not name.startswith("_"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        module = importlib.import_module(f"{commands.__name__}.{cmd_name.replace('-', '_')}")
        command: click.Command = module.command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly, as `weakstream tail | head` expects
        except click.BadParameter as error:
            error.ctx = None  # no usage text around the cause
            raise
        except ERRORS as error:
            raise click.ClickException(" ".join(str(error).splitlines())) from error


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="weakstream")
def main() -> None:
    """Learn a classifier from Kafka streams whose labels are scarce, late or never come."""
