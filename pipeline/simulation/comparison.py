"""Runs every combination of the choices over several seeds, and sums up the results."""

from collections.abc import Callable, Sequence
from copy import replace
from dataclasses import dataclass
from itertools import product
from statistics import mean, stdev
from typing import Any, NamedTuple

from learners import class_key, near_twins
from pipeline.console import counting
from pipeline.settings import Settings
from pipeline.simulation.metrics import ratio
from pipeline.simulation.trial import Result, Watcher
from pipeline.stages.learn.ranking import rare_class

type Figures = dict[str, Any]


class Contender(NamedTuple):
    """One combination of choices, with its settings under each seed."""

    window: int | None
    seeded: list[Settings]


@dataclass(frozen=True)
class Choices:
    """The values to compare. Where there are none, the base settings hold."""

    learners: Sequence[str] = ()
    strategies: Sequence[str | None] = ()
    budgets: Sequence[str] = ()
    windows: Sequence[int | None] = ()
    seeds: Sequence[int] = ()

    def contenders(self, base: Settings) -> list[Contender]:
        """Checks every value, so that a wrong one is refused before anything runs."""
        found = []
        for kind, budget, strategy, window in product(
            self.learners or [base.learner.kind],
            self.budgets or [str(base.queries.budget)],
            self.strategies or [base.queries.strategy],
            self.windows or [None],
        ):
            queries = base.queries.model_dump() | {"budget": budget, "strategy": strategy}
            learner = base.learner.model_dump() | {"kind": kind}
            if self.learners:
                learner["start_from"] = None  # a model file would override the kind
            seeded = []
            for seed in self.seeds or [base.learner.seed]:
                own = Settings.of(learner=learner | {"seed": seed}, queries=queries)
                seeded.append(replace(base, learner=own.learner, queries=own.queries))
            found.append(Contender(window, seeded))
        return found


def compare(
    run: Callable[[Settings, int | None, Watcher], Result],
    contenders: list[Contender],
    watcher: Watcher,
    rows: int | None,
) -> list[list[Result]]:
    """Each contender's results by seed. Only the first seed's model is watched."""
    trials = sum(len(contender.seeded) for contender in contenders)
    results: list[list[Result]] = []
    with counting("Rows", rows and rows * trials) as advance:
        first = replace(watcher, advance=advance)
        later = replace(first, models=False)
        for window, seeded in contenders:
            results.append(
                [run(one, window, later if i else first) for i, one in enumerate(seeded)]
            )
    return results


def name_of(result: Result) -> str:
    """Such as "mpart, 1/500 explorer, window 1h"."""
    budget = result.settings.queries.budget
    asking = f"{budget} {result.strategy}" if budget.queries else ""
    window = f"window {result.window}" if result.window else ""
    return ", ".join(filter(None, (result.settings.learner.kind, asking, window)))


def summary(results: list[list[Result]]) -> Figures:
    """The first contender's figures, and under `results` those of all."""
    first = results[0][0]
    rare = rare_class(dict(zip(first.classes.names, first.confusion.support, strict=False)))
    every = [_contender_figures(seeds, rare) for seeds in results]
    about = {
        "rare_class": rare,
        "silence": first.settings.labels.silence,
        "near_twins": list(near_twins(first.classes.names)),
        "unknown_classes": _unknown_classes(first),
        "windows": first.delays.caught,
        "refused": dict(first.refused),
    }
    return every[0] | about | {"results": every}


def _unknown_classes(result: Result) -> list[str]:
    """Those that have a threshold, and never came."""
    return sorted(result.settings.predictions.rules.keys() - map(class_key, result.classes.names))


def _contender_figures(seeds: list[Result], rare: str | None) -> Figures:
    first, runs = seeds[0], list(map(_figures, seeds))
    accuracies = [run["accuracy"] for run in runs if run["accuracy"] is not None]
    return {
        "name": name_of(first),
        "learner": first.settings.learner.kind,
        "strategy": first.strategy,
        "budget": str(first.settings.queries.budget),
        "window": first.window or None,
        "scored_on": "stream" if first.held_out is None else "hold-out",
        **_mean(runs),
        "accuracy_sd": stdev(accuracies) if len(accuracies) > 1 else None,
        "seeds": [
            {"seed": result.settings.learner.seed, "accuracy": run["accuracy"]}
            | (
                {}
                if rare is None
                else {"average_precision": run["classes"].get(rare, {}).get("average_precision")}
            )
            for result, run in zip(seeds, runs, strict=True)
        ],
    }


def _figures(result: Result) -> Figures:
    confusion, probabilities = result.confusion, result.probabilities
    classes = confusion.by_class(result.classes.names)
    for name, own in classes.items():
        number = result.classes.names.index(name)
        own["average_precision"] = probabilities.average_precision(number, confusion)
    ranked = sorted((own for own in classes.values() if own["rows"]), key=lambda own: own["rows"])
    return {
        "rows": result.rows,
        "scored": confusion.total,
        "abstained": int(confusion.abstained.sum()),
        "labels": result.labels,
        "doubted": result.doubted,
        "silent": result.silent,
        "queries": result.queries,
        "opening_queries": result.opening,
        "answers": result.answers,
        "accuracy": confusion.accuracy,
        "balanced_accuracy": confusion.balanced_accuracy,
        "kappa": confusion.kappa,
        "average_precision": _mean(
            [own["average_precision"] for own in (ranked[:1] if len(ranked) == 2 else ranked)]
        ),
        "log_loss": probabilities.log_loss,
        "stream_accuracy": result.scores.confusion.accuracy,
        "queried_accuracy": result.queried.accuracy,
        "baselines": {
            "majority": confusion.majority,
            "no_change": result.scores.no_change if result.held_out is None else None,
        },
        "classes": classes,
        "rows_per_second": ratio(result.rows, result.seconds),
    }


def _mean(values: list[Any]) -> Any:
    """The mean of figures, or of nested dictionaries of them, over the seeds that have each."""
    values = [value for value in values if value is not None]
    if values and isinstance(values[0], dict):
        names = dict.fromkeys(name for value in values for name in value)
        return {name: _mean([value.get(name) for value in values]) for name in names}
    return mean(values) if values else None
