"""The delay from an event in Kafka to the feed, under load, while trainings run back to back."""

import socket
import statistics
import threading
import time
from contextlib import closing
from itertools import batched, cycle, islice

import msgspec
import numpy as np

from tests.support.events import make_counts
from tests.support.waiting import wait_until

from . import consumers
from .figures import format_median_range, print_heading, print_row
from .load import build_request, send_request
from .producer import ID_PLACEHOLDER, SocketProducer, build_record_batch
from .streams import generate_flat_events
from .trained_daemon import start_trained_daemon

_DURATION_SECONDS, _TICKS_PER_SECOND = 20, 50
_PARTITIONS = 2
_PEAK_SHARES = {"kafka-python": [0.5], "confluent": [0.5, 0.25]}


def benchmark_delay(broker, args):
    events = generate_flat_events(args.events, 10_000, True)
    workload = consumers.Workload(broker, events)
    print_heading(
        "From event to feed, during trainings", "Client", "Records a second", "Median, ms", "p99, ms"
    )
    for client, shares in _PEAK_SHARES.items():
        peak = statistics.median(consumers.measure_unbait(workload, client) for _ in range(args.repeats))
        for share in shares:
            rates, delays = zip(*_run_probes(broker, client, events, share * peak, args.repeats), strict=True)
            quantiles = np.quantile(delays, [0.5, 0.99], axis=1)
            print_row(
                f"{client}, {share:.0%} of its peak",
                format_median_range(rates),
                *map(format_median_range, quantiles),
            )


def _run_probes(broker, client, events, rate, repeats):
    """Yield each run's records per second and delays in ms. Each batch ends with a probe exposure."""
    batch_size, probe = int(rate / _TICKS_PER_SECOND), msgspec.json.encode(make_counts("probe", 1, 0))
    templates = (
        event | {"id": ID_PLACEHOLDER + event["id"][len(ID_PLACEHOLDER) :], "timestamp": None}
        for event in events
    )
    records = batched(map(msgspec.json.encode, templates), batch_size, strict=False)
    batches = cycle([build_record_batch([*values, probe]) for values in records if len(values) == batch_size])
    topic = broker.create_topic(_PARTITIONS, **{"message.timestamp.type": "LogAppendTime"})
    settings = {"kafka": broker.address, "topic": topic, "group": topic, "kafka_client": client}
    with (
        consumers.start_scratch_redis() as (_, redis),  # no persistence, as for the peak rate
        start_trained_daemon(2000, redis=redis.url, **settings) as daemon,
        closing(SocketProducer(broker.port, topic)) as producer,
    ):
        daemon.send_events(make_counts("probe", 1, 1))
        for _ in range(repeats):
            seconds, delays = _measure_delays(
                daemon, producer, islice(batches, _DURATION_SECONDS * _TICKS_PER_SECOND)
            )
            yield batch_size * len(delays) / seconds, delays


def _measure_delays(daemon, producer, batches):
    """A delay lasts from a batch's due time until the probe item's click rate over HTTP includes it."""
    initial_exposures, due_times, visible_times, finished = (
        daemon.get_item("probe")["exposures"],
        [],
        [],
        threading.Event(),
    )
    rank_request = build_request("/rank/default?by=ctr", b'{"items":["probe"]}')

    def train_repeatedly():
        while not finished.is_set():
            daemon.train_model()

    def poll_exposures():
        with socket.create_connection(("127.0.0.1", daemon.port)) as connection:
            while not finished.wait(0.01):
                exposures = round(
                    1 / msgspec.json.decode(send_request(connection, rank_request))["items"][0]["score"]
                )
                visible_times.extend(
                    [time.perf_counter()] * (exposures - initial_exposures - len(visible_times))
                )

    threads = [threading.Thread(target=job) for job in (train_repeatedly, poll_exposures)]
    for thread in threads:
        thread.start()
    start_time = time.perf_counter()
    for tick, batch in enumerate(batches, 1):
        due_times.append(start_time + tick / _TICKS_PER_SECOND)
        time.sleep(max(due_times[-1] - time.perf_counter(), 0))
        producer.send(batch, tick % _PARTITIONS)
    seconds = time.perf_counter() - start_time
    wait_until(lambda: len(visible_times) == len(due_times), 120)
    finished.set()
    for thread in threads:
        thread.join()
    return seconds, np.subtract(visible_times, due_times) * 1000
