"""The one list of learners. The settings, the commands and model files all go by it."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from learners.base import Learner


@dataclass(frozen=True)
class Kind:
    """Imports its learner when called, so a worker loads only the kernels that it uses."""

    maker: str

    def __call__(self, **settings: Any) -> Learner:
        learner: Learner = resolve_name(self.maker)(**settings)
        return learner


KINDS = {
    "parsnet": Kind("learners.ensemble:ParsNet"),
    "mpart": Kind("learners.mpart:MPART"),
    "parsnet-published": Kind("learners.ensemble:ParsNet.published"),
}
