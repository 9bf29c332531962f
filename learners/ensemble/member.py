"""The one interface of the ensemble's members."""

from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

from learners.ensemble.context import Context, Spec
from learners.kernels.arrays import Array, Floats
from learners.kernels.compiler import kernel
from learners.rows import Change, Choice
from learners.storage.parts import Part, Stored, grown
from learners.tokens import Tokens

if TYPE_CHECKING:
    from torch import nn

NOT_STORED = -1
UNLEARNED = 0.05  # the probability at which a label that is taken back has nearly gone
LONGEST_GAP = 1000  # rows between labels; a longer wait should count as no more drift


class Lesson(NamedTuple):
    """A row to learn, and what the loop has done with it. The clock has counted it."""

    raw: Floats
    x: Floats
    """Scaled, and ending in 1."""
    tokens: Tokens
    label: int
    """Its class, or UNLABELLED."""
    weight: float
    """How much the label counts."""
    key: int
    late: bool
    """It was met before, without its label."""
    gap: int
    """Rows since the label before."""
    slot: int
    """Where it is among the stored rows, or NOT_STORED."""
    among_unlabelled: bool
    """Unlabelled rows are being stored as well."""
    scored: bool
    """The members have just scored it."""
    judged: bool
    """The blend has judged their scores by its label."""
    wrong: bool
    """The blend was wrong then."""
    new_era: bool
    """The inputs have just changed wholesale."""
    forget_before: int
    """After a drift, the stored rows that were born before this no longer count. Otherwise 0."""
    rehearsed: bool
    """It is a stored row of a class that has stopped coming, and has no tokens."""


@kernel
def retraction(raw: Floats, x: Floats, tokens: Tokens, label: int, key: int) -> Lesson:
    """The lesson of a label to take back, whose row the members have just scored."""
    return Lesson(
        raw, x, tokens, label, -1.0, key, True, 0, NOT_STORED, False, True, False, False, False, 0,
        False,
    )  # fmt: skip


@kernel
def bounded(weight: float, probability: float) -> float:
    """A step back shrinks once the label seems unlikely, or a burst of them would never end."""
    return weight if weight >= 0 else weight * min(probability / UNLEARNED, 1.0)


class Member(Part):
    """A mixin for a named tuple that holds a member's state.

    `score`, `learn`, `unlearn`, `maintain` and `overrules` are compiled into the loop, and allocate
    nothing. By default it is `grown` by making a `new` one and copying each old array into its
    corner. A member may join a stored model at any age, so it must cope with a context that is
    older than itself.
    """

    __slots__ = ()

    slow_to_adapt: ClassVar[bool] = False
    """If so, it loses its weight when the inputs change wholesale, until labels restore it."""
    grows_with_rows: ClassVar[bool] = False
    """If so, it is also made anew when `Spec.slots` grows."""
    torch_inputs: ClassVar[tuple[str, ...]] = ("scaled",)
    """What its frozen form takes: any of given, numbers (conditioned), scaled and evidence."""

    @classmethod
    def weight(cls, spec: Spec) -> float:
        """Its first weight, beside the others'. With 0, such a model does without it."""
        raise NotImplementedError

    @classmethod
    def new(cls, spec: Spec) -> Self:
        raise NotImplementedError

    def score(self, context: Context, x: Floats, tokens: Tokens, logits: Floats) -> None:
        """Fill in the log-odds of each class for the row in hand. No state may change."""
        raise NotImplementedError

    def learn(self, context: Context, lesson: Lesson) -> None:
        """Called once for each row that is learned, with a label or without."""
        raise NotImplementedError

    def unlearn(self, context: Context, lesson: Lesson) -> None:
        """Take back a label, just after scoring its row. Among the stored rows it has no weight."""

    def to_torch(self, context: Context) -> nn.Module:
        """`score`, frozen, for scaled rows that lack the last 1, unless `torch_inputs` differs."""
        raise NotImplementedError

    @classmethod
    def trial(cls, spec: Spec) -> int:
        """The labels in which it must earn weight, or rest for a while. With 0 it never rests."""
        return 1000 if spec.symbolic and not spec.embedded else 0

    @classmethod
    def restored(cls, spec: Spec, stored: Stored, name: str) -> Self:
        return stored.fill(name, cls.new(spec))

    def grown(self, spec: Spec) -> Self:
        """For more classes, columns or slots."""
        return grown(self, self.new(spec))

    def tend(self, context: Context, spec: Spec) -> Self:
        """Work for Python, after some member's request. It may return a member with new arrays."""
        return self

    def convert(self, change: Change) -> None:
        """Bring any unscaled numbers that it holds in line with the coming rows."""

    def forget_rows(self, context: Context, slots: Array, chosen: Choice | None) -> None:
        """Erase what it holds of the chosen rows, or of all. The context has some in `slots`."""

    def maintain(self, context: Context) -> None:
        """Occasional work, while the loop has stopped. `paused_for` says why it has."""

    def overrules(self) -> bool:
        """Whether it knows the others to be out of date, and so answers alone."""
        return False

    def check(self, context: Context) -> None:
        """Refuse stored values that would take a kernel out of bounds. The shapes are right."""

    def describe(self) -> dict[str, float]:
        return {}
