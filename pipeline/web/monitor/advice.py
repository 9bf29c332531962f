"""Says in words what is wrong with a pipeline, and what to try."""

from collections.abc import Iterator, Mapping
from typing import Any

from learners import near_twins
from pipeline.settings import roughly

ENOUGH_LABELS = 20  # to judge the join by
ENOUGH_EVENTS = 1000
ENOUGH_SCORED = 2000  # for rolling accuracy to differ from the overall figure
BACKLOG = {"features": 10_000, "arrivals": 20}  # lags behind which labels wait for their events
MANY_LATE, MANY_NEAR_EDGE, MANY_UNMATCHED = 0.05, 0.1, 0.5
ACCURACY_FALL = 0.1
LOW_RECALL, ENOUGH_OF_CLASS = 0.05, 50
STRAY_RUN = 3  # labels in a row that match no event
MANY_DOUBTED = 10  # labels in the last minute

KINDS = (
    "broker_down",
    "no_worker",
    "worker_silent",
    "input_broken",
    "labels_stopped",
    "stream_fell",
    "no_label_joins",
    "window_too_short",
    "labels_unmatched",
    "nothing_learned",
    "queries_unanswered",
    "accuracy_fell",
    "one_class",
    "class_missed",
    "labeller_stuck",
    "near_twins",
    "dead_letters",
    "learning_paused",
)
type Figures = Mapping[str, Any]


def problems(figures: Figures, recent_labels: Figures) -> list[dict[str, Any]]:
    """The join is judged on the last minute's labels if there are enough, and else on all."""
    labels = recent_labels if recent_labels["read"] >= ENOUGH_LABELS else figures["labels"]
    found = [*_of_running(figures), *_of_join(figures, labels), *_of_learning(figures)]
    found += [*_of_classes(figures), *_of_input(figures)]
    since = {
        "no_worker": figures["reported_at"],
        "worker_silent": min((own["since"] for own in figures["silent_workers"]), default=None),
        "labels_stopped": figures["accuracy"]["scored_at"],
    }
    return [
        {"kind": kind, "title": title, "advice": advice, "since": since.get(kind)}
        for kind, title, advice in found
    ]


def _listed(names: list[str]) -> str:
    return ", ".join(names[:3]) + f" and {len(names) - 3:,} more" * (len(names) > 3)


def _of_running(figures: Figures) -> Iterator[tuple[str, str, str]]:
    if down := figures["brokers_down"]:
        yield (
            "broker_down",
            f"Kafka's broker {_listed(list(map(str, down)))} is down",
            "The other brokers go on as long as each partition has enough replicas in sync.",
        )
    if silent := [worker["name"] for worker in figures["silent_workers"]]:
        yield (
            "worker_silent",
            "A worker has fallen silent",
            f"{_listed(silent)} did not stop, but no longer reports. It is frozen, was killed, or "
            "is in a long recovery. Its partitions go to other workers, if there are any.",
        )
    if not figures["workers"]:
        yield (
            "no_worker",
            "No worker is reporting",
            "The workers are stopped, are still starting, or cannot reach Kafka, so these "
            "figures may be old. `weakstream run` starts one.",
        )
    if paused := figures["models"]["paused"]:
        yield (
            "learning_paused",
            "Learning is paused",
            f"{paused:,.0f} model(s) predict, but neither learn nor ask. "
            "`weakstream model resume` ends that.",
        )
    dead_letters = figures["dead_letters"]
    if dead_letters["lately"] or dead_letters["count"] > figures["events"]:
        yield (
            "dead_letters",
            "Input is being refused",
            f"{dead_letters['count']:,.0f} in all went to the dead letters, each with its cause. "
            "`weakstream tail dead-letters` prints them.",
        )


def _of_join(figures: Figures, labels: Figures) -> Iterator[tuple[str, str, str]]:
    read, joined, late = labels["read"], labels["joined"], labels["late"]
    window = f"`join.window`, now {figures['labels']['window']}"
    is_current = all(figures["lag"][role] < limit for role, limit in BACKLOG.items())
    compare = (
        "A label needs its event's id, its event's stream if it names one, and a timestamp "
        f"within {window}, of the event's. Compare `weakstream tail labels` with "
        "`weakstream tail features`."
    )
    if len(ids := figures["example_ids"]) == 2:
        examples = "A recent label has the id {labels!r}, and a recent event {features!r}. "
        compare = examples.format_map(ids) + compare
    if read >= ENOUGH_LABELS and late > MANY_LATE * read:
        yield (
            "window_too_short",
            "The window looks too short" if joined else "No label joins: the window is too short",
            f"{late / read:.0%} of the last {read:,.0f} labels came after their event had left "
            f"the window, and taught nothing. Raise {window}.",
        )
    elif joined >= ENOUGH_LABELS and labels["near_edge"] > MANY_NEAR_EDGE * joined:
        yield (
            "window_too_short",
            "The window looks too short",
            f"{labels['near_edge'] / joined:.0%} of the labels that joined came in the last fifth "
            f"of the window, so slower ones will be lost. Raise {window}.",
        )
    if not is_current:
        return
    strays = figures["labels"]["stray_run"]
    if read >= ENOUGH_LABELS and labels["unmatched"] > MANY_UNMATCHED * read:
        count = f"{labels['unmatched']:,.0f} of the last {read:,.0f} labels match no event."
        if joined:
            yield "labels_unmatched", "Most labels match nothing", f"{count} {compare}"
        else:
            yield "no_label_joins", "No label joins", f"{count} {compare}"
    elif strays >= STRAY_RUN and not figures["labels"]["come_first"]:
        count = f"The last {strays:,.0f} labels match no event."
        yield "no_label_joins", "No label joins", f"{count} {compare}"


