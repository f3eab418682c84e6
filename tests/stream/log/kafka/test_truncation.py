"""Log truncation on a real broker. The scenarios share each broker restart."""

import secrets
import shutil
from contextlib import ExitStack, closing

import msgspec
import pytest

from tests.support.events import encode_events, make_impression
from tests.support.state import drain_log, make_consumer, read_stored_counts
from tests.support.waiting import wait_until
from unbait.stream.consumer.committer import BatchCommitter, CountingOptions
from unbait.stream.consumer.offset_guard import get_positions, has_counted
from unbait.stream.consumer.reader import BatchRequest, LogReader
from unbait.stream.counting.interaction_types import InteractionTypes
from unbait.stream.log.interface import LogUnavailable
from unbait.stream.log.kafka.log import KafkaLog
from unbait.stream.log.kafka.topic import KafkaTopic
from unbait.stream.storage.keys import CHECKPOINT
from unbait.stream.storage.store import Store

CLIENTS = ("kafka-python", "confluent")
CASES = ("running", "stopped", "overwritten", "no_epochs", "adopted_epochs", "stale_batch", "intact")


class TruncationScenario:
    """A topic of one partition, with its own consumer and state."""

    def __init__(self, broker, redis_server, client):
        self.topic = broker.create_topic(1)
        self.log = KafkaLog(KafkaTopic(self.topic, {"bootstrap_servers": broker.address}), None, client)
        self.store = Store(redis_server.client, f"test-{secrets.token_hex(4)}")
        self.consumer = make_consumer(self.log, self.store)

    def append_impressions(self, item, count):
        return wait_until(
            lambda: self.log.append(encode_events([make_impression(item)] * count)),
            ignored_errors=LogUnavailable,
        )

    def drain_log(self):
        return drain_log(self.log, self.store, self.consumer)

    def read_batch(self):
        reader, checkpoint = LogReader(self.log, InteractionTypes(), 100), self.store.read_checkpoint()
        reader.request_batch(BatchRequest(get_positions(checkpoint), checkpoint.feeds.names, 0.2))
        return wait_until(reader.receive_batch)

    def remove_epochs(self):
        """Remove the fields that a checkpoint of format 1 lacks."""
        stored = msgspec.json.decode(self.store.redis.get(key := self.store.make_key(CHECKPOINT)))
        del stored["log"]["last_records"], stored["log"]["truncated_count"]
        self.store.redis.set(key, msgspec.json.encode(stored))
        self.consumer = make_consumer(self.log, self.store)

    def adopt_epochs(self):
        """Run one consumer step, and return the last records if it has stored them."""
        return self.consumer.process_batch(0.05) and self.store.read_checkpoint().log.last_records

    def get_exposures(self):
        return {item: counts[0] for (_, item), counts in read_stored_counts(self.store).items()}


@pytest.fixture(scope="module")
def scenarios(broker, redis_server):
    """By case and client. Each partition but `intact` has lost its last 50 records."""
    with ExitStack() as stack:
        scenarios_by_key = {
            (case, client): TruncationScenario(broker, redis_server, client)
            for case in CASES
            for client in CLIENTS
        }
        for (case, _), scenario in scenarios_by_key.items():
            stack.enter_context(closing(scenario.log))
            scenario.append_impressions("kept", 50)
            if case == "stale_batch":
                scenario.drain_log()
            scenario.append_impressions("lost", 50)
            if case == "stale_batch":
                scenario.stale_batch = scenario.read_batch()
            scenario.drain_log()
            if case.endswith("epochs"):
                scenario.remove_epochs()
            if case == "adopted_epochs":
                wait_until(scenario.adopt_epochs)
            if case not in ("running", "intact"):
                scenario.log.close()
        broker.kill()
        for (case, _), scenario in scenarios_by_key.items():
            if case != "intact":
                broker.truncate_partition(scenario.topic, 0, 50)
        shutil.copytree(
            broker.directory / "data", broker.directory / "snapshot", copy_function=copy_unless_index
        )
        broker.start()
        yield scenarios_by_key


