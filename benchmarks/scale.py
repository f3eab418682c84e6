"""A catalogue of a million items against one of ten thousand: serving, refreshing, memory and recovery."""

import statistics
import time
from contextlib import ExitStack
from functools import partial
from itertools import batched

import numpy as np
import psutil

from tests.support.events import make_counts, make_impression
from unbait.models.features.encoder import EmbeddingEncoder
from unbait.stream.repositories.models.versions import load_encoder
from unbait.stream.storage.keys import DEDUPLICATION_KEYS, ITEMS, get_counters_table, get_vectors_table

from .figures import (
    format_median_range,
    format_ratio,
    measure_interleaved,
    measure_seconds,
    print_heading,
    print_row,
)
from .load import build_request, generate_load
from .trained_daemon import USERS, send_events, start_trained_daemon

SMALL_ITEM_COUNT = 10_000


def benchmark_scale(broker, args):
    item_counts = SMALL_ITEM_COUNT, args.items
    with ExitStack() as stack:
        daemons = [stack.enter_context(start_trained_daemon(item_count)) for item_count in item_counts]
        print_heading("Catalogue size", "", *(f"{item_count:,} items" for item_count in item_counts), "Ratio")
        for name, measure in MEASURES.items():
            pairs = zip(item_counts, daemons, strict=True)
            small, large = measure_interleaved(
                {item_count: partial(measure, d, item_count) for item_count, d in pairs}, args.repeats
            ).values()
            print_row(
                name, format_median_range(small), format_median_range(large), format_ratio(large, small)
            )
        print_heading("Memory", "", *(f"{item_count:,} items" for item_count in item_counts))
        memories = list(map(_measure_memory, daemons, item_counts, strict=True))
        for name in memories[0]:
            print_row(name, *(f"{memory[name]:,.0f}" for memory in memories))


def _measure_feed_ms(daemon, item_count):
    requests = [build_request(f"/feeds/default?user={user}") for user in USERS]
    return np.median(generate_load(daemon.port, requests, 2, connection_count=1)) * 1000


def _measure_top_ten_share(daemon, item_count):
    """The exact top ten comes from having `/rank` score every item."""
    user, scores = str(np.random.default_rng().choice(USERS)), []
    for indexes in batched(range(item_count), 10_000, strict=False):
        body = {"user": user, "items": [f"i{index}" for index in indexes]}
        scores += [
            e["score"]
            for e in daemon.http.post("/rank/default?n=10&explore=false", json=body).json()["items"]
        ]
    served = daemon.get_json("/feeds/default", user=user, explore=False)["items"]
    return 100 * sum(entry["score"] for entry in served) / sum(sorted(scores)[-10:])


def _measure_refresh_ms(daemon, item_count):
    rng = np.random.default_rng()
    batches = [
        [make_counts(f"i{n}", 10, 1) for n in rng.choice(item_count, 1000, replace=False)] for _ in range(15)
    ]
    return statistics.median(measure_seconds(partial(daemon.send_events, *batch)) for batch in batches) * 1000


def _make_dashboard_measure(path):
    def measure(daemon, item_count):
        daemon.send_events(make_counts("i1", 1, 0))
        time.sleep(1)  # The cached reply expires.
        return measure_seconds(lambda: daemon.http.get(path).raise_for_status()) * 1000

    return measure


def _measure_recovery_seconds(daemon, item_count):
    for process in (daemon.process, *daemon.list_children()):
        process.kill()
    return measure_seconds(
        lambda: (daemon.kill(), daemon.start(), daemon.send_events(make_counts("i1", 1, 0)))
    )


MEASURES = {
    "`GET /feeds`, personalised, ms": _measure_feed_ms,
    "Share of the exact top ten's score, %": _measure_top_ten_share,
    "1,000 changed items, from `POST` to feed, ms": _measure_refresh_ms,
    "Dashboard: ranking, ms": _make_dashboard_measure("/feeds/default/overview"),
    "Dashboard: search, ms": _make_dashboard_measure("/feeds/default/overview?q=i777"),
    "Dashboard: bait list, ms": _make_dashboard_measure("/feeds/default/bait"),
    "From SIGKILL of every process to counting again, s": _measure_recovery_seconds,
}


def _measure_memory(daemon, item_count):
    send_events(daemon, (make_impression("i1", id=f"key-{index}") for index in range(200_000)))
    store = daemon.open_store()

    def get_key_bytes(name):
        return store.redis.memory_usage(store.make_key(name), samples=0)

    model_version = store.read_checkpoint().served_model.version
    residuals = EmbeddingEncoder.from_bytes(load_encoder(store, model_version), "cpu").item_residuals
    key_count = sum(len(entry.body) // 8 for entry in store.get_journal(DEDUPLICATION_KEYS).read_entries())
    processes = {"API": psutil.Process(daemon.process.pid)} | {
        n: daemon.find_worker(n) for n in ("consumer", "trainer")
    }
    return {
        "Redis, bytes a deduplication key": get_key_bytes(DEDUPLICATION_KEYS) / key_count,
        "Redis, bytes an item's counters": get_key_bytes(get_counters_table("default")) / item_count,
        "Redis, bytes an item's profile, with one short field": get_key_bytes(ITEMS) / item_count,
        "Redis, bytes an item's vector in one model": get_key_bytes(get_vectors_table(model_version, ITEMS))
        / item_count,
        "Redis, bytes more for an item in the training data": (
            residuals.keys.nbytes + residuals.values.nbytes
        )
        / len(residuals.keys),
        **{
            f"The {name}'s process, MB": process.memory_info().rss / 2**20
            for name, process in processes.items()
        },
    }
