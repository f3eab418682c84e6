"""Publishes the top of each feed whenever it changes. Only the API process that holds the lease does so."""

import asyncio
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from unbait.service.config.settings import Settings
from unbait.service.runtime.factories import open_topic
from unbait.service.runtime.retry import TRANSIENT_ERRORS, ErrorReporter
from unbait.service.serving.ranking.pipeline import rank_feed
from unbait.service.serving.ranking.query import RankingQuery
from unbait.service.serving.state.synchronizer import StateSynchronizer
from unbait.stream.repositories.serving.published_feeds import (
    COMPACTED_TOPIC_CONFIG,
    PublishedFeedRegistry,
    PublishedRanking,
    publish_to_sorted_sets,
    publish_to_topic,
)
from unbait.stream.storage.keys import PUBLISHER_LEASE
from unbait.stream.storage.lease import Lease
from unbait.stream.storage.store import Store

_SORTED_SETS_INTERVAL_SECONDS = 0.1
_TOPIC_INTERVAL_SECONDS = 0.5
_REPUBLISH_INTERVAL_SECONDS = 60
"""Every feed is published this often even if unchanged, which repairs a set or topic that lost writes."""
_IDLE_TO_WORK_RATIO = 20
"""Lists are recomputed after this many times their CPU time, or at once if an item becomes ineligible."""


@dataclass
class _Destination:
    """The sorted sets or the topic, and what was last published to it."""

    publish: Callable[[Sequence[PublishedRanking], Collection[str]], None]
    """Writes rankings, and removes deleted feeds."""
    registry: PublishedFeedRegistry
    published: dict[str, PublishedRanking] = field(default_factory=dict)
    generation: int = -1
    revision: object = None
    feed_deletion_count: int = 0
    last_reset_time: float = field(default_factory=time.monotonic)
    next_ranking_time: float = 0.0


class FeedPublisher:
    def __init__(self, settings: Settings, store: Store, synchronizer: StateSynchronizer) -> None:
        self._list_length, self._store, self._synchronizer = settings.publish_size, store, synchronizer
        self._lease = Lease(store, PUBLISHER_LEASE)
        self._topic = (
            open_topic(settings, settings.ranking_topic, COMPACTED_TOPIC_CONFIG) if settings.kafka else None
        )

    async def run(self) -> None:
        """Publishes until cancelled. Each destination has its own task, so a Kafka outage blocks no other."""
        store = self._store
        async with asyncio.TaskGroup() as tasks:
            sorted_sets = _Destination(
                partial(publish_to_sorted_sets, store, self._lease),
                PublishedFeedRegistry(store, "sorted_sets"),
            )
            tasks.create_task(
                self._run_destination("sorted sets", sorted_sets, _SORTED_SETS_INTERVAL_SECONDS)
            )
            if self._topic:
                topic = _Destination(
                    partial(publish_to_topic, self._topic), PublishedFeedRegistry(store, "topic")
                )
                tasks.create_task(self._run_destination("topic", topic, _TOPIC_INTERVAL_SECONDS))

    def close(self) -> None:
        with suppress(*TRANSIENT_ERRORS):
            self._lease.release()
        if self._topic:
            self._topic.close()

    async def _run_destination(self, name: str, destination: _Destination, interval_seconds: float) -> None:
        error_reporter = ErrorReporter(f"publishing to the {name}")
        while True:
            with error_reporter:
                has_lease = await asyncio.to_thread(self._lease.acquire_or_renew)
                self._reset_if_unreliable(destination, force=not has_lease or bool(error_reporter.last_error))
                if has_lease and self._is_due(destination):
                    await self._publish_changes(destination)
            await asyncio.sleep(interval_seconds)

    def _reset_if_unreliable(self, destination: _Destination, force: bool) -> None:
        """Clears `destination.published` if it may be inaccurate, so that every feed is rewritten."""
        now, deletion_count = time.monotonic(), self._synchronizer.checkpoint.feeds.deletion_count
        is_expired = now > destination.last_reset_time + _REPUBLISH_INTERVAL_SECONDS
        if force or is_expired or deletion_count != destination.feed_deletion_count:
            destination.published, destination.generation = {}, -1
            destination.last_reset_time, destination.feed_deletion_count = now, deletion_count

    def _is_due(self, destination: _Destination) -> bool:
        is_urgent = destination.revision is not self._synchronizer.state.revision
        has_changes = destination.generation != self._synchronizer.generation
        return has_changes and (is_urgent or time.monotonic() > destination.next_ranking_time)

    async def _publish_changes(self, destination: _Destination) -> None:
        destination.generation = self._synchronizer.generation
        destination.revision = self._synchronizer.state.revision
        rankings, cpu_seconds = await self._rank_feeds()
        destination.next_ranking_time = time.monotonic() + _IDLE_TO_WORK_RATIO * cpu_seconds

        feeds, deleted_feeds = {ranking.feed for ranking in rankings}, set[str]()
        if feeds != destination.published.keys():
            deleted_feeds = await asyncio.to_thread(destination.registry.register_feeds, feeds)
        changed = [ranking for ranking in rankings if ranking != destination.published.get(ranking.feed)]
        if changed or deleted_feeds:
            await asyncio.to_thread(destination.publish, changed, deleted_feeds)
            await asyncio.to_thread(destination.registry.unregister_feeds, deleted_feeds)
            destination.published |= {ranking.feed: ranking for ranking in changed}

    async def _rank_feeds(self) -> tuple[list[PublishedRanking], float]:
        """Returns every feed's ranking, and the CPU seconds that they took."""
        rankings, cpu_seconds = [], 0.0
        for feed in list(self._synchronizer.state.rankers):
            state, start_time = self._synchronizer.state, time.thread_time()
            if feed not in state.rankers:  # It was deleted during this loop.
                continue
            query = RankingQuery(feed, self._store.clock(), self._list_length)
            if rules := state.rules.get(feed):
                # Caps apply to a displayed list, and clients slice their own lists from this one.
                query.rules = replace(rules, caps={})
            ranked = rank_feed(state, query)
            rankings.append(
                PublishedRanking(feed, state.model_version, ranked.item_ids, ranked.scores.tolist())
            )
            cpu_seconds += time.thread_time() - start_time
            await asyncio.sleep(0)  # Lets requests run between feeds.
        return rankings, cpu_seconds
