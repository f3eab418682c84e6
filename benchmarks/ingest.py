"""Ingest throughput: unbait against its peers, and the embedded log against Kafka."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import batched
from pathlib import Path

import msgspec

from tests.support.daemon import Daemon, run_unbait
from tests.support.state import read_stored_counts

from . import consumers
from .consumers import CORE_COUNT, Workload, measure_kafka_streams, measure_python_peer
from .figures import (
    format_median_range,
    format_ratio,
    measure_interleaved,
    measure_seconds,
    print_heading,
    print_row,
)
from .streams import STREAMS

_ROUND_TRIP_EVENTS = 25_000
_FSYNC_OPTIONS = "--appendonly", "yes", "--appendfsync", "always"


def benchmark_peers(broker, args):
    columns = (
        "`fast`",
        "Quix Streams",
        "ratio",
        "Kafka Streams",
        "ratio",
        "default client",
        "polling",
        "share",
    )
    print_heading("Ingest, in records a second", "Stream", *columns)
    for name, generate_events in STREAMS.items():
        workload = Workload(broker, generate_events(args.events))
        contenders = {
            "fast": partial(consumers.measure_unbait, workload, "confluent"),
            "quix": partial(measure_python_peer, workload, "quix", process_count=CORE_COUNT),
            "streams": partial(measure_kafka_streams, workload, CORE_COUNT),
            "default": partial(consumers.measure_unbait, workload, "kafka-python"),
            "polling": partial(measure_python_peer, workload, "plain", "polling", verify_counts=False),
        }
        fast, quix, streams, default, polling = measure_interleaved(contenders, args.repeats).values()
        peer_cells = (
            format_median_range(quix),
            format_ratio(fast, quix),
            format_median_range(streams),
            format_ratio(fast, streams),
        )
        print_row(
            name,
            format_median_range(fast),
            *peer_cells,
            format_median_range(default),
            format_median_range(polling),
            format_ratio(default, polling),
        )


def benchmark_ingest_paths(broker, args):
    events = next(iter(STREAMS.values()))(args.events)
    workload, short_workload = Workload(broker, events), Workload(broker, events[:_ROUND_TRIP_EVENTS])
    lines = list(map(msgspec.json.encode, events))
    contenders = {
        "Kafka, default client": partial(consumers.measure_unbait, workload, "kafka-python"),
        "Kafka, `fast`": partial(consumers.measure_unbait, workload, "confluent"),
        "Kafka, `fast`, synced": partial(
            consumers.measure_unbait, workload, "confluent", redis_options=_FSYNC_OPTIONS
        ),
        "Kafka, one Redis round trip an event": partial(
            measure_python_peer, short_workload, "plain", "round-trips"
        ),
        "`POST /feedback`, 5,000 events a request": partial(
            _measure_embedded_log, workload, lines, _post_events
        ),
        "`unbait replay`": partial(_measure_embedded_log, workload, lines, _replay_events),
    }
    measurements = measure_interleaved(contenders, args.repeats)
    default, round_trips = (
        measurements["Kafka, default client"],
        measurements["Kafka, one Redis round trip an event"],
    )
    print_heading(
        "Ingest paths", "Path", "Records a second", "Ratio to the default client", "Ratio to round trips"
    )
    for name, rates in measurements.items():
        print_row(
            name, format_median_range(rates), format_ratio(rates, default), format_ratio(rates, round_trips)
        )


def _measure_embedded_log(workload, lines, send):
    """Events per second, from the first byte sent until the feed includes all. Every write is fsynced."""
    with tempfile.TemporaryDirectory() as directory, Daemon(directory) as daemon:
        Path(directory, "events.jsonl").write_bytes(b"\n".join(lines))
        elapsed_seconds = measure_seconds(lambda: (send(daemon, lines), daemon.wait_until_drained()))
        assert read_stored_counts(daemon.open_store()) == workload.deduplicated_counts
    return len(lines) / elapsed_seconds


def _post_events(daemon, lines):
    def post_batch(batch):
        daemon.http.post("/feedback", content=b"\n".join(batch)).raise_for_status()

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(post_batch, batched(lines, 5000, strict=False)))


def _replay_events(daemon, lines):
    run_unbait("replay", daemon.directory / "events.jsonl", "--url", daemon.url, check=True)
