"""Measures the editors' routes with 100,000 items, steady traffic and 100 open pages.

Run it as `python -m tests.integration.dashboard.measure_load`.
"""

import asyncio
import json
import random
import re
import statistics
import tempfile
import time
from collections import defaultdict
from contextlib import closing

import psutil

from tests.support.daemon import Daemon
from tests.support.events import make_counts, make_interaction, make_item, make_ranking

ITEM_COUNT, PAGE_COUNT, DURATION_SECONDS = 100_000, 100, 20
FEED_QUERIES = (
    "",
    "by=ctr",
    "by=wilson",
    "filter=category=c1",
    "cap=category:2",
    "cursor=start",
    "unclicked=true&user=u1",
)
POLLED_PATHS = (
    # The percentage of pages that poll each path, and the interval in seconds.
    (50, "/feeds/default/overview?n=10", 1),
    (5, "/feeds/default/overview?n=10&user=u{page}", 1),
    (5, "/feeds/default/overview?n=10&q=77{page}", 1),
    (10, "/feeds/default/items/i{page}/story", 2),
    (10, "/feeds/default/bait", 2),
    (10, "/feeds/default/headlines?n=10", 2),
    (10, "/vitals", 2),
    (10, "/status", 2),
    (10, "/models", 3),
    (100, "/feeds", 5),
)
rng = random.Random(0)


def populate_feed(daemon):
    for start in range(0, ITEM_COUNT, 20_000):
        events = []
        for n in range(start, start + 20_000):
            clicks = rng.randrange(200)
            headlines = None if n % 100 else [f"Story number {n}", f"Shocking story {n}"]
            events += [
                make_item(f"i{n}", title=f"Story number {n}", category=f"c{n % 8}", headlines=headlines),
                make_counts(f"i{n}", rng.randrange(500, 2000), clicks, satisfied=rng.randint(0, clicks)),
            ]
        daemon.send_events(*events)


def make_visit_events():
    ranking_id, user = f"r{rng.getrandbits(64)}", f"u{rng.randrange(1000)}"
    item_ids = [f"i{rng.randrange(ITEM_COUNT)}" for _ in range(10)]
    return [
        make_ranking(ranking_id, item_ids, user=user),
        make_interaction(item_ids[0], user=user, ranking=ranking_id),
    ]


def encode_request(path, body=b""):
    header = f"{'POST' if body else 'GET'} {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}"
    return f"{header}\r\n\r\n".encode() + body


def encode_feedback_request():
    return encode_request(
        "/feedback", json.dumps([event for _ in range(50) for event in make_visit_events()]).encode()
    )


async def measure_load(daemon, page_count, stream_count):
    """Uses raw sockets, because an HTTP library would spend more time on a request than the service does."""
    latencies, process = defaultdict(list), psutil.Process(daemon.process.pid)

    async def repeat_request(name, interval, make_request):
        reader, writer = await asyncio.open_connection("127.0.0.1", daemon.port)
        with closing(writer):
            while True:
                await asyncio.sleep(interval * rng.uniform(0.5, 1.5))
                writer.write(make_request())
                start_time, header = time.perf_counter(), await reader.readuntil(b"\r\n\r\n")
                assert header.startswith(b"HTTP/1.1 200"), header
                await reader.readexactly(int(re.search(rb"content-length: (\d+)", header)[1]))
                latencies[name].append(time.perf_counter() - start_time)

    async def read_stream():
        reader, writer = await asyncio.open_connection("127.0.0.1", daemon.port)
        with closing(writer):
            writer.write(encode_request("/feeds/default/stream"))
            assert (await reader.readline()).startswith(b"HTTP/1.1 200")
            while await reader.read(1 << 16):
                pass

    def poll_path(path, interval, page=0):
        return repeat_request(path, interval, lambda: encode_request(path.format(page=page)))

    coroutines = [
        repeat_request("/feedback", 0.1, encode_feedback_request),
        *(poll_path(f"/feeds/default?{query}", 0.2) for query in FEED_QUERIES),
        *(
            poll_path(path, interval, page)
            for percentage, path, interval in POLLED_PATHS
            for page in range(page_count * percentage // 100)
        ),
        *(read_stream() for _ in range(stream_count)),
    ]
    tasks = list(map(asyncio.create_task, coroutines))
    await asyncio.sleep(6)
    latencies.clear()
    process.cpu_percent(), psutil.cpu_percent()
    await asyncio.sleep(DURATION_SECONDS)
    print(f"\n{page_count} pages, {stream_count} streams")
    print(f"  the API process uses {process.cpu_percent():.0f}% of a core")
    print(f"  the whole machine is {psutil.cpu_percent():.0f}% busy")
    for name, samples in sorted(latencies.items()):
        median, p95 = statistics.median(samples), statistics.quantiles(samples, n=20, method="inclusive")[-1]
        print(f"  {name:45} median {median * 1000:6.1f} ms   95% {p95 * 1000:6.1f} ms")
    for task in tasks:
        task.result() if task.done() else task.cancel()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory, Daemon(directory) as daemon:
        populate_feed(daemon)
        for page_count, stream_count in ((0, 0), (PAGE_COUNT, 0), (0, PAGE_COUNT)):
            asyncio.run(measure_load(daemon, page_count, stream_count))
