"""The `weakstream` command, run in the tests' own process."""

import json

from click.testing import CliRunner

from pipeline.cli import main


class Weakstream:
    def __init__(self, folder):
        self.folder = folder

    def __call__(self, *words, **options):
        result = CliRunner().invoke(main, [*map(str, words), "--json"], **options)
        assert result.exit_code == 0, result.stderr or result.exception
        return json.loads(result.stdout)

    def refusal(self, *words):
        result = CliRunner().invoke(main, list(map(str, words)))
        assert isinstance(result.exception, SystemExit), result.exception
        return result.stderr.splitlines()[-1]

    def predictions(self, *words):
        self(*words, "--predictions", self.folder / "predictions.jsonl")
        return list(map(json.loads, (self.folder / "predictions.jsonl").read_text().splitlines()))
