"""Kernels that call one method on each member, written out when the loop is compiled."""

from collections.abc import Callable
from typing import Any

from learners.ensemble.context import Context
from learners.ensemble.member import Lesson, Member
from learners.ensemble.members import MEMBERS
from learners.ensemble.state import ABSENT, State
from learners.kernels.arrays import Record
from learners.kernels.compiler import inlined
from learners.tokens import Tokens

type Step[T] = Callable[[Any, Record, State, T], None]


def for_each_member[T](step_of: Callable[[type[Member]], Step[T]]) -> Callable[[State, T], None]:
    """Makes a kernel that takes each member at work, with its role, through its class's step.

    It is straight-line code. Numba's `literal_unroll` would copy each member onto the stack at
    every row, and not free it until the call's end.
    """

    def before(rest: Callable[[State, T], None], step: Step[T], n: int) -> Any:
        def both(state: State, argument: T) -> None:
            head = state.roles[n].head
            if head != ABSENT and not state.blend.duties[head].resting:
                step(state.members[n], state.roles[n], state, argument)
            rest(state, argument)

        return inlined(both)

    chain: Callable[[State, T], None] = inlined(lambda state, argument: None)
    for n, kind in reversed(list(enumerate(MEMBERS.values()))):
        chain = before(chain, inlined(step_of(kind)), n)
    return chain


@for_each_member
def score_each(kind: type[Member]) -> Step[Tokens]:
    score, overrules = inlined(kind.score), inlined(kind.overrules)

    def step(member: Member, role: Record, state: State, tokens: Tokens) -> None:
        logits = state.blend.scratch.opinions[role.head, : state.context.clock[0].classes]
        score(member, state.context, state.context.scratch.x[0], tokens, logits)
        role.overrules = overrules(member)

    return step


@for_each_member
def teach_each(kind: type[Member]) -> Step[Lesson]:
    learn = inlined(kind.learn)
    return lambda member, role, state, lesson: learn(member, state.context, lesson)


@for_each_member
def unteach_each(kind: type[Member]) -> Step[Lesson]:
    unlearn = inlined(kind.unlearn)
    return lambda member, role, state, lesson: unlearn(member, state.context, lesson)


@for_each_member
def maintain_each(kind: type[Member]) -> Step[Context]:
    maintain = inlined(kind.maintain)
    return lambda member, role, state, context: maintain(member, context)
