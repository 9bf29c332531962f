"""A learner's settings and state, and their form in a model file."""

import os
import secrets
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from learners.encoder import Encoder, open_encoder
from learners.encoder.text import TextModel, open_text_model
from learners.engine import Engine
from learners.estimator import Estimator
from learners.features.matrix import MAX_FEATURES, as_floats
from learners.features.packing import Packed
from learners.inputs.feed import Feed
from learners.inputs.state import Inputs
from learners.labels import Classes
from learners.reading import Layout
from learners.rows import Shape
from learners.spelling import Label
from learners.storage import parts
from learners.storage.files import Arrays, Meta


@dataclass(kw_only=True, eq=False)
class Stateful[E: Engine = Engine](Estimator, ABC):
    """Private to `Learner`, which adds the verbs."""

    random_state: int | None = None
    missing_label: Label | None = None
    """A label that means unlabelled, besides None, NaN and the usual blanks, such as "?"."""
    encoder: str | os.PathLike[str] | None = None
    """A file from `weakstream fit-encoder`, or an exported torch model, that rows pass through."""
    text_model: str | os.PathLike[str] | None = None
    """A pretrained model that embeds free text: a hub name or a folder."""
    keep_rows: bool = True
    """False retains no raw row after warm-up."""
    max_classes: int = 256

    def __post_init__(self) -> None:
        """Forget everything. An override checks its own settings, and calls this."""
        if self.max_classes < 1:
            raise ValueError(f"max_classes is {self.max_classes}; it must be at least 1")
        super().__post_init__()
        self._seed = secrets.randbits(63) if self.random_state is None else int(self.random_state)
        self._encoder: Encoder | None = open_encoder(self.encoder) if self.encoder else None
        self._embed: TextModel | None = (
            open_text_model(self.text_model) if self.text_model else None
        )
        self._feed: Feed[E]
        self._width: int | None = None  # raw features; None until the first row
        self._layout, self._classes, self._labels = Layout(), Classes(), 0
        self._weights = 0.0, 0  # the total and the count of those that were given

    @abstractmethod
    def _new_engine(self, shape: Shape) -> E:
        """For rows of this shape, seeded by `self._seed`."""

    @property
    def _takes_tokens(self) -> bool:
        """If not, the engine is given a few features for each column that is not a number."""
        return False

    @property
    def _started(self) -> bool:
        return self._width is not None

    @property
    def _engine(self) -> E:
        return self._feed.engine

    def _encode(self, packed: Packed) -> Packed:
        return Packed(self._encoder(as_floats(packed.X)), *packed[1:]) if self._encoder else packed

    def _new_inputs(self, features: int) -> Inputs:
        return Inputs.new(features, self._embed.width if self._embed else 0, bool(self._encoder))

    def _dump(self) -> tuple[list[tuple[str, int]], Arrays]:
        return parts.dump(self._feed.parts() if self._started else {})

    def _snapshot(self) -> tuple[Meta, Arrays]:
        versions, arrays = self._dump()
        module = type(self).__module__
        settings = {
            name: value.item() if isinstance(value, np.generic) else value
            for name, value in self.get_params().items()
        }
        for name in ("encoder", "text_model"):
            settings[name] = settings[name] and os.fspath(settings[name])
        meta = {
            "learner": type(self).__name__,
            "module": None if module.startswith("learners.") else module,
            "parts": versions,
            "settings": settings,
            "text_model": self._embed and self._embed.identity,
            "encoder": self._encoder and self._encoder.identity,
            "seed": self._seed,
            "width": self._width,
            **self._layout.settings(),
            "classes": self._classes.heads,
            "retired": self._classes.retired,
            "declared": self._classes.declared,
            "weights": self._weights,
            "labels": self._labels,
        }
        return meta, arrays

    @classmethod
    def _from_snapshot(cls, meta: Meta, arrays: Arrays, **paths: Any) -> Self:
        """`paths` say where the encoder and the text model are now."""
        model = cls(**meta["settings"] | paths)
        for name, opened in (("encoder", model._encoder), ("text_model", model._embed)):
            if (identity := opened and opened.identity) != meta.get(name):
                what = name.replace("_", " ")
                raise ValueError(
                    f"the model was trained with {what} {meta.get(name) or 'none'}, but is given "
                    f"{identity or 'none'}: supply the same {what}, or start a new model"
                )
        width = meta["width"] if meta["parts"] else None
        names, classes = meta["names"], meta["classes"]
        parts.require(width is None or 0 <= width <= MAX_FEATURES, "the width")
        parts.require(names is None or width in (None, len(names)), "the features' names")
        model._classes = Classes(classes, meta.get("declared", ()), meta.get("retired", ()))
        seen, count = model._classes.seen, len(classes) - len(model._classes.retired)
        is_sound = len(set(seen)) == len(seen) == count and set(classes) == set(seen) - {None}
        parts.require(is_sound and (width is not None or not classes), "the classes")
        model._seed, model._labels, model._width = int(meta["seed"]), int(meta["labels"]), width
        model._layout = Layout.of(meta)
        total, count = meta.get("weights", model._weights)
        model._weights = float(total), int(count)
        if width is not None:
            features = model._encode(Packed(np.zeros((1, width), np.float32))).X.shape[1]
            stored = parts.Stored(dict(meta["parts"]), arrays)
            inputs = model._new_inputs(features).restored(stored)
            model._feed = Feed(inputs, model._new_engine(inputs.shape), len(classes))
            if unknown := stored.versions.keys() - model._feed.parts().keys():
                raise ValueError(f"the model has a part {min(unknown)!r}: upgrade Weakstream")
            model._feed.restore(stored)
        return model
