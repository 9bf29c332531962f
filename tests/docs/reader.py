"""Someone who types a section's commands, in order, in a folder of their own."""

import re
import shlex
import signal
import subprocess
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from click.testing import CliRunner

from tests.support.deployment import eventually
from tests.support.programs import environment, run

ADDRESS = r"[\w.-]+:\d{2,5}\b"


class Reader:
    """Each method takes the next example, which must hold `words`, and adds `more` to its end."""

    def __init__(self, examples, stack):
        self.left, self.stack = list(examples), stack
        self.stand_ins = {}
        """What to type in place of the page's addresses and topics."""

    def call(self, words, more="", keys=None):
        """Runs one of our programs in this process, which saves its start-up. Returns stdout."""
        command, shown = self._next(words, more)
        command = re.sub("^weakstream ", "python -m pipeline.cli ", command)
        module, *arguments = shlex.split(command.removeprefix("python -m "))
        is_package = find_spec(module).submodule_search_locations
        main = import_module(f"{module}.__main__" if is_package else module).main
        result = CliRunner().invoke(main, arguments, input=keys, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        assert _shows(result.output, shown), result.output
        return result.stdout

    def shell(self, words, more=""):
        """Runs any command to its end. Returns the output."""
        command, shown = self._next(words, more)
        output = run("bash", "-ec", f"exec 2>&1; {command}", env=environment()).stdout
        assert _shows(output, shown), output
        return output

    def start(self, words, more=""):
        """Leaves a command running, as in another terminal."""
        command, shown = self._next(words, more)
        self.stack.callback((terminal := Terminal(command, Path(f"{len(self.left)}.log"))).kill)
        terminal.wait_until(lambda: _shows(terminal.output, shown))
        return terminal

    def _next(self, words, more):
        example = self.left.pop(0)
        assert words in example.command, f"{example.page} has another command here"
        command = example.command
        for written, ours in self.stand_ins.items():
            command = command.replace(written, ours)
        ours = re.findall(ADDRESS, " ".join(self.stand_ins.values()))
        foreign = set(re.findall(ADDRESS, command)) - set(ours)
        assert not foreign, "an example's address needs a stand-in"
        return f"{command} {more}", example.shown


class Terminal:
    def __init__(self, command, log):
        self.log = log
        with log.open("w") as file:
            self.process = subprocess.Popen(
                ["bash", "-c", f"exec {command}"], stdout=file, stderr=file, env=environment()
            )

    @property
    def output(self):
        return self.log.read_text()

    def wait_until(self, probe):
        """The probe's first true value, while the command runs. It may have to compile first."""

        def checked():
            assert self.process.poll() is None, self.output
            return probe()

        return eventually(checked, 600)

    def url(self, page):
        return self.wait_until(lambda: re.search(rf"The {page} is at (\S+)\n", self.output))[1]

    def press_ctrl_c(self):
        self.process.send_signal(signal.SIGINT)
        assert self.process.wait(120) == 0, self.output

    def kill(self):
        self.process.kill()
        self.process.wait()


def _shows(output, lines):
    """Whether the output has these lines, whatever its ports."""
    return all(re.sub(ADDRESS, "", line) in re.sub(ADDRESS, "", output) for line in lines)
