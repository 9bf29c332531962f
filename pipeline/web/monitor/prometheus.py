"""The figures in Prometheus's text format.

A `weakstream_worker_*` series is the scraped worker's own. Every other one is the whole
pipeline's, and all workers report it alike.
"""

import time
from collections.abc import Iterator, Mapping
from typing import NamedTuple, get_args

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from pipeline.runtime.reporter import Phase, Reporter
from pipeline.settings import READ
from pipeline.web.monitor.advice import KINDS
from pipeline.web.monitor.health import health
from pipeline.web.monitor.quality import CAVEATS, OF_CLASS
from pipeline.web.monitor.view import CLOSURES, OUTCOMES, View

MAX_CLASSES = 1024  # the commonest, since each stream may have its own
MAX_STREAMS = 5000  # the busiest


class Series(NamedTuple):
    name: str
    """A counter if it ends in `_total`, and else a gauge."""
    meaning: str
    values: float | Mapping[str, float | None] | None
    label: str = ""


class Exposition:
    """A collector of one moment's series."""

    def __init__(
        self, pipeline: str, reporter: Reporter, view: View | None, error: str | None = None
    ) -> None:
        """`error` is why Kafka cannot be read, if it cannot."""
        self._pipeline = pipeline
        self._series = [*_of_worker(reporter, view), *(_of_pipeline(view) if view else ())]
        self._series.append(Series("worker_reads_kafka", "0 if Kafka cannot be read.", not error))

    def text(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        for name, meaning, values, label in self._series:
            kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            family = kind(f"weakstream_{name}", meaning, labels=["pipeline", label])
            for key, value in values.items() if isinstance(values, Mapping) else [(None, values)]:
                if value is not None:
                    family.add_metric([self._pipeline] + ([] if key is None else [key]), value)
            yield family


def _of_worker(reporter: Reporter, view: View | None) -> list[Series]:
    state = health(reporter)
    workers = {worker["name"]: worker for worker in view["workers"]} if view else {}
    own = workers.get(reporter.worker, {})
    parts = {"50": "latency_median_ms", "99": "latency_p99_ms"}
    latency = {part: own[name] / 1000 for part, name in parts.items() if name in own}
    phases = {phase: phase == reporter.phase for phase in get_args(Phase.__value__)}
    lag = {role: reporter.lag.get(role, 0) for role in READ}
    return [
        Series("worker_healthy", "0 if this worker is stuck.", state.healthy),
        Series("worker_ready", "1 while this worker is processing.", state.ready),
        Series("worker_phase", "1 for the phase that this worker is in.", phases, "phase"),
        Series("worker_lag", "Offsets left to read in this worker's partitions.", lag, "role"),
        Series("worker_latency_seconds", "From read to published.", latency, "percentile"),
        Series("worker_cpu_seconds_total", "CPU time of this worker.", time.process_time()),
    ]


def _of_pipeline(view: View) -> list[Series]:
    labels, queries, models = view["labels"], view["queries"], view["models"]
    accuracy, drift, quality = view["accuracy"], view["drift"], view["quality"]
    bases = {basis: basis == quality["rests_on"] for basis in CAVEATS}
    outcomes = {outcome: labels[outcome] for outcome in OUTCOMES}
    closures = {reason: queries[reason] for reason in CLOSURES}
    classes = {each["name"]: each["predictions"] for each in view["classes"][:MAX_CLASSES]}
    problems = dict.fromkeys(KINDS, 0) | {problem["kind"]: 1 for problem in view["problems"]}
    age = view["reported_at"] and max(time.time() - view["reported_at"] / 1000, 0)
    scored_at = accuracy["scored_at"]
    busiest = sorted(view["streams"], key=lambda each: -each["predictions"])[:MAX_STREAMS]
    moved = {each["column"]: each["moved"] for each in (view["input"] or {}).get("columns", ())}

    def streams(figure: str) -> dict[str, float | None]:
        return {each["name"]: each[figure] for each in busiest if each["name"] is not None}

    def gain(figure: str) -> dict[str, float | None]:
        if not (own := (view["challenger"] or {}).get(figure)):
            return {}
        return {"low": own["interval"][0], "mean": own["difference"], "high": own["interval"][1]}

    def by_class(figure: str) -> dict[str, float | None]:
        return {each["name"]: each[figure] for each in quality["classes"][:MAX_CLASSES]}

    return [
        Series("workers", "Workers that have reported lately.", len(view["workers"])),
        Series("metrics_age_seconds", "Age of the newest figures.", age),
        Series("problem", "1 for each problem that the dashboard names.", problems, "kind"),
        Series("events_total", "Events read.", view["events"]),
        Series("predictions_total", "Predictions published.", view["predictions"]),
        Series("dead_letters_total", "Input records refused.", view["dead_letters"]["count"]),
        Series("filtered_total", "Records that a filter passed over.", view["filtered"], "role"),
        Series("labels_total", "Labels read.", labels["read"]),
        Series("label_outcomes_total", "What became of labels.", outcomes, "outcome"),
        Series("labels_unmatched", "Labels that have met no event.", labels["unmatched"]),
        Series("labels_near_edge_total", "Joined in the window's last fifth.", labels["near_edge"]),
        Series("window_rows", "Entries that the join holds.", view["held"]),
        Series("labels_scored_total", "Predictions compared with a label.", accuracy["scored"]),
        Series("labels_right_total", "Those that were right.", accuracy["right"]),
        Series("accuracy_ratio", "Rolling accuracy.", accuracy["rolling"]),
        *(
            Series(f"class_{figure}_ratio", "On recent labels.", by_class(figure), "class")
            for figure in OF_CLASS
        ),
        Series(
            "accuracy_age_seconds",
            "Since a label scored it.",
            scored_at and max(time.time() - scored_at / 1000, 0),
        ),
        Series("input_moved_ratio", "The columns that have moved most.", moved, "column"),
        Series("log_loss", "On recent labels.", quality["log_loss"]),
        Series("quality_basis", "1 for the rows that those figures rest on.", bases, "basis"),
        Series("labels_corrected_total", "Labels that replaced another.", labels["corrected"]),
        Series("labels_doubted_total", "Not learned: a stuck labeller's.", models["doubted"]),
        Series("labels_withheld_total", "Not learned: all name one class.", labels["withheld"]),
        Series("events_silent_total", "Events taught as labels.silence.", labels["silent"]),
        Series("queries_total", "Queries asked.", queries["asked"]),
        Series("opening_queries_total", "Those of the opening allowance.", queries["opening"]),
        Series("queries_closed_total", "Queries that have ended.", closures, "reason"),
        Series("open_queries", "Queries that wait for an answer.", queries["open"]),
        Series("budget_spent_ratio", "Queries asked, of those allowed.", queries["budget_spent"]),
        Series("answers_total", "Answers read.", view["answers"]),
        Series("class_predictions_total", "Predictions of each class.", classes, "class"),
        Series("class_mix_shift_ratio", "Recent classes against all.", drift["class_mix_shift"]),
        Series("drifts_total", "Drifts that ParsNet has detected.", drift["detected"]),
        Series("challenger_accuracy_gain_ratio", "Over the model's.", gain("accuracy"), "bound"),
        Series("challenger_log_loss_gain", "Below 0 is better.", gain("log_loss"), "bound"),
        Series("models", "Models, one for each stream.", models["count"]),
        Series("model_bytes", "State of all the models.", models["bytes"]),
        Series("model_size", "Parts of all the models.", models["size"], "part"),
        Series("stream_predictions_total", "A stream's count.", streams("predictions"), "stream"),
        Series("stream_accuracy_ratio", "Its rolling accuracy.", streams("accuracy"), "stream"),
        Series("stream_open_queries", "Its open queries.", streams("open_queries"), "stream"),
    ]
