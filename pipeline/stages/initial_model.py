"""What a new stream's model starts as: a fresh learner, or a copy of a model file."""

import learners
from learners import Learner, Spellings, open_encoder
from pipeline.errors import Refusal
from pipeline.settings import Settings


def new_learner(settings: Settings) -> Learner:
    chosen, text_model = settings.learner, settings.features.text_model
    fresh = learners.KINDS[chosen.kind](
        random_state=chosen.seed,
        encoder=chosen.encoder,
        text_model=text_model,
        keep_rows=chosen.keep_rows,
        max_classes=chosen.max_classes,
    )
    if not chosen.start_from:
        return fresh
    saved = learners.load(chosen.start_from, chosen.encoder, text_model)
    same_encoder = bool(saved.encoder) == bool(fresh.encoder)  # `load` has compared the files
    if type(saved) is not type(fresh) or saved.keep_rows != fresh.keep_rows or not same_encoder:
        raise Refusal(
            f"learner.start_from holds a {type(saved).__name__} with keep_rows={saved.keep_rows} "
            f"and encoder={saved.encoder}; set learner.kind, keep_rows and encoder to match"
        )
    if bool(saved.text_model) != bool(text_model):  # `load` has compared the weights
        raise Refusal(
            f"learner.start_from holds a model with text_model={saved.text_model}; "
            "set features.text_model to match"
        )
    saved.max_classes = chosen.max_classes
    saved.spell_classes()
    return saved


def given(settings: Settings) -> tuple[int | None, list[str]]:
    """The width, if it is fixed, and the classes that every stream has from its start."""
    learner = new_learner(settings)
    widths = {
        "features.count": settings.features.count,
        "learner.start_from": getattr(learner, "n_features_in_", None),
        "learner.encoder": open_encoder(learner.encoder).n_features if learner.encoder else None,
    }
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
