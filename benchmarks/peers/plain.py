"""Consumers that use kafka-python directly.  python -m benchmarks.peers.plain KIND BROKER TOPIC REDIS"""

import json
import math
import sys

import redis
from kafka import KafkaConsumer

TOTALS = {"click": "clicks", "like": "satisfied"}


def poll_only(consumer, store):
    """Discard the records. This measures the client library's throughput limit."""
    while True:
        store.incrby("records", sum(map(len, consumer.poll(1000).values())))


def count_per_event(consumer, store):
    """The usual tutorial: one round trip and one Wilson bound a flat event, and no duplicate check."""
    bounds = {}
    for record_count, record in enumerate(consumer, 1):
        event = json.loads(record.value)
        with store.pipeline(transaction=False) as pipeline:
            pipeline.hincrby(TOTALS.get(event.get("type"), "exposures"), event["item"])
            pipeline.hget("exposures", event["item"]).hget("clicks", event["item"])
            if record_count % 100 == 0:
                pipeline.set("records", record_count)
            n, k = (int(value or 0) for value in pipeline.execute()[1:3])
        if k <= n > 0:
            bounds[event["item"]] = (k + 1.9208 - 1.96 * math.sqrt(k * (n - k) / n + 0.9604)) / (n + 3.8416)


if __name__ == "__main__":
    kind, broker, topic, url = sys.argv[1:]
    options = {"max_poll_records": 20_000, "max_partition_fetch_bytes": 2 << 20, "metrics_enabled": False}
    reader = KafkaConsumer(topic, bootstrap_servers=broker, auto_offset_reset="earliest", **options)
    {"polling": poll_only, "round-trips": count_per_event}[kind](reader, redis.from_url(url))
