"""Stream learners for scarce labels, and the strategies that choose what to ask.

Names load on first use, so reading a `Budget` does not wait for NumPy or Numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from learners.active import ActiveLearner
    from learners.base import Learner
    from learners.budget import Budget
    from learners.kinds import KINDS, load
    from learners.mpart import MPART
    from learners.parsnet import ParsNet
    from learners.rows import Op

__all__ = ["KINDS", "MPART", "ActiveLearner", "Budget", "Learner", "Op", "ParsNet", "load"]

_MODULES = {
    "ActiveLearner": "active",
    "Budget": "budget",
    "KINDS": "kinds",
    "Learner": "base",
    "MPART": "mpart",
    "Op": "rows",
    "ParsNet": "parsnet",
    "load": "kinds",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
