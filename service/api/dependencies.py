"""Annotations with which a handler asks FastAPI to inject one component."""

from collections.abc import Callable
from typing import Annotated

from fastapi import Depends, Request

from unbait.service.serving.state.synchronizer import StateSynchronizer
from unbait.service.serving.tasks.served_log_writer import ServedLogWriter
from unbait.service.serving.tasks.throughput_sampler import ThroughputSampler
from unbait.stream.log.interface import EventLog
from unbait.stream.repositories.editorial.repository import EditorialRepository
from unbait.stream.storage.store import Store

from .components import ApiComponents
from .monitoring.metrics import ApiMetrics
from .monitoring.readiness import ReadinessProbe
from .services.consistency import ConsistencyWaiter
from .services.event_writer import EventWriter
from .services.feed_streams import FeedStreamer
from .services.insights import InsightService
from .services.queries import QueryBuilder
from .services.ranking import RankingService


def _inject(select: Callable[[ApiComponents], object]) -> object:
    async def get_component(request: Request) -> object:  # FastAPI would run a plain function on a thread.
        return select(request.app.state.components)

    return Depends(get_component)


StoreDep = Annotated[Store, _inject(lambda components: components.store)]
"""Only for passing to repository functions."""
ClockDep = Annotated[Callable[[], float], _inject(lambda components: components.store.clock)]
LogDep = Annotated[EventLog, _inject(lambda components: components.log)]
UsesKafkaDep = Annotated[bool, _inject(lambda components: bool(components.settings.kafka))]
EditorialRepositoryDep = Annotated[
    EditorialRepository, _inject(lambda components: components.editorial_repository)
]

SynchronizerDep = Annotated[StateSynchronizer, _inject(lambda components: components.synchronizer)]
ServedLogWriterDep = Annotated[ServedLogWriter, _inject(lambda components: components.served_log_writer)]
ThroughputSamplerDep = Annotated[ThroughputSampler, _inject(lambda components: components.throughput_sampler)]

QueryBuilderDep = Annotated[QueryBuilder, _inject(lambda components: components.query_builder)]
RankingServiceDep = Annotated[RankingService, _inject(lambda components: components.ranking_service)]
FeedStreamerDep = Annotated[FeedStreamer, _inject(lambda components: components.feed_streamer)]
InsightServiceDep = Annotated[InsightService, _inject(lambda components: components.insight_service)]
EventWriterDep = Annotated[EventWriter, _inject(lambda components: components.event_writer)]
ConsistencyWaiterDep = Annotated[ConsistencyWaiter, _inject(lambda components: components.consistency_waiter)]

MetricsDep = Annotated[ApiMetrics, _inject(lambda components: components.metrics)]
ReadinessProbeDep = Annotated[ReadinessProbe, _inject(lambda components: components.readiness_probe)]
