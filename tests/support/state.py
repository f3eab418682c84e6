"""Counts events into a Store without a daemon, and reads the stored counts back."""

from unbait.scoring.counters import sum_totals
from unbait.stream.consumer.committer import BatchCommitter, CountingOptions
from unbait.stream.consumer.consumer import Consumer
from unbait.stream.consumer.reader import LogReader
from unbait.stream.counting.batch import decode_batch
from unbait.stream.counting.interaction_types import InteractionTypes
from unbait.stream.log.interface import LogUnavailable, PartitionBatch
from unbait.stream.repositories.counts.counter_encoding import unpack_rows
from unbait.stream.storage.keys import get_counters_table

from .events import encode_events
from .waiting import wait_until

HALF_LIFE_SECONDS = 3600


class FakeClock:
    """Replaces `Store.clock`. Time passes only when a test adds to `now`."""

    def __init__(self, now=1_800_000_000.0):
        self.now = now

    def __call__(self):
        return self.now


def install_fake_clock(store):
    store.clock = FakeClock()
    return store.clock


def read_stored_counts(store):
    """The nonzero (exposures, clicks, satisfied) by (feed, item id), as `recount_events` returns them."""
    counts = {}
    for feed in store.read_checkpoint().feeds.names:
        rows = dict(store.scan_rows(get_counters_table(feed)))
        columns = (column.tolist() for column in sum_totals(unpack_rows(list(rows.values()))["counter"]))
        for item_id, *totals in zip(rows, *columns, strict=True):
            if any(totals):
                counts[feed, item_id.decode()] = tuple(totals)
    return counts


def make_committer(store, **options):
    return BatchCommitter(store, CountingOptions(HALF_LIFE_SECONDS, **options))


def make_consumer(log, store, **options):
    options = CountingOptions(HALF_LIFE_SECONDS, **options)
    return Consumer(
        LogReader(log, options.interaction_types, options.max_feeds), BatchCommitter(store, options)
    )


def make_batch(checkpoint, events, partition="p", max_feeds=100):
    """A decoded batch of `events` that starts at the offset that `checkpoint` has for `partition`."""
    start = checkpoint.log.offsets.get(partition, 0)
    records = [(offset, 1.8e9, record) for offset, record in enumerate(encode_events(events), start)]
    partition_batch = PartitionBatch(partition, start, start + len(records)).with_records(records)
    return decode_batch([partition_batch], InteractionTypes(), checkpoint.feeds.names, max_feeds)


def commit_events(committer, events, partition="p", max_feeds=100):
    """Commit `events` as one batch, without a log. The batch is rebuilt if another commit made it stale."""
    committer.refresh_state()
    while not committer.commit_batch(make_batch(committer.checkpoint, events, partition, max_feeds)):
        pass


def drain_log(log, store, *consumers):
    """Run `consumers`, or a new consumer, until the whole log is counted. Returns the checkpoint."""
    consumers = consumers or [make_consumer(log, store)]

    def process_available_batches():
        for consumer in consumers:
            while consumer.process_batch(timeout=0.05):
                pass
        return log.get_lag(store.read_checkpoint().log.offsets) == 0

    wait_until(process_available_batches, ignored_errors=LogUnavailable)
    return store.read_checkpoint()