def copy_unless_index(source, target):
    """Indexes are large sparse files, which the broker rebuilds."""
    if not source.endswith("index"):
        shutil.copy(source, target)


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize(
    ("case", "count"),
    [("running", 80), ("stopped", 30), ("overwritten", 80), ("no_epochs", 30), ("adopted_epochs", 80)],
)
def test_records_appended_after_truncation_are_all_counted(scenarios, client, case, count):
    scenario = scenarios[case, client]
    end_offsets = scenario.append_impressions("new", count)
    assert case == "no_epochs" or not has_counted(scenario.store.read_checkpoint(), end_offsets)
    assert scenario.log.get_lag(scenario.store.read_checkpoint().log.offsets) == 30
    checkpoint = scenario.drain_log()
    assert scenario.get_exposures() == {"kept": 50, "lost": 50, "new": count}
    assert (checkpoint.log.truncated_count, checkpoint.events.missed) == (50, 0)
    assert has_counted(checkpoint, end_offsets)


@pytest.mark.parametrize("client", CLIENTS)
def test_new_leader_epoch_without_a_loss_counts_nothing_twice(scenarios, client):
    scenario = scenarios["intact", client]
    scenario.append_impressions("new", 30)
    assert scenario.drain_log().log.truncated_count == 0
    assert scenario.get_exposures() == {"kept": 50, "lost": 50, "new": 30}


@pytest.mark.parametrize("client", CLIENTS)
def test_batch_read_before_truncation_is_rejected_after_rewind(scenarios, client):
    scenario = scenarios["stale_batch", client]
    wait_until(
        lambda: scenario.drain_log().log.last_records and scenario.store.read_checkpoint().log.truncated_count
    )
    assert scenario.store.read_checkpoint().log.offsets == scenario.stale_batch.start_offsets
    assert not BatchCommitter(scenario.store, CountingOptions(3600)).commit_batch(scenario.stale_batch)
    assert scenario.get_exposures() == {"kept": 50, "lost": 50}


def test_reused_leader_epoch_after_a_restore_of_the_whole_broker(scenarios, broker):
    """The snapshot holds the cluster's metadata too, so the restart reuses leader epochs."""
    cases = {("stopped", client): 30 for client in CLIENTS} | {
        ("overwritten", client): 200 for client in CLIENTS
    }
    expected = {}
    for key, count in cases.items():
        scenarios[key].append_impressions("second loss", 20)
        scenarios[key].drain_log()
        scenarios[key].log.close()
        expected[key] = scenarios[key].get_exposures() | {"restored": count}
    broker.kill()
    shutil.rmtree(broker.directory / "data")
    (broker.directory / "snapshot").rename(broker.directory / "data")
    broker.start()
    for key, count in cases.items():
        scenarios[key].append_impressions("restored", count)
        scenarios[key].drain_log()
    assert {key: scenarios[key].get_exposures() for key in cases} == expected


@pytest.mark.parametrize("client", CLIENTS)
def test_seek_with_zero_timeout_skips_no_record(broker, client, monkeypatch):
    """librdkafka resets its position asynchronously, so only a few of many seeks observe the old one."""
    for module in ("fetcher", "confluent_fetcher"):
        monkeypatch.setattr(f"unbait.stream.log.kafka.{module}.MAX_FETCH_WAIT_MS", 5)
    topic = KafkaTopic(broker.create_topic(1), {"bootstrap_servers": broker.address})
    with closing(KafkaLog(topic, None, client)) as log:
        [name] = log.append([b"%d" % number for number in range(100)])
        for start in (0, 10, 50) * 40:
            offsets, values = {name: start}, []
            while offsets[name] < 100:
                for batch in log.read(offsets, 0):
                    offsets[name] = batch.end
                    values += map(int, batch.values)
            assert values == list(range(start, 100))
