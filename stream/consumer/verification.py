"""Recounts the log between two snapshots of the state, and compares the result with the stored counts."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from unbait.scoring.facts import READING
from unbait.stream.counting.batch import decode_batch
from unbait.stream.counting.feed_generations import apply_generations
from unbait.stream.counting.rules import apply_counting_rules
from unbait.stream.log.interface import EventLog, Offsets, PartitionBatch
from unbait.stream.repositories.counts.count_snapshot import TOTAL_NAMES, CountSnapshot, ItemCounts

from .committer import CountingOptions

_READ_TIMEOUT_SECONDS = 0.5


class LogTrimmedError(Exception):
    """The start of the range is no longer retained. The message names the partition or journal."""


class CountMismatch(NamedTuple):
    feed: str
    item: str
    total: str
    """One of TOTAL_NAMES."""
    stored: int
    recounted: int


def verify_counts(
    log: EventLog, start: CountSnapshot, end: CountSnapshot, options: CountingOptions
) -> tuple[int, list[CountMismatch]]:
    """Add the records between the snapshots to the counts of `start`, and compare with those of `end`.

    Returns the number of records and the mismatches. It updates `start.deduplication_table`.
    """
    if not end.routing.covers_checkpoint(start.checkpoint):
        raise LogTrimmedError("the routes of callers' ranking ids")
    start_feeds, end_feeds = start.checkpoint.feeds, end.checkpoint.feeds
    surviving_feeds = {
        feed
        for feed in end_feeds.names
        if end_feeds.generations.get(feed) == start_feeds.generations.get(feed)
    }
    counts = Counter({key: count for key, count in start.counts.items() if key[0] in surviving_feeds})
    record_count = 0
    for records in _read_range(log, start.checkpoint.log.offsets, end.checkpoint.log.offsets):
        _add_recount(counts, records, start, end, options)
        record_count += len(records.values)
    return record_count, [
        CountMismatch(*key, end.counts[key], counts[key])
        for key in sorted(counts.keys() | end.counts.keys())
        if counts[key] != end.counts[key]
    ]


def _add_recount(
    counts: ItemCounts,
    records: PartitionBatch,
    start: CountSnapshot,
    end: CountSnapshot,
    options: CountingOptions,
) -> None:
    feeds, table = end.checkpoint.feeds, start.deduplication_table
    batch = decode_batch([records], options.interaction_types, feeds.names, len(feeds.names))
    raw_facts = apply_generations(end.routing.route_facts(batch), feeds.generations)
    result = apply_counting_rules(raw_facts, table)
    if records.values:
        table.apply_update(result.update.encode(), records.arrival_times[-1])
        table.expire_before(records.arrival_times[-1] - options.window_seconds)
    facts = result.facts.compress(result.facts["kind"] < READING)
    feed_names, item_ids = (
        raw_facts.id_table.get_ids(facts["feed"]),
        raw_facts.id_table.get_ids(facts["item"]),
    )
    for feed, item, (kind, amount) in zip(
        feed_names, item_ids, facts[["kind", "amount"]].tolist(), strict=True
    ):
        counts[feed, item, TOTAL_NAMES[kind]] += int(amount)


def _read_range(log: EventLog, start_offsets: Offsets, end_offsets: Offsets) -> Iterator[PartitionBatch]:
    offsets, log_end_offsets = dict.fromkeys(end_offsets, 0) | dict(start_offsets), log.get_end_offsets()
    for partition, end_offset in end_offsets.items():
        if end_offset > max(offsets[partition], log_end_offsets.get(partition, 0)):
            raise LogTrimmedError(partition)
    while any(offsets[partition] < end_offset for partition, end_offset in end_offsets.items()):
        for batch in log.read(offsets, _READ_TIMEOUT_SECONDS):
            end_offset = end_offsets.get(batch.partition, 0)
            if batch.start < end_offset and batch.missed_count:
                raise LogTrimmedError(batch.partition)
            offsets[batch.partition] = batch.end
            yield batch.with_records(record for record in batch.records if record[0] < end_offset)
