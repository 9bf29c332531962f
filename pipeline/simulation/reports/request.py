"""What `evaluate` and `replay` do alike: compare, then print and write what was asked for."""

import json
import shlex
from collections.abc import Callable, Mapping
from copy import replace
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import click
from click.core import ParameterSource

from pipeline.atomic import writing
from pipeline.errors import Refusal
from pipeline.settings import Settings
from pipeline.simulation.comparison import Choices, Contender, Figures, compare, summary
from pipeline.simulation.reports import display
from pipeline.simulation.trial import Result, Watcher

CONDITIONS = {
    "labelled": "Share of rows labelled",
    "warm_up": "Rows labelled at the start",
    "delay": "Label delay, in rows",
    "delay_column": "Label delay, from the column",
    "hold_out": "Held out",
    "answer_every": "An answer every",
}


@dataclass(frozen=True)
class Request:
    """The values of the options that both commands take."""

    learners: list[str]
    budgets: list[str]
    strategies: list[str]
    opening: int | None
    silence: str | None
    threshold: dict[str, float]
    precision: dict[str, float]
    share: dict[str, float]
    seed: int | None
    seeds: int
    report: Path | None
    predictions: Path | None
    as_json: bool

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> Self:
        return cls(**{field.name: given[field.name] for field in fields(cls)})

    def contenders(self, base: Settings, windows: list[int]) -> list[Contender]:
        first = base.learner.seed if self.seed is None else self.seed
        seeds = range(first, first + self.seeds)
        found = Choices(self.learners, self.strategies, self.budgets, windows, seeds).contenders(
            self._over(base)
        )
        if self.predictions and len(found) * self.seeds > 1:
            raise Refusal("--predictions takes one learner, budget, strategy, window and seed")
        return found

    def _over(self, base: Settings) -> Settings:
        """With --silence no producer is waited for, since a file holds all of its labels."""
        rules = {"threshold": self.threshold, "precision": self.precision, "share": self.share}
        if any(rules.values()):
            base = replace(base, predictions=Settings.of(predictions=rules).predictions)
        if self.silence is not None:
            labels = Settings.of(labels=dict(base.labels) | {"silence": self.silence}).labels
            base = replace(base, labels=labels, join=replace(base.join, max_label_lag=0))
        if self.opening is not None:
            base = replace(base, queries=replace(base.queries, opening=self.opening))
        return base

    def carry_out(
        self,
        run: Callable[[Settings, int | None, Watcher], Result],
        contenders: list[Contender],
        source: Path,
        about: str,
        rows: int | None,
        findings: Figures | None = None,
    ) -> None:
        """`findings` about the source join the figures."""
        # Outputs are opened first, so that a bad path wastes no run.
        with writing(self.report, source) as page, writing(self.predictions, source) as lines:
            results = compare(run, contenders, Watcher(predictions=lines, models=bool(page)), rows)
            figures = summary(results) | (findings or {})
            if page:
                from pipeline.simulation.reports.page import render

                text = render(source.name, about, results, figures, _conditions(figures))
                page.write(text.encode(errors="replace"))
        if self.as_json:
            click.echo(json.dumps(figures, indent=2))
        else:
            display.show(figures)


def _conditions(figures: Figures) -> dict[str, str]:
    """What it takes to run the comparison again. Files go by their names alone."""
    context, words = click.get_current_context(), list[str]()
    for param in context.command.params:
        if context.get_parameter_source(param.name or "") == ParameterSource.COMMANDLINE:
            value = context.params[param.name or ""]
            if isinstance(param, click.Option) and param.is_flag:
                words.append((param.opts if value else param.secondary_opts)[0])
                continue
            many = [f"{k}={v}" for k, v in value.items()] if isinstance(value, dict) else value
            for one in many if isinstance(many, list) else [many]:
                words += [
                    *param.opts[:1] * isinstance(param, click.Option),
                    str(getattr(one, "name", one)),
                ]
    given = {
        name: context.params[name] for name in CONDITIONS if context.params.get(name) is not None
    }
    if "labelled" in given:
        given["labelled"] = f"{100 * given['labelled']:g}%"
    if "delay_column" in given:
        del given["delay"]
    return {
        "Rows": f"{figures['rows']:,.0f}",
        **({} if "labelled" in given else {"Labels and their delays": "As recorded"}),
        **{CONDITIONS[name]: str(value) for name, value in given.items()},
        "Seeds": ", ".join(str(own["seed"]) for own in figures["seeds"]),
        "Command": shlex.join(["weakstream", context.info_name or "", *words]),
    }
