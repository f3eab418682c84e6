"""The composition root: creates the long-lived objects of an API process, and connects them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from unbait.service.config.settings import DAY, HOUR, Settings
from unbait.service.runtime.child_process import SupervisedProcess
from unbait.service.runtime.factories import open_log, open_store
from unbait.service.serving.state.synchronizer import StateSynchronizer
from unbait.service.serving.state.visit_fetcher import VisitFetcher
from unbait.service.serving.tasks.ranking_feed_writer import RankingFeedWriter
from unbait.service.serving.tasks.served_log_writer import ServedLogWriter
from unbait.service.serving.tasks.throughput_sampler import ThroughputSampler
from unbait.stream.intake import Intake
from unbait.stream.log.interface import EventLog
from unbait.stream.repositories.editorial.repository import EditorialRepository
from unbait.stream.storage.store import Store

from .monitoring.metrics import ApiMetrics, StateCollector
from .monitoring.readiness import ReadinessProbe
from .monitoring.shared_counters import SharedCounters
from .services.consistency import ConsistencyWaiter
from .services.event_writer import EventWriter
from .services.feed_streams import FeedStreamer
from .services.insights import InsightService
from .services.queries import QueryBuilder
from .services.ranking import RankingService


@dataclass(frozen=True)
class ApiComponents:
    """Only startup code takes the whole. A handler gets single fields, through `dependencies`."""

    settings: Settings
    store: Store
    log: EventLog
    editorial_repository: EditorialRepository

    synchronizer: StateSynchronizer
    visit_fetcher: VisitFetcher
    served_log_writer: ServedLogWriter
    ranking_feed_writer: RankingFeedWriter
    throughput_sampler: ThroughputSampler

    query_builder: QueryBuilder
    ranking_service: RankingService
    feed_streamer: FeedStreamer
    insight_service: InsightService
    event_writer: EventWriter
    consistency_waiter: ConsistencyWaiter

    metrics: ApiMetrics
    shared_counters: SharedCounters
    readiness_probe: ReadinessProbe

    @property
    def serves_rankings(self) -> bool:
        """False for the consumer and trainer roles, which have only the health routes."""
        return self.settings.role in ("all", "api")


def create_components(settings: Settings, workers: Sequence[SupervisedProcess] = ()) -> ApiComponents:
    """Create the components, and start none. The metrics and the readiness probe report on `workers`."""
    store = open_store(settings)
    log = open_log(settings, store)
    half_life = settings.ranking_options.half_life

    served_log_writer = ServedLogWriter(store, settings.retention_days * DAY)
    shared_counters, throughput_sampler = SharedCounters(), ThroughputSampler()
    metrics = ApiMetrics(
        StateCollector(store, log, workers, shared_counters, served_log_writer, settings.window_hours * HOUR)
    )

    def record_delay(seconds: float) -> None:
        metrics.event_to_feed_seconds.observe(seconds)
        throughput_sampler.record_delay(seconds)

    synchronizer = StateSynchronizer(store, settings.ranking_options, record_delay)
    visit_fetcher, ranking_feed_writer = VisitFetcher(store), RankingFeedWriter(store)
    query_builder = QueryBuilder(visit_fetcher, settings.holdout, store.clock)
    return ApiComponents(
        settings=settings,
        store=store,
        log=log,
        editorial_repository=EditorialRepository(store, half_life),
        synchronizer=synchronizer,
        visit_fetcher=visit_fetcher,
        served_log_writer=served_log_writer,
        ranking_feed_writer=ranking_feed_writer,
        throughput_sampler=throughput_sampler,
        query_builder=query_builder,
        ranking_service=RankingService(
            synchronizer, query_builder, served_log_writer, ranking_feed_writer, np.random.default_rng()
        ),
        feed_streamer=FeedStreamer(synchronizer, store.clock),
        insight_service=InsightService(store, synchronizer, query_builder, half_life),
        event_writer=EventWriter(Intake(log, store, settings.max_feeds), synchronizer),
        consistency_waiter=ConsistencyWaiter(synchronizer, log),
        metrics=metrics,
        shared_counters=shared_counters,
        readiness_probe=ReadinessProbe(settings, store, log, workers, synchronizer, shared_counters),
    )
