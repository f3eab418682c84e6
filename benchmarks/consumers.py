"""Runs each contender over a prefilled topic, and checks its counts against a recount.

Every `measure_*` function returns records per second. A peer's clock starts after a fifth of the records,
which excludes its start-up, group join and warm-up.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, cached_property
from pathlib import Path

import msgspec
from confluent_kafka import Producer

from tests.support.daemon import Daemon
from tests.support.events import recount_events
from tests.support.servers import REPOSITORY_ROOT, RedisServer, ServerProcess
from tests.support.state import read_stored_counts
from unbait.stream.storage.store import Store

CORE_COUNT = len(os.sched_getaffinity(0))
_KAFKA_STREAMS_SOURCE = REPOSITORY_ROOT / "benchmarks/peers/kafka_streams"


class Workload:
    """A stream in a topic. Flat events are keyed by item, which spares Kafka Streams a repartition."""

    def __init__(self, broker, events):
        self.events, self.address, self.topic = events, broker.address, broker.create_topic(2 * CORE_COUNT)
        self.is_keyed_by_item = not any("items" in event for event in events)
        producer = Producer(
            {"bootstrap.servers": broker.address, "queue.buffering.max.messages": 0, "linger.ms": 50}
        )
        for event in events:
            producer.produce(
                self.topic, msgspec.json.encode(event), event["item" if self.is_keyed_by_item else "user"]
            )
        assert producer.flush(120) == 0

    @cached_property
    def deduplicated_counts(self):
        return recount_events(self.events)

    @cached_property
    def raw_counts(self):
        """The counts without deduplication, as the Python peers compute them."""
        return recount_events(
            {k: v for k, v in e.items() if k not in ("id", "ranking", "user")} for e in self.events
        )


def measure_rate(get_completed_count, total, is_running, warm_up_share=0.2):
    start = None
    while (completed_count := get_completed_count()) < total:
        assert is_running(), f"the contender exited after {completed_count} of {total} records"
        if start is None and completed_count > total * warm_up_share:
            start = completed_count, time.perf_counter()
        time.sleep(0.01)
    return (total - start[0]) / (time.perf_counter() - start[1])


@contextmanager
def start_scratch_redis(*options):
    with tempfile.TemporaryDirectory() as directory, RedisServer(Path(directory, "redis"), *options) as redis:
        yield Path(directory), redis


def measure_unbait(workload, client, consumer_count=1, redis_options=()):
    """Run the API and `consumer_count` consumers. The clock stops when /status includes the last event."""
    with start_scratch_redis(*redis_options) as (directory, redis), ExitStack() as stack:
        settings = {
            "redis": redis.url,
            "kafka": workload.address,
            "topic": workload.topic,
            "kafka_client": client,
        }
        settings["group"] = directory.name
        api = stack.enter_context(Daemon(directory / "api", role="api", **settings))
        api.get_json("/status")  # the first call connects to the broker, which belongs to start-up
        workers = [Daemon(directory / str(n), role="consumer", **settings) for n in range(consumer_count)]
        for worker in workers:
            stack.push(worker).start_without_waiting()
        store, total = Store(redis.client), len(workload.events)

        def get_completed_count():
            counted = sum(store.read_checkpoint().log.offsets.values())
            return counted if counted < total else sum(api.get_json("/status")["events"].values())

        # No warm-up: batches grow, so the reader would have prefetched a large one before the clock started.
        rate = measure_rate(get_completed_count, total, lambda: api.process.poll() is None, warm_up_share=0)
        assert read_stored_counts(store) == workload.deduplicated_counts
    return rate


def measure_python_peer(workload, module, *arguments, process_count=1, verify_counts=True):
    with start_scratch_redis() as (directory, redis), ExitStack() as stack:
        peers = [ServerProcess(directory / str(n)) for n in range(process_count)]
        command = [
            sys.executable,
            "-m",
            f"benchmarks.peers.{module}",
            *arguments,
            workload.address,
            workload.topic,
            redis.url,
        ]
        for peer in peers:
            stack.push(peer).spawn_process(command, PYTHONPATH=str(REPOSITORY_ROOT), GROUP=directory.name)
        rate = measure_rate(
            lambda: int(redis.client.get("records") or 0),
            len(workload.events),
            lambda: peer.process.poll() is None,
        )
        if verify_counts:
            totals = [redis.client.hgetall(name) for name in ("exposures", "clicks", "satisfied")]
            items = {item for total in totals for item in total}
            assert {
                ("default", i.decode()): tuple(int(t.get(i, 0)) for t in totals) for i in items
            } == workload.raw_counts
    return rate


@cache
def _build_classpath():
    build_directory = REPOSITORY_ROOT / "build/kafka-streams"
    fetch_command = [
        "mvn",
        "-q",
        "-B",
        "-f",
        _KAFKA_STREAMS_SOURCE / "pom.xml",
        "dependency:copy-dependencies",
        f"-DoutputDirectory={build_directory}",
    ]
    subprocess.run(fetch_command, check=True, stdout=sys.stderr)
    subprocess.run(
        [
            "javac",
            "-cp",
            f"{build_directory}/*",
            "-d",
            build_directory,
            _KAFKA_STREAMS_SOURCE / "Counts.java",
        ],
        check=True,
    )
    return f"{build_directory}:{build_directory}/*"


def measure_kafka_streams(workload, thread_count):
    """The clock stops when the last fact is processed, before its commit."""
    fact_count = sum(len(event["items"]) if "items" in event else 1 for event in workload.events)
    with tempfile.TemporaryDirectory() as directory, ExitStack() as stack:
        java = [
            "java",
            "-Xms4g",
            "-Xmx4g",
            "-XX:+UseParallelGC",
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
        ]
        peer = stack.push(ServerProcess(directory))
        peer.spawn_process(
            [
                *java,
                "-cp",
                _build_classpath(),
                "Counts",
                workload.address,
                workload.topic,
                thread_count,
                workload.is_keyed_by_item,
                fact_count,
            ]
        )

        def get_completed_count():
            with suppress(FileNotFoundError, ValueError):
                return int(Path(directory, "facts").read_text())
            return 0

        rate = measure_rate(get_completed_count, fact_count, lambda: not peer.process.poll())
        assert peer.process.wait(120) == 0, peer.read_output()
        rows = map(str.split, Path(directory, "counts").read_text().splitlines())
        assert {
            ("default", item): tuple(map(int, sums)) for item, *sums in rows
        } == workload.deduplicated_counts
    return rate * len(workload.events) / fact_count
