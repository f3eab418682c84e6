"""Routes an event that names no feed to the feed that served its ranking, if the caller chose the ranking id.

Such an id does not encode its feed, so a bounded table maps it to one. The consumer writes each lookup
to a journal, from which a verification gets the same routes whatever the table holds by then.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import batched, chain

import msgspec
import numpy as np

from unbait.scoring.arrays import Ints, Keys
from unbait.scoring.model import find_key_indexes
from unbait.stream.counting.batch import DecodedBatch
from unbait.stream.counting.raw_facts import RawFactBatch
from unbait.stream.events.hashing import decode_keys, derive_keys, encode_keys, group_keys, hash_ids
from unbait.stream.events.schema import DEFAULT_FEED
from unbait.stream.log.interface import Offsets
from unbait.stream.storage.checkpoint import Checkpoint
from unbait.stream.storage.journal import START_ID, parse_entry_id
from unbait.stream.storage.keys import FEED_STARTS, RANKING_FEEDS, RANKING_FEEDS_ORDER, ROUTES
from unbait.stream.storage.store import Store, Transaction

MAX_RANKING_IDS = 500_000
MAX_ROUTES_BYTES = 32 << 20
_RANKINGS_PER_CALL = 1000
_ROUTE_DTYPE = np.dtype([("event", "<u8"), ("feed", "<u8")])
_NO_FEED = bytes(8)
_INSERT_SCRIPT = """
for i = 2, #ARGV, 2 do
  if redis.call('HSET', KEYS[1], ARGV[i], ARGV[i + 1]) == 1
    and redis.call('RPUSH', KEYS[2], ARGV[i]) > tonumber(ARGV[1]) then
    redis.call('HDEL', KEYS[1], redis.call('LPOP', KEYS[2]))
  end
