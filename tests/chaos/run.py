"""One chaos run: alternately send a share of the events and inject a fault, then compare the counts."""

import random
import time
from collections import Counter
from typing import NamedTuple

from confluent_kafka import Producer

from tests.support.events import encode_events, generate_events, recount_events
from tests.support.state import read_stored_counts

from .rig import FAULT_WEIGHTS, ChaosRig

KAFKA_CLIENTS = ("kafka-python", "confluent")
_FAULTS_BETWEEN_DRAINS = 4


class ChaosResult(NamedTuple):
    event_count: int
    item_count: int
    mismatch_count: int
    """Items whose stored counts differ from the recount."""
    processed_count: int
    """Records that the checkpoint reports as counted, duplicate or rejected."""
    dropped_reply_count: int
    truncated_count: int
    """Counted records that Kafka then lost."""


def plan_faults(fault_count, rng):
    """The names of `fault_count` faults in random order, with every kind at least once."""
    extra_count = max(fault_count - len(FAULT_WEIGHTS), 0)
    faults = [*FAULT_WEIGHTS, *rng.choices(list(FAULT_WEIGHTS), list(FAULT_WEIGHTS.values()), k=extra_count)]
    return rng.sample(faults, len(faults))


def run_chaos(
    directory,
    broker,
    event_count,
    faults,
    seed,
    kafka_clients=KAFKA_CLIENTS,
    has_offset_guard=True,
    report_progress=lambda line: None,
):
    rng = random.Random(seed)
    item_count, user_count = max(event_count // 200, 50), max(event_count // 100, 20)
    events = generate_events(event_count // 2, seed, item_count, user_count)
    events = rng.sample(events, event_count)  # Spreads duplicates and reordering over the whole run.
    with ChaosRig(directory, broker, rng, kafka_clients, has_offset_guard) as rig:
        rig.start()
        for index, fault in enumerate(faults):
            _produce_events(broker, rig.topic, events[index :: len(faults)], rng)
            time.sleep(rng.uniform(0, 0.1))
            getattr(rig, fault)()
            if index % _FAULTS_BETWEEN_DRAINS == 0:
                rig.wait_until_drained()
                report_progress(f"{index + 1} faults: {dict(Counter(faults[: index + 1]))}")
        rig.wait_until_workers_resume()
        rig.wait_until_drained()
        actual, checkpoint = read_stored_counts(rig.store), rig.store.read_checkpoint()
        dropped_reply_count = rig.proxy.dropped_reply_count
    expected = recount_events(events)
    return ChaosResult(
        event_count=len(events),
        item_count=len(expected),
        mismatch_count=sum(actual.get(key) != expected.get(key) for key in actual.keys() | expected.keys()),
        processed_count=checkpoint.events.counted + checkpoint.events.duplicate + checkpoint.events.rejected,
        dropped_reply_count=dropped_reply_count,
        truncated_count=checkpoint.log.truncated_count,
    )


def _produce_events(broker, topic, events, rng):
    # Each call has a new producer, because a truncated partition invalidates a producer's sequence numbers.
    producer = Producer({"bootstrap.servers": broker.address, "enable.idempotence": True, "log_level": 0})
    errors = []
    for record in encode_events(events):
        producer.produce(topic, record, rng.randbytes(2), on_delivery=lambda error, _: errors.append(error))
    assert producer.flush(120) == 0
    assert errors == [None] * len(events)
