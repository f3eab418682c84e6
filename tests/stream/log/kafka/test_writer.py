"""Writes to topics with a size limit or compaction, on a real broker."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from kafka.admin import ConfigResource

from tests.support.waiting import wait_until
from unbait.stream.log.interface import RecordsRejected
from unbait.stream.log.kafka.log import KafkaLog
from unbait.stream.log.kafka.topic import KafkaTopic

SIZE_LIMIT_CONFIG = {"max.message.bytes": "262144"}


class TopicWithHiddenConfigs(KafkaTopic):
    """Simulates a user without the DescribeConfigs ACL."""

    def _get_configs(self):
        return {}


@pytest.fixture(params=[KafkaTopic, TopicWithHiddenConfigs])
def open_log(request, broker):
    return lambda name: closing(KafkaLog(request.param(name, {"bootstrap_servers": broker.address}), None))


def create_records(*sizes, seed=0):
    """Return incompressible records with the given `sizes` in bytes."""
    return list(map(random.Random(seed).randbytes, sizes))


def read_values(log):
    offsets, values = {}, []
    while log.get_lag(offsets):
        for batch in log.read(offsets, 0.2):
            offsets[batch.partition] = batch.end
            values += batch.values
    return values


def test_write_over_the_size_limit_is_stored_once_and_in_order(broker, open_log):
    records = [*create_records(*[1000] * 1500), b"compressible" * 50_000]
    with open_log(broker.create_topic(1, **SIZE_LIMIT_CONFIG)) as log:
        assert list(log.append(records).values()) == [1501]
        assert read_values(log) == records


def test_oversized_records_are_rejected_and_the_others_stored(broker, open_log):
    records = create_records(300_000, 10, 200_000, 300_000, 600_000, 10, 2_000_000, 10)
    with open_log(broker.create_topic(1, **SIZE_LIMIT_CONFIG)) as log:
        with pytest.raises(RecordsRejected, match=r"300,000 bytes, over max\.message\.bytes") as raised:
            log.append(records)
        assert list(raised.value.reasons) == [0, 3, 4, 6]
        assert raised.value.offsets == log.get_end_offsets()
        assert read_values(log) == [records[index] for index in (1, 2, 5, 7)]


def test_rejection_does_not_fail_concurrent_writes(broker, open_log):
    def append_records(seed):
        try:
            log.append(create_records(10, 300_000 if seed % 4 == 0 else 10, 10, seed=seed))
        except RecordsRejected as rejection:
            return list(rejection.reasons)

    with open_log(broker.create_topic(1, **SIZE_LIMIT_CONFIG)) as log, ThreadPoolExecutor(4) as pool:
        assert list(pool.map(append_records, range(12))) == [[1], None, None, None] * 3
        values = read_values(log)
    assert len(values) == len(set(values)) == 33


def test_size_limit_may_be_lowered_between_writes(broker):
    name, records = broker.create_topic(1), create_records(100_000, 100_000, 100_000, 300_000, 10)
    with closing(KafkaLog(KafkaTopic(name, {"bootstrap_servers": broker.address}), None)) as log:
        log.append(records)
        with broker.create_admin_client() as admin:
            admin.alter_configs([ConfigResource("topic", name, SIZE_LIMIT_CONFIG)])
            wait_until(lambda: "262144" in str(admin.describe_configs([ConfigResource("topic", name)])))
        with pytest.raises(RecordsRejected) as raised:
            log.append(records)
        assert list(raised.value.reasons) == [3]
        assert read_values(log) == [*records, *records[:3], records[4]]


def test_compacted_topic_accepts_events(broker, open_log):
    with open_log(broker.create_topic(1, **{"cleanup.policy": "compact"})) as log:
        log.append([b"same"] * 3)
        assert read_values(log) == [b"same"] * 3
