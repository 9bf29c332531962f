"""What `evaluate` and `replay` do alike: compare, then print and write what was asked for."""

import json
from collections.abc import Callable, Mapping
from copy import replace
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import click

from pipeline.atomic import writing
from pipeline.errors import Refusal
from pipeline.settings import Settings
from pipeline.simulation.comparison import Choices, Contender, Figures, compare, summary
from pipeline.simulation.reports import display
from pipeline.simulation.trial import Result, Watcher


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

                page.write(render(source.name, about, results, figures).encode(errors="replace"))
        if self.as_json:
            click.echo(json.dumps(figures, indent=2))
        else:
            display.show(figures)
