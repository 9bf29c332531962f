"""What tells a topic of positives from one that has merely not named its second class yet."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

ENOUGH = 50  # labels of one class, to suspect that there will be no other
DISSENT = 1 / 3  # the share of other classes among answers that confirms it
RATION = 0.25  # labels for each answer


@dataclass(slots=True)
class Positives:
    """What one model has had from the labels topic, until that names a second class."""

    only: str | None = None
    labels: int = 0
    answers: dict[str, int] = field(default_factory=dict)
    rationed: bool = False
    credit: float = 0.0

    def hear_answer(self, name: str) -> None:
        self.answers[name] = self.answers.get(name, 0) + 1
        self.credit = min(self.credit + RATION, ENOUGH)

    def hear_labels(self, names: list[str]) -> bool:
        """Returns whether the topic has still named only one class."""
        self.only, self.labels = self.only or next(iter(names), None), self.labels + len(names)
        return set(names) <= {self.only}

    def is_contradicted(self, predictions: Mapping[str, int]) -> bool:
        """Whether other classes are common in answers, or failing those, in predictions."""
        seen = Counter(self.answers or predictions)
        others = seen.total() - seen[self.only or ""]
        return self.labels >= ENOUGH and others >= max(DISSENT * seen.total(), 1)

    def admits(self) -> bool:
        """Whether to teach one more label."""
        admitted = self.credit >= 1
        self.credit -= admitted
        return admitted
