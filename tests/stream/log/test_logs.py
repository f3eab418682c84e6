"""The `EventLog` contract, tested against every back end."""

import time

import pytest

from tests.support.events import encode_events, generate_events, make_impression, recount_events
from tests.support.state import drain_log, make_consumer, read_stored_counts
from tests.support.waiting import wait_until
from unbait.stream.consumer.committer import BatchCommitter, CountingOptions
from unbait.stream.counting.batch import decode_batch
from unbait.stream.counting.interaction_types import InteractionTypes
from unbait.stream.repositories.counts.rejects import read_newest_rejects


@pytest.fixture(params=["embedded-redis", "embedded-fakeredis", "kafkapython-redis", "confluent-redis"])
def back_end(request):
    return request.param.split("-")


@pytest.fixture
def store(back_end, request):
    return request.getfixturevalue("real_store" if back_end[1] == "redis" else "fake_store")


@pytest.fixture
def client(back_end):
    return "confluent" if back_end[0] == "confluent" else "kafka-python"


@pytest.fixture
def log(back_end, request):
    return request.getfixturevalue("embedded_log" if back_end[0] == "embedded" else "kafka_log")


def get_values(batches):
    return [value for batch in batches for _, _, value in batch.records]


def test_records_are_read_in_order_with_arrival_times(log):
    started_at, records = time.time(), [b"%d" % n for n in range(500)]
    end_offsets = log.append(records)
    assert (log.get_lag({}), log.get_lag(end_offsets)) == (500, 0)
    assert end_offsets.items() <= log.get_end_offsets().items()
    [batch] = wait_until(lambda: log.read({}, 0.2))
    assert ({batch.partition: batch.end}, batch.start, get_values([batch])) == (end_offsets, 0, records)
    assert all(started_at - 0.01 <= arrival_time <= time.time() for _, arrival_time, _ in batch.records)
    assert log.read(end_offsets, 0.05) == []


def test_read_depends_only_on_offsets(log):
    [partition] = log.append([b"a", b"b", b"c"])
    for start in (0, 0, 2, 1):
        batches = wait_until(lambda start=start: log.read({partition: start}, 0.2))
        assert (batches[0].start, get_values(batches)) == (start, [b"a", b"b", b"c"][start:])


def test_counts_equal_independent_recount(log, store):
    events = generate_events(600)
    for start in range(0, len(events), 300):
        log.append(encode_events(events[start : start + 300]))
    checkpoint = drain_log(log, store)
    assert read_stored_counts(store) == recount_events(events)
    assert checkpoint.events.counted + checkpoint.events.duplicate == len(events)


def test_invalid_record_is_rejected_and_counting_continues(log, store):
    valid_records = encode_events([make_impression("a")])
    [partition] = log.append([*valid_records, b"\xff{", *valid_records])
    assert drain_log(log, store).events.rejected == 1
    [reject] = read_newest_rejects(store)
    assert (reject.partition, reject.offset, reject.record) == (partition, 1, b"\xff{")
    assert "UTF-8" in reject.reason
    assert read_stored_counts(store) == {("default", "a"): (2, 0, 0)}


def test_stale_batch_is_not_committed(log, store):
    log.append(encode_events([make_impression("a")] * 3))
    stale_committer, stale_batches = (
        BatchCommitter(store, CountingOptions(3600)),
        wait_until(lambda: log.read({}, 0.2)),
    )
    log.append(encode_events([make_impression("a")]))
    drain_log(log, store)
    assert not stale_committer.commit_batch(decode_batch(stale_batches, InteractionTypes(), ["default"], 100))
    assert read_stored_counts(store) == {("default", "a"): (4, 0, 0)}
    assert stale_committer.checkpoint.log.offsets == store.read_checkpoint().log.offsets


def test_new_consumer_deduplicates_against_earlier_ids(log, store):
    for _ in range(2):
        log.append(encode_events([make_impression("a", id="once")]))
        checkpoint = drain_log(log, store, make_consumer(log, store))
    assert (checkpoint.totals.exposures, checkpoint.events.duplicate) == (1, 1)
