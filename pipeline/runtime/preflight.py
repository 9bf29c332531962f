"""What a worker refuses before it joins its group. `weakstream check` runs the same checks."""

from collections.abc import Callable, Iterator
from functools import partial

from pipeline.errors import Refusal
from pipeline.kafka import claim, control_topic, creation, requests
from pipeline.kafka.group import Group
from pipeline.kafka.refusals import trying_to
from pipeline.records import formats
from pipeline.runtime.recovery import Known, at_checkpoint, beside_workers
from pipeline.settings import INPUTS, INTERNAL, READ, SOURCES, Settings, spelled
from pipeline.stages import initial_model
from pipeline.stages.intake import Intake

type Check = tuple[str, Callable[[], object]]
"""A name, and a function that may raise one of `ERRORS`."""


def prepare(group: Group, new_topics: bool = False) -> None:
    """Readies the cluster for a worker. `new_topics` lets a stopped pipeline change its topics."""
    with trying_to("prepare the pipeline's topics"):
        if new_topics:
            _move(group)
        results = {name: check() for name, check in _checks(group)}
        creation.create(group.admin, group.settings)
        if not results["name"]:  # which is yet to be claimed
            _fix_start(group)
            claim.make(group.admin, group.settings)


def dry_run(group: Group) -> Iterator[Check]:
    """All that `prepare` or a recovery would refuse, with nothing written."""
    yield from _checks(group)
    yield "topics", partial(creation.create, group.admin, group.settings, dry_run=True)
    yield "registry", partial(formats.check_subjects, group.settings)
    yield "state", partial(_stored_state, group)


def _checks(group: Group) -> list[Check]:
    """They come before any topic is made, so that a refused pipeline leaves no trace."""
    settings = control_topic.with_origin(group.admin, group.settings)
    return [
        ("web", settings.web.refuse_if_exposed),
        ("learner", partial(initial_model.given, settings)),
        ("mappings", partial(Intake, settings, dict.fromkeys(INPUTS, 1))),
        ("group", partial(_session_timeout, settings)),
        ("name", partial(_name, group)),
    ]


def _name(group: Group) -> bool:
    """Whether it is claimed. A pipeline that shares an output topic already may go on doing so."""
    if not (is_claimed := claim.check(group.admin, group.settings)):
        claim.check_outputs(group.admin, group.settings)
    return is_claimed


def _fix_start(group: Group) -> None:
    settings = group.settings
    has_run = group.last_writers([(settings.topic("arrivals"), 0)])
    if not has_run and (settings.start.at != "earliest" or not settings.start.publish_history):
        control_topic.fix_start(group.admin, settings)


def _session_timeout(settings: Settings) -> None:
    ours, nearest = settings.kafka.session_timeout, requests.nearest_session_timeout(settings)
    if nearest != ours:
        limit, way = ("min", "more") if nearest > ours else ("max", "less")
        raise Refusal(
            f"kafka.session_timeout is {spelled(ours)}, and the brokers' "
            f"group.{limit}.session.timeout.ms is {spelled(nearest)}; set it to that or {way}"
        )


def _move(group: Group) -> None:
    try:
        claim.check(group.admin, group.settings)
    except Refusal:
        group.refuse_if_running()
        claim.check_outputs(group.admin, group.settings)
        claim.replace(group.settings)


def _stored_state(group: Group) -> None:
    """One task's checkpoint at a time, so that it needs no more room than a worker."""
    settings = control_topic.with_origin(group.admin, group.settings)
    counts = group.partition_counts()
    roles = [role for role in settings.roles(*READ) if role in counts]
    partitions = {r: [(settings.topic(r), n) for n in range(counts[r])] for r in roles}
    begun = group.last_writers({where for each in partitions.values() for where in each})
    if not counts.keys() >= set(INTERNAL):
        if begun:
            lost = next(settings.topic(role) for role in INTERNAL if role not in counts)
            raise Refusal(
                f"the group {settings.name} has offsets, but there is no topic {lost}; choose "
                "another name if the group is not this pipeline's, or else run `weakstream reset`"
            )
        return
    known = Known(counts, group.topic_ids(roles), begun)
    sources = {where for role in settings.roles(*SOURCES) for where in partitions.get(role, ())}
    for wanted in (sources, *([log] for log in partitions["arrivals"] + partitions["samples"])):
        beside_workers(partial(at_checkpoint, settings, known, wanted))
