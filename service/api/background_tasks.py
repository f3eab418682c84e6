"""Starts and stops the tasks that run beside the HTTP server."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from importlib import import_module

from unbait.service.runtime.factories import build_counting_options
from unbait.service.runtime.retry import retry_at_startup
from unbait.service.serving.tasks.publisher import FeedPublisher
from unbait.service.serving.tasks.time_series_recorder import ItemTimeSeriesRecorder
from unbait.stream.repositories.shared_settings import save_holdout_share, save_kafka_intake
from unbait.stream.repositories.visits.seeding import seed_visits

from .components import ApiComponents


@asynccontextmanager
async def run_background_tasks(components: ApiComponents) -> AsyncGenerator[None]:
    """The block is entered once the serving state is loaded, so that no request sees an empty one."""
    components.readiness_probe.start_sampling()
    if not components.serves_rankings:
        yield
        return

    settings, store, synchronizer = components.settings, components.store, components.synchronizer
    kafka_intake = (settings.topic, settings.max_feeds) if settings.kafka else None
    await asyncio.to_thread(retry_at_startup(save_holdout_share), store, settings.holdout)
    await asyncio.to_thread(retry_at_startup(save_kafka_intake), store, kafka_intake)
    await asyncio.to_thread(
        retry_at_startup(seed_visits), store, build_counting_options(settings).visit_store_bytes
    )
    await retry_at_startup(synchronizer.synchronize_once)()

    publisher = FeedPublisher(settings, store, synchronizer)
    time_series_recorder = ItemTimeSeriesRecorder(store, synchronizer)
    coroutines = (
        synchronizer.run(),
        asyncio.to_thread(import_module, "scipy.linalg"),  # The first personal list would wait for it.
        publisher.run(),
        components.served_log_writer.run(),
        components.ranking_feed_writer.run(),
        components.visit_fetcher.run(),
        time_series_recorder.run(),
        components.throughput_sampler.run(lambda: synchronizer.checkpoint.events),
    )
    tasks = list(map(asyncio.create_task, coroutines))
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await components.served_log_writer.flush()
        publisher.close()
        time_series_recorder.close()
        components.log.close()
