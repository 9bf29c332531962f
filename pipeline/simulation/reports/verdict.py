"""Which contender won, and whether its seeds support that."""

from statistics import mean, stdev

from scipy.stats import t as student

from pipeline.simulation.comparison import Figures


def verdict(summary: Figures) -> str:
    """By accuracy or, where that hides a rare class, by that class's average precision.

    Contenders meet the same labels under a seed, so the two best are compared seed by seed.
    """
    rare = summary["rare_class"]
    figure = "accuracy" if rare is None else "average_precision"
    what = "accuracy" if rare is None else f"average precision on {rare}"
    scores = [(own["name"], [seed[figure] for seed in own["seeds"]]) for own in summary["results"]]
    ranked = sorted((own for own in scores if None not in own[1]), key=lambda own: -mean(own[1]))
    if not ranked:
        return "No row was scored."
    (best, ours), *others = ranked
    if not others:
        return f"{best} has {mean(ours):.1%} {what}."
    second, theirs = others[0]
    gaps = [100 * (a - b) for a, b in zip(ours, theirs, strict=True)]
    if not any(gaps):
        return f"{best} and {second} tie, with {mean(ours):.1%} {what}."
    lead = f"{best} won, with {mean(ours):.1%} {what}: {mean(gaps):.1f} points over {second}."
    if len(gaps) == 1:
        return f"{lead} One seed cannot show whether that is chance; give --seeds 5."
    margin = student.ppf(0.975, len(gaps) - 1) * stdev(gaps) / len(gaps) ** 0.5
    support = "support that" if mean(gaps) > margin else "do not support that, so it may be chance"
    interval = f"{mean(gaps) - margin:+.1f} to {mean(gaps) + margin:+.1f}"
    return f"{lead} The {len(gaps)} seeds {support}: the 95% interval of the lead is {interval}."
