"""Throughput and latency of the ranking routes, against an empty handler."""

import statistics
import sys
import tempfile
from contextlib import ExitStack
from functools import partial

import httpx
import msgspec
import numpy as np

from tests.support.servers import REPOSITORY_ROOT, ServerProcess
from tests.support.waiting import wait_until

from .figures import format_median_range, format_ratio, measure_interleaved, print_heading, print_row
from .load import build_request, generate_load
from .trained_daemon import SESSIONS, USERS, send_sessions, start_trained_daemon

_ROUND_SECONDS, _ROUND_COUNT = 1, 5
"""Many short rounds, so that variation in the machine's speed affects every route equally."""


def benchmark_routes(broker, args):
    rng = np.random.default_rng(0)

    def make_rank_body(user):
        return {"user": user, "items": [{"id": f"i{n}"} for n in rng.choice(10_000, 100, replace=False)]}

    with (
        start_trained_daemon(10_000) as daemon,
        tempfile.TemporaryDirectory() as directory,
        ExitStack() as stack,
    ):
        send_sessions(daemon)
        empty_server = stack.push(ServerProcess(directory))
        empty_server.spawn_process(
            [sys.executable, "-m", "benchmarks.peers.empty", empty_server.port],
            PYTHONPATH=str(REPOSITORY_ROOT),
        )
        wait_until(
            lambda: httpx.get(f"http://127.0.0.1:{empty_server.port}", trust_env=False),
            ignored_errors=httpx.TransportError,
        )

        def make_feed_target(template, *columns):
            queries = map(template.format, *columns, strict=True)
            return daemon.port, [build_request(f"/feeds/default?{query}") for query in queries]

        targets = {
            "An empty handler": (empty_server.port, [build_request("/")]),
            "`GET /feeds`, a session of 1 to 6 pages": make_feed_target("session={}", SESSIONS),
            "`GET /feeds`, a user with a full history": make_feed_target("user={}", USERS),
            "`GET /feeds`, both": make_feed_target("user={}&session={}", USERS, SESSIONS),
            "`GET /feeds`, related items": make_feed_target("item=i{}", range(300)),
            "`POST /rank`, 100 candidates": (
                daemon.port,
                [build_request("/rank/default", msgspec.json.encode(make_rank_body(user))) for user in USERS],
            ),
        }

        def measure_peak_rate(name):
            return len(generate_load(*targets[name], _ROUND_SECONDS)) / _ROUND_SECONDS

        def measure_p99_ms(name):
            half_rate = statistics.median(rates[name]) / 2
            return np.quantile(generate_load(*targets[name], _ROUND_SECONDS, half_rate), 0.99) * 1000

        for name in targets:  # warm-up
            measure_peak_rate(name)
        rates = measure_interleaved(
            {name: partial(measure_peak_rate, name) for name in targets}, _ROUND_COUNT * args.repeats
        )
        p99_latencies = measure_interleaved(
            {name: partial(measure_p99_ms, name) for name in targets}, _ROUND_COUNT * args.repeats
        )
        print_heading("Serving 10,000 items", "Route", "Requests a second", "Share", "p99 at half that, ms")
        for name in targets:
            print_row(
                name,
                format_median_range(rates[name]),
                format_ratio(rates[name], rates["An empty handler"]),
                format_median_range(p99_latencies[name]),
            )
        assert "unbait_served_lists_dropped_total 0.0" in daemon.http.get("/metrics").text
