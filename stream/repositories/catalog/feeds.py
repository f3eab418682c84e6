"""Creates and deletes feeds."""

from collections.abc import Iterable, Sequence

import msgspec

from unbait.stream.events.feed_limit import admit_feeds
from unbait.stream.events.hashing import hash_id
from unbait.stream.events.schema import DEFAULT_FEED, Event
from unbait.stream.repositories.counts.history_erasure import erase_feed_history
from unbait.stream.repositories.editorial import audit
from unbait.stream.repositories.editorial.overrides import delete_feed_rules
from unbait.stream.repositories.serving.item_time_series import delete_time_series
from unbait.stream.repositories.visits.deletion import delete_feed_visits
from unbait.stream.storage.keys import (
    FEED_STARTS,
    get_counters_table,
    get_headlines_table,
    make_published_feed_key,
)
from unbait.stream.storage.store import Store, Transaction


def create_feeds(transaction: Transaction, feeds: Iterable[str]) -> None:
    """Create those of `feeds` that do not exist. They count the log from the stored offsets onward."""
    existing_feeds = transaction.checkpoint.feeds.names
    for feed in sorted(set(feeds).difference(existing_feeds)):
        existing_feeds.append(feed)
        _start_generation(transaction, feed)


def reserve_feeds(store: Store, events: Sequence[Event], max_feeds: int) -> dict[int, str]:
    """Create the feeds that `events` name, up to `max_feeds`. Returns rejection reasons by event index."""

    def create_admitted_feeds(transaction: Transaction) -> dict[int, str]:
        feeds = set(transaction.checkpoint.feeds.names)
        reasons = admit_feeds(events, feeds, max_feeds)
        create_feeds(transaction, feeds)
        return reasons

    # A transaction contends with counting, so it is opened only if there is a feed to create.
    stored_feeds = store.read_checkpoint().feeds.names
    reasons = admit_feeds(events, feeds := set(stored_feeds), max_feeds)
    return store.run_transaction(create_admitted_feeds) if len(feeds) > len(stored_feeds) else reasons


def delete_feed(store: Store, feed: str, author: audit.AuditAuthor) -> int:
    """Delete `feed` and all its state. The default feed is emptied, and continues to exist.

    Returns the value of `feeds.deletion_count` from which the deletion is visible.
    """
    initial_checkpoint = store.read_checkpoint()
    generation = initial_checkpoint.feeds.generations.get(feed)

    def delete_generation(transaction: Transaction) -> int:
        feeds = transaction.checkpoint.feeds
        # A commit whose reply was lost is retried, and must not delete the feed's next generation.
        if feed in feeds.names and feeds.generations.get(feed) == generation:
            _delete_feed_state(transaction, feed)
            audit.append_entry(
                transaction, audit.AuditEntry(transaction.now, author, "feed", feed, None, feed, None)
            )
        return feeds.deletion_count

    # The history is erased first, so that an interrupted deletion leaves a feed that can be deleted again.
    _erase_feed_history(store, feed)
    deletion_count = store.run_transaction(delete_generation)
    if store.read_checkpoint().history.fact_count != initial_checkpoint.history.fact_count:
        _erase_feed_history(store, feed)
    return deletion_count


def _delete_feed_state(transaction: Transaction, feed: str) -> None:
    store, feeds = transaction.store, transaction.checkpoint.feeds
    delete_feed_rules(transaction, feed)
    delete_time_series(transaction, feed, store.redis.hkeys(store.make_key(get_counters_table(feed))))
    key_names = get_counters_table(feed), get_headlines_table(feed), make_published_feed_key(feed)
    transaction.pipeline.unlink(*map(store.make_key, key_names))
    feeds.deletion_count += 1
    if feed == DEFAULT_FEED:
        _start_generation(transaction, feed)
    else:
        feeds.names.remove(feed)
        feeds.generations.pop(feed, None)
        transaction.delete_rows(FEED_STARTS, [feed.encode()])


def _start_generation(transaction: Transaction, feed: str) -> None:
    checkpoint = transaction.checkpoint
    if checkpoint.feeds.deletion_count:
        checkpoint.feeds.generations[feed] = checkpoint.feeds.deletion_count
    transaction.put_rows(FEED_STARTS, {feed.encode(): msgspec.json.encode(checkpoint.log.offsets)})


def _erase_feed_history(store: Store, feed: str) -> None:
    erase_feed_history(store, hash_id(feed))
    delete_feed_visits(store, hash_id(feed))
