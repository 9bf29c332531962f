"""What a new stream's model starts as: a fresh learner, or a copy of a model file."""

from functools import cache
from pathlib import Path

import learners
from learners import Alignment, Learner, Spellings, open_encoder
from pipeline.errors import Refusal
from pipeline.settings import Settings

LISTED = 8
MOOT = "learner.start_from is only for new streams, and does not change a model that exists"


def new_learner(settings: Settings, section: str = "learner") -> Learner:
    """`section` is where the user wrote these settings, for messages."""
    chosen, text_model = settings.learner, settings.features.text_model
    fresh = learners.KINDS[chosen.kind](
        random_state=chosen.seed,
        encoder=chosen.encoder,
        text_model=text_model,
        keep_rows=chosen.keep_rows,
        max_classes=chosen.max_classes,
    )
    if not chosen.start_from:
        return named(fresh, settings)
    saved = learners.loads(_content(chosen.start_from.absolute()), chosen.encoder, text_model)
    same_encoder = bool(saved.encoder) == bool(fresh.encoder)  # `loads` has compared the files
    if _title(saved) != _title(fresh) or saved.keep_rows != fresh.keep_rows or not same_encoder:
        raise Refusal(
            f"{section}.start_from holds a {_title(saved)} with keep_rows={saved.keep_rows} "
            f"and encoder={saved.encoder}; set {section}.kind, keep_rows and encoder to match"
        )
    if bool(saved.text_model) != bool(text_model):  # `loads` has compared the weights
        raise Refusal(
            f"{section}.start_from holds a model with text_model={saved.text_model}; "
            "set features.text_model to match"
        )
    saved.max_classes = chosen.max_classes
    saved.spell_classes()
    return named(saved, settings)


def named(learner: Learner, settings: Settings) -> Learner:
    """A learner that has no names for its features takes those of the settings."""
    names = settings.stored_layout
    if names is not None and names_of(learner) is None and _features(learner) in (None, len(names)):
        learner.name_features(names)
    return learner


def with_model_names(settings: Settings) -> Settings:
    """Where the settings name no feature, events must have those of `start_from`, in its order."""
    file = settings.learner.start_from
    if settings.features.layout is not None or not (file and file.exists()):
        return settings
    return settings.changed(features={"names": names_of(new_learner(settings)) or None})


def names_of(learner: Learner) -> list[str] | None:
    return learner.feature_names_in_.tolist() if hasattr(learner, "feature_names_in_") else None


def alignment(learner: Learner, names: list[str] | None) -> Alignment | None:
    """From rows whose features have these names to the learner's own, if those are others."""
    own = names_of(learner)
    return None if names is None or own is None or own == names else Alignment(names, own)


def given(settings: Settings) -> tuple[int | None, list[str]]:
    """The width, if it is fixed, and the classes that every stream has from its start."""
    learner, layout = new_learner(settings), settings.stored_layout
    widths = {
        "features.count": settings.features.count if layout is None else len(layout),
        "learner.start_from": _width(learner, settings, "learner"),
        "learner.encoder": open_encoder(learner.encoder).n_features if learner.encoder else None,
    }
    if settings.challenger:
        challenger = new_learner(settings.as_challenger(), "challenger")
        widths["challenger.start_from"] = _width(challenger, settings, "challenger")
    found = {width for width in widths.values() if width is not None}
    if len(found) > 1:
        counts = ", ".join(f"{name} has {n}" for name, n in widths.items() if n is not None)
        raise Refusal(f"the settings disagree on the number of features: {counts}")
    classes = learner.classes_.tolist()
    spellings = Spellings(classes)
    classes += [name for name in settings.labels.declared if spellings.find(name) is None]
    if settings.labels.declared and len(classes) > (limit := settings.learner.max_classes):
        raise Refusal(
            f"[labels] makes {len(classes)} classes; raise learner.max_classes from {limit}"
        )
    return found.pop() if found else None, classes


def lacking(learner: Learner, settings: Settings) -> list[str]:
    """Those of a learner's features that no event can have. A named number would do for one."""
    mapping, layout = settings.mapping.features, settings.features.layout
    if layout is None or (mapping.learn_unlisted if mapping else not layout):
        return []
    offered = set(layout).union(learner.ignored_, *settings.origin.layouts)
    names = names_of(learner) or ()
    return [name for name in names if offered.isdisjoint((name, learners.column_name(name)))]


def _width(learner: Learner, settings: Settings, section: str) -> int | None:
    """The width that a model file needs events to have. None, if it finds its features by name."""
    if missing := lacking(learner, settings):
        raise Refusal(
            f"{section}.start_from has features that the settings do not: "
            f"{', '.join(missing[:LISTED])}; give them the same names in both"
        )
    by_name = alignment(learner, settings.stored_layout)
    return None if by_name else _features(learner)


def _features(learner: Learner) -> int | None:
    return getattr(learner, "n_features_in_", None)


def _title(learner: Learner) -> str:
    return type(learner).__name__ + ".published()" * getattr(learner, "paper", False)


@cache
def _content(path: Path) -> bytes:
    """Read once, so that all of a worker's streams start alike even if the file is replaced."""
    return path.read_bytes()
