"""The default learner: the paper's network and other members, whose log-odds are blended.

Start at `member`, the one interface, and `loop`, which takes a row through the members and the
blend. `context` is what the members share.
"""

from learners.ensemble.model import ParsNet

__all__ = ["ParsNet"]
