"""`make soak`: sends an unbounded stream of new ids, and passes if every process's memory use plateaus.

The limits are set small, so that each is reached within minutes, not days.
"""

import random
import statistics
import sys
import tempfile
import time
from argparse import ArgumentParser
from collections import defaultdict
from heapq import nlargest
from itertools import count

import psutil

from tests.support.daemon import Daemon
from tests.support.events import make_interaction, make_item, make_ranking

ITEM_LIFETIME_SECONDS = 20
LIMITS = {
    "window_keys": 200_000,
    "history_facts": 100_000,
    "archive_rows": 20_000,
    "max_users": 5000,
    "idle_days": ITEM_LIFETIME_SECONDS / 86_400,
    "retention_days": ITEM_LIFETIME_SECONDS / 86_400,
    "log_keep_mb": 4,
    "keep_models": 2,
    "train_every": 30,
}
MAX_MEMORY_GROWTH = 1.1


def generate_traffic(second, rng):
    """Return one second of traffic: 100 new items, 200 new users, 400 rankings with clicks, and a reject."""
    now, users = time.time(), [f"u{second}-{n}" for n in range(200)]
    events = [
        make_item(f"i{second}-{n}", title=f"Story {second} {n}", expires=now + ITEM_LIFETIME_SECONDS)
        for n in range(100)
    ]
    events += [
        {"event": "user", "user": user, "fields": {"country": f"c{rng.randrange(9)}"}} for user in users
    ]
    for visit, user in enumerate(users * 2):
        ranking_id = f"r{second}-{visit}"
        item_ids = [f"i{max(second - rng.randrange(5), 0)}-{rng.randrange(100)}" for _ in range(10)]
        events += [
            make_ranking(ranking_id, item_ids, user=user),
            make_interaction(item_ids[0], id=ranking_id, ranking=ranking_id, user=user),
        ]
    return [*events, {"event": "nonsense", "id": second}]


def measure_memory_mb(daemon, store):
    processes = {"api": psutil.Process(daemon.process.pid)} | {
        name: daemon.find_worker(name) for name in ("consumer", "trainer")
    }
    sizes = {name: process.memory_info().rss for name, process in processes.items()}
    return {
        name: size / 2**20
        for name, size in (sizes | {"redis": store.redis.info("memory")["used_memory"]}).items()
    }


def main():
    parser = ArgumentParser(prog="make soak ARGS=", description=__doc__)
    parser.add_argument("--minutes", type=float, default=15)
    duration = parser.parse_args().minutes * 60
    rng, samples, accepted_count = random.Random(0), defaultdict(list), 0
    with tempfile.TemporaryDirectory() as directory, Daemon(directory, **LIMITS) as daemon:
        started_at, store = time.monotonic(), daemon.open_store()
        for second in count():
            if (elapsed := time.monotonic() - started_at) >= duration:
                break
            events = generate_traffic(second, rng)
            accepted_count += daemon.http.post("/feedback", json=events).raise_for_status().json()["accepted"]
            for user in range(10):
                daemon.get_json("/feeds/default", user=f"u{max(second - 3, 0)}-{user}")
            for name, size in measure_memory_mb(daemon, store).items():
                samples[name, int(5 * elapsed / duration)].append(size)
            time.sleep(max(second + 1 - (time.monotonic() - started_at), 0))
        is_exact = daemon.wait_until_drained()["events"]["counted"] == accepted_count
        keys = {
            key.decode(): store.redis.memory_usage(key, samples=0) or 0 for key in store.redis.scan_iter()
        }
        restart_count = daemon.read_output().count("restarting")
    print(
        f"{accepted_count:,} events, {100 * second:,} items, {200 * second:,} users; all counted: {is_exact}"
    )
    print("Median MB in each fifth of the run:")
    has_plateaued = True
    for name in dict.fromkeys(name for name, _ in samples):
        medians = [statistics.median(samples[name, fifth]) for fifth in range(5)]
        print(f"  {name:9}", *(f"{size:7.1f}" for size in medians))
        has_plateaued &= medians[4] <= MAX_MEMORY_GROWTH * medians[2]
    print("The largest keys:", *(f"{key} {keys[key] / 2**20:.1f}" for key in nlargest(6, keys, keys.get)))
    sys.exit(0 if has_plateaued and is_exact and not restart_count else "FAILED")


if __name__ == "__main__":
    main()
