"""The ParsNet class: its settings, and which engine they choose."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from learners.base import Learner
from learners.ensemble.context import Spec
from learners.ensemble.engine import Ensemble
from learners.kernels.arrays import Array
from learners.parsnet import state
from learners.parsnet.engine import Paper
from learners.parsnet.hyperparameters import Switches
from learners.rows import Shape

if TYPE_CHECKING:
    from torch import nn


@dataclass(kw_only=True, eq=False)
class ParsNet(Learner[Ensemble | Paper]):
    """An ensemble around a self-evolving network, for a drifting stream with few labels.

    >>> model = ParsNet(random_state=0).partial_fit([[0, 1], [9, 8]] * 10, ["low", "high"] * 10)
    >>> model.predict([[1, 1], [8, 8]]).tolist()
    ['low', 'high']
    """

    paper: bool = False
    """Run the paper's network alone: see `published`."""
    agmm: bool = True
    """False puts one Gaussian in place of the mixture."""
    evolve: bool = True
    """False fixes the width."""
    slash: bool = True
    """False drops self-labelling, the hedge and augmentation."""
    use_unlabelled: bool = True
    """False learns nothing from unlabelled rows but the scale of each feature."""

    figures = ("width", "components", "drifts", "tokens", "trees")

    @classmethod
    def published(cls, **settings: Any) -> Self:
        """The paper's network and schedule with no other member, which gives its figures."""
        return cls(paper=True, **settings)

    # Quoted, since `inspect.signature` evaluates it, and torch is imported only on a call.
    def to_torch(self) -> "nn.Module":  # noqa: UP037
        """A frozen copy that maps raw rows, or the encoder's output, to logits for `classes_`."""
        with self._lock:
            if not self._classes.seen:
                raise ValueError("the model has seen no label, so there is nothing to export")
            if self._classes.retired or self._layout.hidden:
                raise ValueError("merged classes and ignored columns cannot be exported to torch")
            if len((inputs := self._feed.inputs).named) or inputs.embedding:
                raise ValueError("only a model of numbers by position can be exported to torch")
            return self._engine.to_torch(inputs, self._classes.numbers).eval()

    @property
    def _takes_tokens(self) -> bool:
        return not self.paper

    def _weigh(self, sample_weight: Any, n: int) -> Array:
        if self.paper:
            raise ValueError("the paper's schedule takes no sample_weight; ParsNet() does")
        return super()._weigh(sample_weight, n)

    def _new_engine(self, shape: Shape) -> Ensemble | Paper:
        switches = Switches(*map(bool, (self.agmm, self.evolve, self.slash, self.keep_rows)))
        if self.paper:
            return Paper(state.Spec(shape.features, self._seed, switches))
        spec = Spec(shape.features, self._seed, switches, bool(self.use_unlabelled))
        return Ensemble(spec.shaped(shape))
