"""The ensemble's members."""

from pkgutil import resolve_name

from learners.ensemble.member import Member

# Model files know a member by the name on the left, so that never changes.
_CLASSES = {
    "network": "network:Network",
    "neighbours": "neighbours:Neighbours",
    "slow_line": "lines:SlowLine",
    "fast_line": "lines:FastLine",
    "clusters": "clusters:Clusters",
    "tokens": "tokens:Regression",
    "trees": "trees:Trees",  # after the tokens, whose evidence they use
    "words": "words:Words",
}

MEMBERS: dict[str, type[Member]] = {
    name: resolve_name(f"{__name__}.{path}") for name, path in _CLASSES.items()
}
