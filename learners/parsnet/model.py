"""The ParsNet class: settings, and the chores that its compiled loop leaves to Python."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from learners.base import Learner
from learners.compiled import Array
from learners.parsnet import digest, loop, neighbours, paper
from learners.parsnet.recipe import Recipe, default_recipe, published_recipe
from learners.parsnet.state import (
    State,
    flatten,
    layout,
    new_scratch,
    new_state,
    rebuild,
    with_classes,
    with_room,
)
from learners.rows import Rows

if TYPE_CHECKING:
    from torch import nn


@dataclass(kw_only=True, eq=False)
class ParsNet(Learner):
    """A self-evolving network for a drifting stream with few labels.

    >>> model = ParsNet(random_state=0).partial_fit([[0, 1], [9, 8]] * 10, ["low", "high"] * 10)
    >>> model.predict([[1, 1], [8, 8]]).tolist()
    ['low', 'high']
    """

    paper: bool = False
    """Use the paper's configuration: see `published`."""
    agmm: bool = True
    """False puts one Gaussian in place of the mixture."""
    evolve: bool = True
    """False fixes the width."""
    slash: bool = True
    """False drops self-labelling, the hedge and augmentation."""
    use_unlabelled: bool = True
    """False learns nothing from unlabelled rows but the scale of each feature."""

    @classmethod
    def published(cls, **settings: Any) -> Self:
        """The configuration that reproduces the paper's figures."""
        return cls(paper=True, **settings)

    # Quoted, since `inspect.signature` evaluates it, and torch is imported only on a call.
    def to_torch(self) -> "nn.Module":  # noqa: UP037
        """A frozen copy that maps raw rows, or the encoder's output, to logits for `classes_`."""
        from learners.parsnet.export import FrozenParsNet

        if not self._classes:
            raise ValueError("the model has seen no label, so there is nothing to export")
        return FrozenParsNet(self._state, self._in_order()[1]).eval()

    def _recipe(self, features: int) -> Recipe:
        recipe = published_recipe(features) if self.paper else default_recipe(features)
        return recipe._replace(
            components=recipe.components if self.agmm else 1,
            evolves=self.evolve,
            slash=self.slash,
            uses_unlabelled=self.use_unlabelled,
            spreads=recipe.spreads and self.use_unlabelled and self.keep_rows,
            keeps_rows=self.keep_rows,
            reach=recipe.reach if self.keep_rows else 0,
            # A component starts at a row, so it must start well away from it.
            jitter=recipe.jitter if self.keep_rows else recipe.first_variance**0.5,
        )

    def _start(self, n_features: int) -> None:
        self._adopt(new_state(self._recipe(n_features), n_features, self._seed))

    def _adopt(self, state: State) -> None:
        self._state, self._scratch = state, new_scratch(state)

    def _make_room(self, n_classes: int) -> None:
        self._adopt(with_classes(self._state, n_classes))

    def _run(self, rows: Rows, gate: Array) -> None:
        done, chores = 0, self._state.clock["chore"]
        while done < len(rows.ops):
            done = loop.run(self._state, self._scratch, rows, gate, done)
            if chore := chores[0]:
                chores[0] = 0
                self._attend(chore)

    def _attend(self, chore: int) -> None:
        if chore & (loop.ROOM | loop.BATCH):
            self._adopt(with_room(self._state))
        state = self._state
        if chore & loop.BATCH:
            paper.learn_batch(state, self._scratch)
        if chore & loop.DIGEST:
            digest.digest(state, self._scratch)
        if chore & (loop.BATCH | loop.DIGEST):
            state.inbox.rows[: state.clock["waiting"][0]] = 0
            state.clock["waiting"] = 0
        if chore & loop.RECODE:
            digest.refresh(state, self._scratch)
        if chore & loop.SWEEP:
            neighbours.spread(state.graph, self._scratch.search, state.net.tally["classes"][0])

    def _release(self, seat: int) -> None:
        if seat >= 0:
            self._state.notes.occupied[seat] = False

    def _dump(self) -> dict[str, Array]:
        return flatten(self._state)

    def _restore(self, arrays: dict[str, Array]) -> None:
        # The kernels check no types, so arrays laid out by another build must not reach them.
        expected = flatten(new_state(self._recipe(1), 1, 0))
        if layout(arrays) != layout(expected):
            raise ValueError("the stored ParsNet is not laid out as this release's is")
        self._adopt(rebuild(arrays))

    def _describe(self) -> dict[str, float]:
        if not self._started:
            return {"width": 0, "components": 0, "drifts": 0}
        state = self._state
        return {
            "width": int(state.net.tally["units"][0]) - 1,
            "components": int(state.mixture.tally["size"][0]),
            "drifts": int(state.watch["drifts"][0]),
        }
