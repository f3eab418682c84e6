"""Every Prometheus metric. Those of the shared state are read from Redis at each scrape."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import asdict
from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from unbait.service.runtime.child_process import SupervisedProcess
from unbait.service.runtime.retry import TRANSIENT_ERRORS
from unbait.service.serving.tasks.served_log_writer import ServedLogWriter
from unbait.stream.log.interface import EventLog
from unbait.stream.repositories.counts.deduplication_window import get_window_seconds
from unbait.stream.repositories.models.trainings import load_latest_training
from unbait.stream.repositories.models.versions import load_version
from unbait.stream.storage.checkpoint import Checkpoint
from unbait.stream.storage.server import get_free_memory_ratio
from unbait.stream.storage.store import Store

from .shared_counters import SharedCounters


class ApiMetrics:
    """The metrics that this process records, followed by those that `state_collector` reads."""

    def __init__(self, state_collector: StateCollector) -> None:
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        self.event_to_feed_seconds = Histogram(
            "unbait_event_to_feed_seconds",
            "Time from the arrival in the log of a batch's oldest event until this process serves it.",
            buckets=(0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600),
            registry=self._registry,
        )
        self.request_seconds = Histogram(
            "unbait_request_seconds",
            "Time until a reply begins.",
            ["route"],
            buckets=(0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 5, 30),
            registry=self._registry,
        )
        self.request_count = Counter(
            "unbait_requests", "Replies.", ["route", "status"], registry=self._registry
        )
        self._registry.register(state_collector)

    def render_text(self) -> bytes:
        """Return every metric in the Prometheus text format. It blocks on Redis and the log."""
        return generate_latest(self._registry)


@dataclass(eq=False)
class StateCollector(Collector):
    """Reads the shared state at each scrape. A metric that cannot be read is omitted, never stale."""

    store: Store
    log: EventLog
    workers: Sequence[SupervisedProcess]
    shared_counters: SharedCounters
    served_log_writer: ServedLogWriter
    deduplication_window_seconds: float

    def collect(self) -> Iterator[Metric]:
        is_up = {"redis": 0, "log": 0}
        with suppress(*TRANSIENT_ERRORS):
            checkpoint = self.shared_counters.sample_checkpoint(self.store)
            # All or nothing: the list is complete before anything is yielded.
            yield from [
                *self._collect_store_metrics(checkpoint),
                *self._collect_history_metrics(checkpoint),
                *self._collect_model_metrics(checkpoint),
            ]
            is_up["redis"] = 1
            lag = self.log.get_lag(self.store.read_checkpoint().log.offsets)
            yield GaugeMetricFamily("unbait_lag_records", "Records in the log that are not yet counted.", lag)
            is_up["log"] = 1
        is_up |= {worker.name: int(worker.is_running) for worker in self.workers}
        yield _build_family(
            GaugeMetricFamily, "unbait_up", "Whether a component is reachable or running.", "part", is_up
        )
        yield CounterMetricFamily(
            "unbait_served_lists_dropped",
            "Served lists that could not be logged.",
            self.served_log_writer.dropped_count,
        )

    def _collect_store_metrics(self, checkpoint: Checkpoint) -> Iterator[Metric]:
        get_values = self.shared_counters.get_values
        events, totals = asdict(checkpoint.events), asdict(checkpoint.totals)
        yield _build_family(
            CounterMetricFamily,
            "unbait_events",
            "Records, over all workers.",
            "outcome",
            get_values("events"),
        )
        yield _build_family(
            GaugeMetricFamily, "unbait_stored_events", "Records in the stored state.", "outcome", events
        )
        yield _build_family(
            GaugeMetricFamily, "unbait_counted", "Exact totals over all feeds.", "kind", totals
        )
        yield _build_family(
            CounterMetricFamily, "unbait_trainings", "Finished trainings.", "outcome", get_values("trainings")
        )
        yield CounterMetricFamily(
            "unbait_truncated_records",
            "Counted records that Kafka has since lost.",
            get_values("truncated")[""],
        )
        yield GaugeMetricFamily(
            "unbait_duplicate_window_seconds",
            "The effective length of the deduplication window.",
            get_window_seconds(self.store, self.deduplication_window_seconds),
        )
        yield GaugeMetricFamily(
            "unbait_redis_memory_free_ratio",
            "The fraction of maxmemory that is free.",
            get_free_memory_ratio(self.store),
        )

    def _collect_history_metrics(self, checkpoint: Checkpoint) -> Iterator[Metric]:
        archive = checkpoint.archive
        yield GaugeMetricFamily(
            "unbait_history_span_seconds",
            "The event time that the history and the archive cover.",
            checkpoint.history.get_span_seconds(),
        )
        yield GaugeMetricFamily("unbait_archive_rows", "Rows in the archive.", archive.row_count)
        yield GaugeMetricFamily(
            "unbait_archive_queued_facts",
            "Facts that have left the history and are not yet archived.",
            archive.queued_count,
        )
        yield CounterMetricFamily(
            "unbait_archive_dropped_facts",
            "Facts that left the history while the archive's queue was full.",
            self.shared_counters.get_values("dropped_facts")[""],
        )

    def _collect_model_metrics(self, checkpoint: Checkpoint) -> Iterator[Metric]:
        if training := load_latest_training(self.store):
            yield GaugeMetricFamily(
                "unbait_training_seconds", "The duration of the latest training.", training.seconds
            )
        version_number = checkpoint.served_model.version
        if version_number is not None and (version := load_version(self.store, version_number)):
            yield GaugeMetricFamily("unbait_model_version", "The served model.", version.version)
            yield GaugeMetricFamily(
                "unbait_model_age_seconds",
                "Time since the served model was trained.",
                self.store.clock() - version.trained_at,
            )


def _build_family(
    family_type: type[CounterMetricFamily | GaugeMetricFamily],
    name: str,
    documentation: str,
    label_name: str,
    values: Mapping[str, int],
) -> Metric:
    family = family_type(name, documentation, labels=[label_name])
    for label_value, value in values.items():
        family.add_metric([label_value], value)
    return family
