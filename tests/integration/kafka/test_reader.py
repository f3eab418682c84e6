"""The reader and decoder processes of a Kafka consumer. The tests share a daemon, with one feed each."""

from contextlib import closing

import pytest

from tests.support.daemon import Daemon, is_alive
from tests.support.events import encode_events, make_counts, make_impression, make_item
from tests.support.waiting import wait_until
from unbait.stream.log.kafka.topic import KafkaTopic


@pytest.fixture(scope="module")
def kafka_daemon(tmp_path_factory, broker):
    topic = broker.create_topic()
    with Daemon(tmp_path_factory.mktemp("reader"), kafka=broker.address, topic=topic, group=topic) as daemon:
        yield daemon


@pytest.fixture
def daemon(kafka_daemon, feed):
    """The daemon, once its reader has delivered one exposure of item `a` in `feed`."""
    kafka_daemon.send_events(make_counts("a", 1, 0, feed=feed))
    return kafka_daemon


@pytest.mark.parametrize("process_name", ["reader", "consumer"])
def test_counting_continues_after_sigkill(daemon, feed, process_name):
    reader = daemon.find_worker("reader")
    daemon.find_worker(process_name).kill()
    daemon.send_events(make_counts("a", 1, 0, feed=feed))
    assert daemon.get_item("a", feed)["exposures"] == 2
    wait_until(lambda: not is_alive(reader))


def test_reader_exits_when_its_consumer_is_paused(daemon, feed):
    consumer, reader = daemon.find_worker("consumer"), daemon.find_worker("reader")
    consumer.suspend()
    try:
        wait_until(lambda: not is_alive(reader))
    finally:
        consumer.resume()
    daemon.send_events(make_counts("a", 1, 0, feed=feed))
    assert daemon.get_item("a", feed)["exposures"] == 2


def test_edit_is_not_validated_again_when_it_is_unpickled(daemon, feed):
    daemon.send_events(make_counts("expired", 1, 0, feed=feed))
    assert "expired" in daemon.get_feed_order(feed)
    daemon.send_events(make_item("expired", expires="1970-09-01"))  # In seconds, it resembles YYYYMMDD.
    assert daemon.get_feed_order(feed) == ["a"]


def test_backlog_is_counted_exactly_after_decoders_are_killed(daemon, feed, broker):
    consumer, reader = daemon.find_worker("consumer"), daemon.find_worker("reader")
    records = [*encode_events([make_impression("a", feed=feed) | {"padding": "x" * 100}] * 19_999), b"{"]
    assert not reader.children()
    with closing(KafkaTopic(daemon.settings["topic"], {"bootstrap_servers": broker.address})) as topic:
        for backlog_count in (1, 2):
            for decoder in reader.children():
                decoder.kill()
            consumer.suspend()
            try:
                end_offset = topic.write(((None, record) for record in records), partition=0)
            finally:
                consumer.resume()
            assert daemon.wait_until_drained()["events"]["rejected"] == backlog_count
            assert daemon.get_item("a", feed)["exposures"] == 1 + 19_999 * backlog_count
            assert daemon.get_json("/rejects")["rejects"][0]["offset"] == end_offset - 1
    decoders = reader.children()
    assert decoders
    reader.kill()
    wait_until(lambda: not any(map(is_alive, decoders)))
