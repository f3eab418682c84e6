"""The size of the consumer's batches, and results that must not depend on it."""

from copy import deepcopy
from itertools import islice

import numpy as np
import pytest

from tests.support.events import encode_events, generate_events, make_impression, make_ranking, recount_events
from tests.support.state import drain_log, make_committer, make_consumer, read_stored_counts
from unbait.stream.consumer import consumer as consumer_module
from unbait.stream.consumer import reader
from unbait.stream.consumer.committer import BatchCommitter
from unbait.stream.consumer.consumer import Consumer
from unbait.stream.counting import batch
from unbait.stream.counting.interaction_types import InteractionTypes
from unbait.stream.log.interface import LogUnavailable, PartitionBatch
from unbait.stream.repositories.counts import counters
from unbait.stream.repositories.counts.rejects import read_newest_rejects


@pytest.fixture
def backlogged_log(embedded_log, monkeypatch):
    """Each read returns one record, which the reader treats as a backlog."""
    read = embedded_log.read

    def read_one_record(offsets, timeout):
        return [
            PartitionBatch(part.partition, part.start, part.start + 1).with_records(islice(part.records, 1))
            for part in read(offsets, timeout)
        ]

    monkeypatch.setattr(embedded_log, "read", read_one_record)
    monkeypatch.setattr(reader, "_BACKLOG_THRESHOLD_BYTES", 1)
    return embedded_log


def measure_commit_sizes(consumer, store, batch_count):
    """The number of events that each of the next `batch_count` commits counts."""
    counted = [store.read_checkpoint().events.counted]
    for _ in range(batch_count):
        consumer.process_batch(timeout=0)
        counted.append(store.read_checkpoint().events.counted)
    return np.diff(counted).tolist()


def test_batches_double_up_to_byte_limit_and_reset_after_failure(backlogged_log, store, monkeypatch):
    [record] = encode_events([make_impression("a")])
    monkeypatch.setattr(consumer_module, "_MAX_BATCH_BYTES", 8 * len(record))
    backlogged_log.append([record] * 40)
    consumer = make_consumer(backlogged_log, store)
    assert measure_commit_sizes(consumer, store, 5) == [1, 2, 4, 8, 8]
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(BatchCommitter, "commit_batch", lambda *_: 1 / 0)
        consumer.process_batch()
    assert measure_commit_sizes(consumer, store, 5) == [1, 2, 4, 8, 2]


def test_batches_stop_growing_at_fact_limit(backlogged_log, store, monkeypatch):
    monkeypatch.setattr(consumer_module, "_MAX_BATCH_FACTS", 9)
    backlogged_log.append(encode_events([make_ranking(None, ["a", "b", "c"])] * 20))
    assert measure_commit_sizes(make_consumer(backlogged_log, store), store, 4) == [1, 2, 3, 3]


def test_records_read_before_log_failure_are_counted(backlogged_log, store, monkeypatch):
    backlogged_log.append(encode_events([make_impression("a")] * 5))
    consumer, read = make_consumer(backlogged_log, store), backlogged_log.read

    def fail_at_offset_2(offsets, timeout):
        if offsets.get("embedded") == 2:
            raise LogUnavailable
        return read(offsets, timeout)

    monkeypatch.setattr(backlogged_log, "read", fail_at_offset_2)
    assert measure_commit_sizes(consumer, store, 2) == [1, 1]
    with pytest.raises(LogUnavailable):
        consumer.process_batch()


def test_chunk_and_block_sizes_affect_neither_counts_nor_reject_offsets(embedded_log, store, monkeypatch):
    monkeypatch.setattr(batch, "CHUNK_RECORD_COUNT", 7)
    monkeypatch.setattr(counters, "ROW_BLOCK_SIZE", 3)
    events = generate_events(200)
    embedded_log.append([*encode_events(events[:100]), b"{", *encode_events(events[100:])])
    drain_log(embedded_log, store)
    assert read_stored_counts(store) == recount_events(events)
    assert [(reject.offset, reject.record) for reject in read_newest_rejects(store)] == [(100, b"{")]


@pytest.mark.parametrize("max_feeds", [1, 3, 100])
def test_parallel_decoding_admits_feeds_in_log_order(backlogged_log, store, monkeypatch, max_feeds):
    def map_without_shared_state(function, chunks):
        return [deepcopy(function)(chunk) for chunk in chunks]

    monkeypatch.setattr(batch, "CHUNK_RECORD_COUNT", 1)
    feeds = ["default"] * 4 + ["z", "y", "x", "z", "w", "y"]
    events = [make_impression("a", feed=feed) for feed in feeds]
    backlogged_log.append(encode_events(events))
    log_reader = reader.LogReader(backlogged_log, InteractionTypes(), max_feeds, map_without_shared_state)
    checkpoint = drain_log(backlogged_log, store, Consumer(log_reader, make_committer(store)))

    admitted_feeds = list(dict.fromkeys(feeds))[:max_feeds]
    assert sorted(checkpoint.feeds.names) == sorted(admitted_feeds)
    assert read_stored_counts(store) == recount_events(
        event for event in events if event["feed"] in admitted_feeds
    )
    rejected_offsets = [offset for offset, feed in enumerate(feeds) if feed not in admitted_feeds]
    assert sorted(reject.offset for reject in read_newest_rejects(store)) == rejected_offsets
