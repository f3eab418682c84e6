"""Counting from a real Kafka broker, with each client library."""

import time
from contextlib import closing, suppress

import pytest
from kafka import TopicPartition
from kafka.errors import TopicAlreadyExistsError

from tests.support.events import encode_events, generate_events, make_impression, make_item, recount_events
from tests.support.servers import KafkaBroker
from tests.support.state import drain_log, make_consumer, read_stored_counts
from tests.support.waiting import wait_until
from unbait.stream.log.interface import LogUnavailable
from unbait.stream.log.kafka.log import KafkaLog
from unbait.stream.log.kafka.topic import KafkaTopic
from unbait.stream.profiles.profile import decode_profile
from unbait.stream.storage.keys import ITEMS

[RECORD] = encode_events([make_impression("a")])


@pytest.fixture
def store(real_store):
    return real_store


@pytest.fixture(params=["kafka-python", "confluent"])
def client(request):
    return request.param


def produce_records(broker, topic, values, partition=0, **options):
    with closing(broker.create_producer(linger_ms=50, **options)) as producer:
        futures = [producer.send(topic, value, b"key", partition=partition) for value in values]
        producer.flush()
        assert all(future.succeeded() for future in futures)


def test_every_compression_codec_is_read_and_tombstones_are_skipped(broker, topic, kafka_log, store):
    for compression in ("gzip", "snappy", "lz4", "zstd"):
        produce_records(broker, topic, [*[RECORD] * 50, None], compression_type=compression)
    checkpoint = drain_log(kafka_log, store)
    assert (checkpoint.totals.exposures, checkpoint.events.rejected) == (200, 0)


def test_only_committed_transactions_count_and_the_lag_reaches_zero(broker, topic, kafka_log, store):
    consumer = make_consumer(kafka_log, store)
    with closing(broker.create_producer(transactional_id=topic)) as producer:
        producer.init_transactions()
        for exponent, end_transaction in enumerate(
            (producer.commit_transaction, producer.abort_transaction) * 2
        ):
            producer.begin_transaction()
            for _ in range(10**exponent):
                producer.send(topic, RECORD, partition=0)
            producer.flush()
            drain_log(kafka_log, store, consumer)
            end_transaction()
    wait_until(
        lambda: sum(drain_log(kafka_log, store, consumer).log.offsets.values()) == 1111 + 4
    )  # 4 markers
    assert (store.read_checkpoint().totals.exposures, store.read_checkpoint().events.missed) == (101, 0)


def test_records_lost_to_retention_are_reported_and_the_rest_counted(broker, topic, kafka_log, store):
    produce_records(broker, topic, [RECORD] * 5)
    drain_log(kafka_log, store)
    kafka_log.close()
    produce_records(broker, topic, [RECORD] * 20)
    with broker.create_admin_client() as admin:
        admin.delete_records({TopicPartition(topic, 0): 12})
    checkpoint = drain_log(kafka_log, store)
    assert (checkpoint.events.missed, checkpoint.totals.exposures) == (7, 18)


@pytest.mark.parametrize("record_count", [3, 30])
def test_recreated_topic_is_read_from_the_beginning(broker, topic, kafka_log, store, record_count):
    consumer = make_consumer(kafka_log, store)
    produce_records(broker, topic, [RECORD] * 10)
    drain_log(kafka_log, store, consumer)
    with broker.create_admin_client() as admin:
        admin.delete_topics([topic])
    wait_until(lambda: broker.create_topic(name=topic), ignored_errors=TopicAlreadyExistsError)
    produce_records(broker, topic, [RECORD] * record_count)
    assert drain_log(kafka_log, store, consumer).totals.exposures == 10 + record_count


def test_added_partition_is_read(broker, topic, kafka_log, store):
    consumer = make_consumer(kafka_log, store)
    produce_records(broker, topic, [RECORD])
    drain_log(kafka_log, store, consumer)
    with broker.create_admin_client() as admin:
        admin.create_partitions({topic: 4})
    produce_records(broker, topic, [RECORD], partition=3)
    assert drain_log(kafka_log, store, consumer).totals.exposures == 2


