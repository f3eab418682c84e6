"""What the embedded log trims, and when it refuses records."""

import pytest

from tests.support.events import encode_events, make_impression
from tests.support.state import drain_log, install_fake_clock
from unbait.stream.log.interface import LogFull
from unbait.stream.log.redis_log import RedisLog
from unbait.stream.storage.keys import EMBEDDED_LOG


def test_uncounted_records_are_never_trimmed_and_backlog_is_limited(store):
    log, records = (
        RedisLog(store, 0, 3600, max_backlog_bytes=20_000),
        encode_events([make_impression("a")] * 100),
    )
    sent_count = 0
    with pytest.raises(LogFull):
        while sent_count < 10_000:
            log.append(records)
            sent_count += len(records)
            log.acknowledge({})
    checkpoint = drain_log(log, store)
    log.acknowledge(checkpoint.log.offsets)
    assert checkpoint.totals.exposures == sent_count > 0
    assert store.redis.xlen(store.make_key(EMBEDDED_LOG)) == 0
    assert log.append(records) == {"embedded": sent_count + len(records)}


def test_counted_records_are_trimmed_after_retention_period(store, embedded_log):
    clock = install_fake_clock(store)
    for _ in range(3):
        end_offsets = embedded_log.append([b"x"])
        clock.now += 2000
    embedded_log.acknowledge(end_offsets)
    [batch] = embedded_log.read({}, 0)
    assert (batch.missed_count, len(batch.values)) == (2, 1)
