"""All that an ensemble holds."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np

from learners.ensemble.blend import Blend
from learners.ensemble.context import Context, Spec
from learners.ensemble.member import Member
from learners.ensemble.members import MEMBERS
from learners.kernels.arrays import Array, record
from learners.queries.uncertainty import Pending

ABSENT = -1
ROLE = record(head=int, slow_to_adapt=bool, overrules=bool, trial=int).dtype

# In the place of a member that a model does without, so that all models have one type, and the
# loop is compiled once. Nothing touches these.
IDLE = {name: kind.new(Spec(features=1)) for name, kind in MEMBERS.items()}


class State(NamedTuple):
    context: Context
    members: tuple[Member, ...]
    roles: Array
    """Of each member: its head, which is its place in the blend, or ABSENT."""
    blend: Blend
    pending: Pending

    @classmethod
    def of(
        cls,
        spec: Spec,
        context: Context,
        members: Mapping[str, Member],
        blend: Blend,
        pending: Pending,
    ) -> Self:
        heads = {name: head for head, name in enumerate(members)}
        roles = [
            (heads.get(name, ABSENT), kind.slow_to_adapt, False, kind.trial(spec))
            for name, kind in MEMBERS.items()
        ]
        everyone = tuple(members.get(name, idle) for name, idle in IDLE.items())
        return cls(context, everyone, np.array(roles, ROLE), blend, pending)