end
"""


def store_ranking_feeds(store: Store, feeds: Mapping[str, str]) -> None:
    """Store `feeds`, a mapping from ranking id to feed, and evict the oldest ids beyond MAX_RANKING_IDS."""
    keys = store.make_key(RANKING_FEEDS), store.make_key(RANKING_FEEDS_ORDER)
    for pairs in batched(feeds.items(), _RANKINGS_PER_CALL, strict=False):
        arguments = encode_keys(hash_ids(list(chain.from_iterable(pairs))))
        store.redis.eval(_INSERT_SCRIPT, len(keys), *keys, MAX_RANKING_IDS, *arguments)


def route_facts(transaction: Transaction, batch: DecodedBatch) -> RawFactBatch:
    """The raw facts of `batch`, routed to the stored feed of their ranking id if it still exists."""
    store, raw_facts = transaction.store, batch.raw_facts
    if batch.feeds == [DEFAULT_FEED] or not store.redis.exists(store.make_key(RANKING_FEEDS)):
        return raw_facts
    fact_indexes = _find_unrouted_facts(batch)
    ranking_keys, _, ranking_indexes = group_keys(raw_facts.facts["ranking"][fact_indexes])
    rows = store.read_rows(RANKING_FEEDS, encode_keys(ranking_keys))
    feed_keys = decode_keys(row or _NO_FEED for row in rows)[ranking_indexes]
    feed_exists = np.isin(feed_keys, hash_ids(batch.feeds))
    fact_indexes, feed_keys = fact_indexes[feed_exists], feed_keys[feed_exists]
    if not len(fact_indexes):
        return raw_facts
    event_keys, first_indexes, _ = group_keys(_make_event_keys(batch, fact_indexes))
    routes = np.rec.fromarrays([event_keys, feed_keys[first_indexes]], dtype=_ROUTE_DTYPE)
    transaction.append_entry(ROUTES, routes.tobytes(), MAX_ROUTES_BYTES)
    return _replace_feeds(raw_facts, fact_indexes, feed_keys, batch.feeds)


@dataclass
class RoutingHistory:
    """What a verification needs in order to assign each record the feed that the consumer assigned it."""

    feed_starts: dict[str, Offsets] = field(default_factory=dict)
    """By feed, the log offsets at which it was created."""
    routes: np.ndarray = field(default_factory=lambda: np.zeros(0, _ROUTE_DTYPE))
    """Sorted by event key."""
    last_trimmed_id: str = START_ID
    """The id of the newest entry that was trimmed from the ROUTES journal."""

    def covers_checkpoint(self, checkpoint: Checkpoint) -> bool:
        """Whether it holds every route that was recorded after `checkpoint`."""
        head = checkpoint.get_journal_head(ROUTES)
        return parse_entry_id(self.last_trimmed_id.encode()) <= parse_entry_id(head.encode())

    def route_facts(self, batch: DecodedBatch) -> RawFactBatch:
        """The routed facts of a single-partition `batch`, except those older than their feed."""
        raw_facts, [partition] = batch.raw_facts, batch.start_offsets
        if len(self.routes):
            fact_indexes = _find_unrouted_facts(batch)
            event_keys = _make_event_keys(batch, fact_indexes)
            routes = self.routes.take(np.searchsorted(self.routes["event"], event_keys), mode="clip")
            is_routed = routes["event"] == event_keys
            raw_facts = _replace_feeds(
                raw_facts, fact_indexes[is_routed], routes["feed"][is_routed], batch.feeds
            )
        start_offsets = np.array([self.feed_starts.get(feed, {}).get(partition, 0) for feed in batch.feeds])
        feed_indexes = find_key_indexes(hash_ids(batch.feeds), raw_facts.facts["feed"])
        fact_offsets = batch.origins["offset"][raw_facts.event_indexes]
        is_counted = (feed_indexes >= 0) & (fact_offsets >= start_offsets[feed_indexes])
        id_keys = raw_facts.id_keys.copy()
        id_keys[raw_facts.event_indexes[~is_counted]] = 0
        return replace(
            raw_facts,
            facts=raw_facts.facts.compress(is_counted),
            event_indexes=raw_facts.event_indexes[is_counted],
            id_keys=id_keys,
        )


def read_routing_history(store: Store) -> RoutingHistory:
    """Read from `store` the feed start offsets and routing decisions that `verify` needs."""
    entries = list(store.get_journal(ROUTES).read_entries())
    routes = np.frombuffer(b"".join(entry.body for entry in entries), _ROUTE_DTYPE)
    return RoutingHistory(
        {feed.decode(): msgspec.json.decode(offsets) for feed, offsets in store.scan_rows(FEED_STARTS)},
        routes[np.argsort(routes["event"])],
        entries[0].previous_id if entries else START_ID,
    )


def _find_unrouted_facts(batch: DecodedBatch) -> Ints:
    """The indexes of the facts whose event names a ranking and no feed."""
    raw_facts = batch.raw_facts
    lacks_feed = batch.origins["lacks_feed"][raw_facts.event_indexes]
    return np.flatnonzero(lacks_feed & (raw_facts.facts["ranking"] != 0))


def _make_event_keys(batch: DecodedBatch, fact_indexes: Ints) -> Keys:
    """The events of a mapped record share its offset, so the key includes the ranking."""
    origins = batch.origins.take(batch.raw_facts.event_indexes[fact_indexes])
    return derive_keys(
        batch.raw_facts.facts["ranking"][fact_indexes], origins["partition"], origins["offset"]
    )


def _replace_feeds(
    raw_facts: RawFactBatch, fact_indexes: Ints, feed_keys: Keys, feeds: list[str]
) -> RawFactBatch:
    raw_facts.id_table.add(hash_ids(feeds), feeds)
    facts = raw_facts.facts.view(np.uint8).copy().view(raw_facts.facts.dtype)  # faster than a copy by field
    facts["feed"][fact_indexes] = feed_keys
    return replace(raw_facts, facts=facts)
