"""Intake with Kafka: a topic that rejects large records, `replay --kafka`, and the ranking topic."""

import json
import secrets
from contextlib import closing

import pytest
from kafka import KafkaConsumer, TopicPartition

from tests.integration.intake.conftest import delete_named_feeds, get_totals, run_command
from tests.support.daemon import Daemon, run_unbait
from tests.support.events import encode_events, make_counts, make_impression, make_interaction, make_item
from tests.support.waiting import wait_until
from unbait.stream.log.kafka.topic import KafkaTopic


@pytest.fixture(scope="module")
def kafka_daemon(tmp_path_factory, broker):
    name = f"intake-{secrets.token_hex(4)}"
    for topic, max_bytes in ((name, 256 << 10), (f"{name}-rankings", 8 << 10)):
        with closing(
            KafkaTopic(topic, {"bootstrap_servers": broker.address}, {"max.message.bytes": str(max_bytes)})
        ) as created:
            created.describe()
    settings = {"kafka": broker.address, "topic": name, "group": name, "ranking_topic": f"{name}-rankings"}
    with Daemon(tmp_path_factory.mktemp("kafka-intake"), max_feeds=2, **settings) as daemon:
        yield daemon


@pytest.fixture
def daemon(kafka_daemon):
    yield kafka_daemon
    delete_named_feeds(kafka_daemon)


def test_record_too_large_for_the_topic_is_rejected_and_adjacent_records_count_once(daemon):
    daemon.send_events(make_item("taken-down"))
    oversized = make_item("taken-down", hidden=True, body=secrets.token_hex(300_000))
    response = daemon.http.post(
        "/feedback?wait=true", json=[make_impression("a"), oversized, make_impression("a")]
    )
    assert (response.status_code, [reject["index"] for reject in response.json()["rejected"]]) == (207, [1])
    assert daemon.http.post("/feedback", json=oversized).status_code == 400
    assert (daemon.get_item("a")["exposures"], daemon.get_item("taken-down")["candidate"]) == (2, False)
    wait_until(lambda: daemon.wait_until_drained()["events"]["rejected"] == 2)
    [reject] = daemon.get_json("/rejects", n=1, whole=True)["rejects"]
    assert len(reject["base64"]) > 600_000


def test_replay_to_kafka_reports_as_accepted_only_what_is_counted(daemon, tmp_path):
    file = tmp_path / "events.jsonl"
    file.write_bytes(
        b"\n".join(encode_events([make_impression("replayed", feed=feed) for feed in ("default", "a", "b")]))
    )
    checked = run_command(daemon, "replay", file, "--format", "json")
    assert json.loads(checked.stdout) == {"accepted": 2, "rejected": 1}
    assert "max_feeds" in checked.stderr
    topic = "--kafka", daemon.settings["kafka"], "--topic", daemon.settings["topic"]
    unchecked = run_unbait("replay", file, *topic, "--format", "json", cwd=tmp_path)
    assert json.loads(unchecked.stdout) == {"accepted": 1, "rejected": 0, "unconfirmed": 2}
    assert daemon.wait_until_drained()["feeds"] == ["default", "a"]
    assert daemon.get_item("replayed", "a")["exposures"] == 2


def test_producers_clicks_count_in_the_serving_feed_until_its_tombstone(daemon, broker):
    daemon.send_events(*(make_counts(secrets.token_hex(30), 10, 1, feed="home") for _ in range(300)))
    served = [
        daemon.get_json("/feeds/home")["ranking"],
        daemon.http.post("/rank/home", json={"id": "mine", "items": ["produced"]}).json()["ranking"],
    ]
    with closing(KafkaTopic(daemon.settings["topic"], {"bootstrap_servers": broker.address})) as topic:
        topic.write(
            (None, record)
            for record in encode_events(make_interaction("produced", ranking=id) for id in served)
        )
    daemon.wait_until_drained()
    assert get_totals(daemon, "produced", "home") == (0, 2, 0)
    assert "every count agrees" in run_command(daemon, "verify").stderr

    options = {"auto_offset_reset": "earliest", "consumer_timeout_ms": 30_000}
    with closing(KafkaConsumer(bootstrap_servers=broker.address, **options)) as consumer:
        consumer.assign([TopicPartition(daemon.settings["ranking_topic"], index) for index in range(3)])
        values = (record.value for record in consumer if record.key == b"home")
        assert any(50 < len(json.loads(value)["items"]) < 300 for value in values)
        daemon.http.delete("/feeds/home").raise_for_status()
        assert None in values