def test_future_record_timestamp_is_not_used_as_arrival_time(broker, topic, kafka_log):
    with closing(broker.create_producer()) as producer:
        producer.send(topic, RECORD, timestamp_ms=int((time.time() + 3000) * 1000)).get(10)
    [batch] = wait_until(lambda: kafka_log.read({}, 0.2))
    assert batch.records[0][1] <= time.time()


def test_consumers_that_join_and_leave_count_exactly_once(broker, topic, kafka_log, store):
    events, first_consumer = generate_events(900), make_consumer(kafka_log, store)
    chunks = [encode_events(events[n::9]) for n in range(9)]
    for chunk in chunks[:3]:
        kafka_log.append(chunk)
    wait_until(first_consumer.process_batch)
    with closing(KafkaLog(KafkaTopic(topic, {"bootstrap_servers": broker.address}), topic)) as log:
        second_consumer = make_consumer(log, store)
        second_consumer.process_batch(0.05)
        members = log._member, kafka_log._member
        wait_until(
            lambda: (
                sorted(partition for member in members for partition in member.partitions or range(9))
                == [0, 1, 2]
            )
        )
        for chunk in chunks[3:6]:
            kafka_log.append(chunk)
        drain_log(log, store, first_consumer, second_consumer)
    for chunk in chunks[6:]:
        kafka_log.append(chunk)
    drain_log(kafka_log, store, first_consumer)
    assert read_stored_counts(store) == recount_events(events)


def test_empty_redis_recounts_regardless_of_group_offsets(broker, topic, kafka_log, store):
    events, consumer = generate_events(100), make_consumer(kafka_log, store)
    kafka_log.append(encode_events(events))
    offsets = drain_log(kafka_log, store, consumer).log.offsets
    kafka_log.acknowledge(offsets)
    with broker.create_admin_client() as admin:
        wait_until(
            lambda: (
                sum(entry.offset for entry in admin.list_group_offsets(topic)[topic].values()) == len(events)
            )
        )
    store.redis.delete(*store.redis.scan_iter(store.make_key("*")))
    drain_log(kafka_log, store, consumer)
    assert read_stored_counts(store) == recount_events(events)


def test_daemon_recovers_from_broker_outage_at_startup_and_later(
    require_program, start_daemon, tmp_path, request
):
    require_program("java")
    broker = KafkaBroker(tmp_path / "kafka")
    request.addfinalizer(broker.kill)
    daemon = start_daemon(kafka=broker.address)
    for exposures in (1, 2):
        assert "Kafka" in daemon.http.get("/readyz").json()["message"]
        response = daemon.http.post("/feedback", json=make_impression("a"))
        assert (response.status_code, response.headers["Retry-After"]) == (503, "1")
        assert len(daemon.get_feed_order()) == exposures - 1
        broker.start()
        wait_until(lambda: daemon.http.get("/readyz").is_success)
        event = make_impression("a", id=exposures)
        wait_until(lambda event=event: daemon.http.post("/feedback", json=event).is_success)
        assert daemon.wait_until_drained()["totals"]["exposures"] == exposures
        broker.kill()


def test_takedown_overrides_earlier_edit_with_future_timestamp(broker, topic, kafka_log, real_store):
    now, producer = time.time(), broker.create_producer()
    for event, record_time in (
        (make_item("a", now + 240, hidden=False), now + 240),
        (make_item("a", hidden=True), now - 1),
    ):
        producer.send(topic, encode_events([event])[0], partition=0, timestamp_ms=int(1000 * record_time))
    producer.close()
    drain_log(kafka_log, real_store)
    assert decode_profile(real_store.read_rows(ITEMS, [b"a"])[0]).fields["hidden"] is True


def test_reading_does_not_recreate_a_deleted_topic(broker, topic, kafka_log, store):
    consumer = make_consumer(kafka_log, store)
    kafka_log.append([RECORD])
    drain_log(kafka_log, store, consumer)
    with broker.create_admin_client() as admin:
        admin.delete_topics([topic])
        deadline = time.monotonic() + 4  # Two metadata refresh intervals of the group member.
        while time.monotonic() < deadline:
            with suppress(LogUnavailable):
                consumer.process_batch(timeout=0.2)
        assert topic not in admin.list_topics()
