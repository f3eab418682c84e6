"""Publishes the top of each feed as a Redis sorted set, and to a compacted Kafka topic."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import msgspec

from unbait.stream.events import limits
from unbait.stream.events.schema import DEFAULT_FEED
from unbait.stream.log.interface import RecordsRejected
from unbait.stream.log.kafka.topic import KafkaTopic
from unbait.stream.storage.keys import make_published_feed_key, make_published_registry_key
from unbait.stream.storage.lease import Lease
from unbait.stream.storage.store import Store

COMPACTED_TOPIC_CONFIG = {"cleanup.policy": "compact", "segment.ms": "3600000"}


@dataclass(frozen=True)
class PublishedRanking:
    feed: str
    model: int | None
    items: list[str]
    scores: list[float]
    """One for each of `items`, non-increasing."""


def publish_to_sorted_sets(
    store: Store, lease: Lease, rankings: Sequence[PublishedRanking], deleted_feeds: Collection[str] = ()
) -> None:
    """Replaces the sets of `rankings` and removes those of `deleted_feeds`, atomically and under `lease`."""
    with store.redis.pipeline(transaction=True) as pipeline:
        lease.apply_fence(pipeline)
        pipeline.multi()
        for feed in deleted_feeds:
            pipeline.unlink(store.make_key(make_published_feed_key(feed)))
        for ranking in rankings:
            key = store.make_key(make_published_feed_key(ranking.feed))
            pipeline.unlink(key)
            if ranking.items:
                pipeline.zadd(key, dict(zip(ranking.items, _break_ties(ranking.scores), strict=True)))
        pipeline.execute()


def publish_to_topic(
    topic: KafkaTopic, rankings: Sequence[PublishedRanking], deleted_feeds: Collection[str] = ()
) -> None:
    """Writes a record for each of `rankings`, and a tombstone for each of `deleted_feeds`.

    A ranking that the topic rejects as too large is halved until it fits.
    """
    topic.describe()  # The first call creates the topic, compacted.
    if deleted_feeds:
        topic.write((feed.encode(), None) for feed in deleted_feeds)
    pending = [(ranking, len(ranking.items)) for ranking in rankings]
    while pending:
        try:
            topic.write(
                (ranking.feed.encode(), _encode_record(ranking, length)) for ranking, length in pending
            )
            return
        except RecordsRejected as error:
            pending = [(ranking, length // 2) for ranking, length in map(pending.__getitem__, error.reasons)]
            if not all(length for _, length in pending):
                raise


class PublishedFeedRegistry:
    """The feeds published to `destination`, kept in Redis so that a new publisher can remove deleted ones."""

    def __init__(self, store: Store, destination: str) -> None:
        self._redis, self._key = store.redis, store.make_key(make_published_registry_key(destination))

    def register_feeds(self, feeds: Collection[str]) -> set[str]:
        """Registers all existing `feeds`, and returns the deleted ones. Call it before publishing."""
        registered_feeds = {feed.decode() for feed in self._redis.smembers(self._key)}
        if new_feeds := set(feeds) - registered_feeds - {DEFAULT_FEED}:
            self._redis.sadd(self._key, *new_feeds)
        return registered_feeds.difference(feeds)

    def unregister_feeds(self, feeds: Collection[str]) -> None:
        """Forgets `feeds`. Call it once their removal has been published."""
        if feeds:
            self._redis.srem(self._key, *feeds)


def _break_ties(scores: list[float]) -> list[float]:
    """Makes `scores` strictly decreasing by the smallest steps, because Redis orders ties by member name."""
    adjusted_scores = [math.inf]
    for score in scores:
        adjusted_scores.append(min(score, adjusted_scores[-1] - max(math.ulp(score), 1e-300)))
    return adjusted_scores[1:]


def _encode_record(ranking: PublishedRanking, length: int) -> bytes:
    """Encodes the first `length` items, halving `length` until the record is within MAX_EVENT_BYTES."""
    pairs = zip(ranking.items[:length], ranking.scores, strict=False)
    items = [{"item": item, "score": score} for item, score in pairs]
    record = msgspec.json.encode({"feed": ranking.feed, "model": ranking.model, "items": items})
    return record if len(record) <= limits.MAX_EVENT_BYTES else _encode_record(ranking, length // 2)
