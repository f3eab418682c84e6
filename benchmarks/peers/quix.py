"""Quix Streams doing plain counts into Redis.  python -m benchmarks.peers.quix BROKER TOPIC REDIS

It checks no duplicates and computes no bounds. Each checkpoint's batch is folded and sent as one pipeline.
"""

import os
import sys
from collections import Counter

import redis
from quixstreams import Application
from quixstreams.sinks import BatchingSink

from .plain import TOTALS


class CountSink(BatchingSink):
    def __init__(self, url):
        super().__init__()
        self._redis = redis.from_url(url)

    def write(self, batch):
        counts = Counter()
        for message in batch:
            event = message.value
            if "items" in event:
                counts.update(("exposures", entry["id"]) for entry in event["items"])
            else:
                counts[TOTALS.get(event.get("type"), "exposures"), event["item"]] += 1
        with self._redis.pipeline(transaction=False) as pipeline:
            for (total, item), count in counts.items():
                pipeline.hincrby(total, item, count)
            pipeline.incrby("records", batch.byte_count).execute()


if __name__ == "__main__":
    broker, topic, url = sys.argv[1:]
    app = Application(
        broker,
        consumer_group=os.environ["GROUP"],
        auto_offset_reset="earliest",
        commit_interval=0.5,
        consumer_extra_config={"fetch.queue.backoff.ms": 10},
        loglevel="WARNING",
    )
    app.dataframe(app.topic(topic)).sink(CountSink(url))
    app.run()
