"""The control that takes a pipeline's models to the features that its settings list."""

from difflib import get_close_matches

from learners import column_name
from pipeline.errors import Refusal
from pipeline.runtime.committed import Committed
from pipeline.stages.controls import ChangeFeatures


def change_of_features(pipeline: Committed, ignore: list[str], use: list[str]) -> ChangeFeatures:
    """It also lets `pipeline` be read with those settings."""
    settings, before = pipeline.settings, pipeline.layout()
    after, layouts = settings.features.layout, []
    if before is None or after is None:
        before = after = []
    if before != after:
        if settings.learner.encoder:
            raise Refusal("an encoder takes fixed features; use another name, or reset")
        layouts = [before, after]
        settings.origin.layouts += layouts
    elif not (ignore or use):
        raise Refusal(
            "the features by position have not changed, or have no names; edit mapping.features or "
            "features.names, or give --ignore or --use (a named value needs only a restart)"
        )
    _check_spelling([*ignore, *use], pipeline)
    removed, added = [n for n in before if n not in after], [n for n in after if n not in before]
    used = [name for name in (*added, *use) if name not in ignore]
    return ChangeFeatures(layouts=layouts, ignore=[*removed, *ignore], use=used)


def _check_spelling(columns: list[str], pipeline: Committed) -> None:
    """Only a mapping that lists all of its columns can tell."""
    if (mapping := pipeline.settings.mapping.features) and not mapping.learn_unlisted:
        names = pipeline.settings.features.names or []
        known = {*mapping.layout.readings, *names, *map(column_name, names)}
        for name in sorted(set(columns) - known):
            near = "".join(f" (did you mean {n}?)" for n in get_close_matches(name, known, 1))
            raise Refusal(f"mapping.features has no column {name}{near}")