def _of_input(figures: Figures) -> Iterator[tuple[str, str, str]]:
    changes = (figures["input"] or {}).get("columns", ())
    if broken := [repr(change["column"]) for change in changes if change["broken"]]:
        yield (
            "input_broken",
            "A producer may be broken",
            f"In the newest events, {_listed(broken)} has gone missing or stays at one value.",
        )


def _of_learning(figures: Figures) -> Iterator[tuple[str, str, str]]:
    queries, accuracy = figures["queries"], figures["accuracy"]
    labels = figures["labels"]
    waits = (
        f" With `labels.silence`, an event is taught only after `join.window` ({labels['window']}) "
        f"and `join.max_label_lag` ({labels['max_lag']}) have passed."
    )
    if figures["predictions"] >= ENOUGH_EVENTS and not figures["models"]["labels"]:
        yield (
            "nothing_learned",
            "The model has had no label yet",
            "Its predictions name no class until it knows two. Send labels, or answer a few "
            "queries at the desk, which `weakstream annotate` serves."
            + (waits if labels["silence"] else ""),
        )
    if (lost := queries["expired"] + queries["withdrawn"]) > max(queries["answered"], 20):
        yield (
            "queries_unanswered",
            "Most queries go unanswered",
            f"{lost:,.0f} expired or were withdrawn, and {queries['answered']:,.0f} were "
            f"answered. Add annotators, or lower `queries.budget`, now {queries['budget']}.",
        )
    age = figures["time"] - (accuracy["scored_at"] or figures["time"])
    if age > labels["awaited_ms"] and figures["events_per_second"]:
        yield (
            "labels_stopped",
            "Labels have stopped",
            f"Events keep coming, but no label has joined one for {roughly(age)}, so the accuracy "
            "shown is that old. Look at the labels' producer.",
        )
    fallen = [stream for stream in figures["streams"] if stream["fall"] > ACCURACY_FALL]
    if fallen and len(figures["streams"]) > 1:
        named = [
            f"{s['name'] or ''!r} ({s['lately']:.0%}, down from {s['usual']:.0%})" for s in fallen
        ]
        yield (
            "stream_fell",
            "Accuracy has fallen in some streams",
            f"On their last labels: {_listed(named)}. `weakstream model rollback --stream` takes "
            "one back, if bad labels are the cause.",
        )
    rolling, overall = accuracy["rolling"], accuracy["overall"]
    is_known = accuracy["scored"] >= ENOUGH_SCORED and rolling is not None
    if is_known and rolling < overall - ACCURACY_FALL:
        yield (
            "accuracy_fell",
            "Accuracy has fallen",
            f"It is {rolling:.0%} on recent labels and {overall:.0%} overall. The stream may "
            "have drifted; more labels or a larger budget help the model to catch up. If bad "
            "labels are the cause, `weakstream model rollback` undoes them.",
        )


def _of_classes(figures: Figures) -> Iterator[tuple[str, str, str]]:
    quality = figures["quality"]
    if (only := quality["only_class"]) is not None:
        yield (
            "one_class",
            "The labels name only one class",
            f"Every label so far is {only!r}, so they cannot show what sets it apart. If an event "
            "with no label is of another class, name that in `labels.silence`.",
        )
    for own in quality["classes"] if quality["rests_on"] == "labels" else ():
        is_rare = own["name"] == quality["rare_class"]
        if is_rare and own["rows"] >= ENOUGH_OF_CLASS and own["recall"] < LOW_RECALL:
            yield (
                "class_missed",
                "The rare class is being missed",
                f"{own['recall']:.0%} of the recent {own['rows']:,.0f} events labelled "
                f"{own['name']!r} were predicted as that. A threshold under `[predictions]` trades "
                "precision for recall.",
            )
    if (doubted := figures["models"]["doubted_lately"]) >= MANY_DOUBTED:
        yield (
            "labeller_stuck",
            "A labeller may be stuck",
            f"{doubted:,.0f} labels of the last minute were not learned: they came in a long run "
            "of one class, and contradicted the model. `weakstream tail labels` shows them.",
        )
    for first, second in list(near_twins(own["name"] for own in quality["classes"]))[:1]:
        yield (
            "near_twins",
            "Two classes are spelt almost alike",
            f"{first!r} and {second!r} are learned as two classes. If they are one, have the "
            "labels' producers spell them alike, or merge them with `weakstream model rename`.",
        )
