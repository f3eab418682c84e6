"""The commands, each at its usual size and at ten times that, and `rank` beside the same query in Polars."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from tests.support.daemon import UNBAIT_COMMAND, Daemon
from tests.support.events import encode_events, generate_events

from .figures import (
    format_median_range,
    format_ratio,
    measure_interleaved,
    measure_seconds,
    print_heading,
    print_row,
)

_PEER_COMMAND = [sys.executable, "-P", Path(__file__).with_name("peers") / "polars_rank.py"]
_MAX_REPEATED_SECONDS = 20
"""A command without a peer runs only once if it takes longer."""


class ProcessUsage(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: float


def benchmark_commands(broker, args):
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "input")
        compare_rank_with_polars(path, 10 * args.items, args.repeats)

        print_heading("Commands", "Command", "Seconds", "CPU seconds", "Peak MB")
        time_command = partial(_time_command, args.repeats)
        for row_count in (2, args.items):
            write_totals_table(path, row_count)
            time_command(f"`rank`, {row_count:,} rows, top 100", "rank", path, "-n", 100)
        write_event_table(path, args.events)
        time_command(f"`rank`, {args.events:,} events in CSV, top 100", "rank", path, "-n", 100)
        for exposures in (20_000, 200_000):
            events = generate_events(exposures // 5, items=500, users=exposures // 200)
            path.write_bytes(b"\n".join(encode_events(events)))
            time_command(f"`evaluate`, {exposures:,} exposures", "evaluate", path)
        for exposures in (20_000, 200_000):
            time_command(
                f"`simulate`, {exposures:,} exposures", "simulate", "--set", f"exposures={exposures}"
            )
        start_times = [_measure_startup(Path(directory, str(index))) for index in range(args.repeats)]
        print_row("`serve`, until it answers", format_median_range(start_times), "", "")


def compare_rank_with_polars(path, row_count, repeats):
    write_totals_table(path, row_count)
    print_heading(
        f"`rank`, {row_count:,} rows",
        "Output",
        "Seconds",
        "Polars",
        "Ratio",
        "CPU ratio",
        "Peak MB",
        "Polars",
    )
    for format, limit in (("table", 100), ("table", None), ("csv", None), ("json", None)):
        contenders = {
            "unbait": [*UNBAIT_COMMAND, "rank", path, "--format", format, *(("-n", limit) if limit else ())],
            "polars": [*_PEER_COMMAND, path, format, limit or 0],
        }
        runs = measure_interleaved(
            {name: partial(measure_process, command) for name, command in contenders.items()}, repeats
        )
        ours, peer = (ProcessUsage(*zip(*runs[name], strict=True)) for name in contenders)
        print_row(
            f"{format}, top {limit}" if limit else format,
            format_median_range(ours.seconds),
            format_median_range(peer.seconds),
            format_ratio(ours.seconds, peer.seconds),
            format_ratio(ours.cpu_seconds, peer.cpu_seconds),
            f"{max(ours.peak_mb):,.0f}",
            f"{max(peer.peak_mb):,.0f}",
        )


def write_totals_table(path, row_count):
    rng = np.random.default_rng(0)
    exposures = rng.integers(1, 10_000, row_count)
    columns = {"item": np.arange(row_count), "exposures": exposures, "clicks": rng.binomial(exposures, 0.05)}
    pl.DataFrame(columns).with_columns(pl.format("item-{}", "item").alias("item")).write_csv(path)


def write_event_table(path, event_count):
    """Impressions and 5% clicks, each with an id, a user and an ISO 8601 timestamp."""
    rng = np.random.default_rng(0)
    index, is_click = pl.int_range(event_count), pl.lit(pl.Series(rng.random(event_count) < 0.05))
    pl.select(
        event=pl.when(is_click).then(pl.lit("interaction")).otherwise(pl.lit("impression")),
        id=pl.format("event-{}", index),
        timestamp=pl.from_epoch(1_767_225_600 + index // 10).dt.strftime("%FT%TZ"),
        user=pl.format("user-{}", pl.Series(rng.integers(50_000, size=event_count))),
        item=pl.format("item-{}", pl.Series(rng.integers(10_000, size=event_count))),
        type=pl.when(is_click).then(pl.lit("click")),
    ).write_csv(path)


def measure_process(command):
    start_time, peak_kb = time.perf_counter(), 0
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL) as process:
        # `ru_maxrss` would include this process's memory at the fork, so /proc is polled instead.
        while not (result := os.wait4(process.pid, os.WNOHANG))[0]:
            peak_kb = max(peak_kb, _read_peak_kb(process.pid))
            time.sleep(0.005)
    _, status, usage = result
    assert status == 0, command
    return ProcessUsage(time.perf_counter() - start_time, usage.ru_utime + usage.ru_stime, peak_kb / 1024)


def _time_command(repeats, label, *arguments):
    runs = [measure_process([*UNBAIT_COMMAND, *arguments])]
    while len(runs) < repeats and runs[0].seconds < _MAX_REPEATED_SECONDS:
        runs.append(measure_process([*UNBAIT_COMMAND, *arguments]))
    seconds, cpu_seconds, peaks_mb = zip(*runs, strict=True)
    print_row(label, format_median_range(seconds), format_median_range(cpu_seconds), f"{max(peaks_mb):,.0f}")


def _read_peak_kb(pid):
    fields = Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()
    return int(fields[0]) if fields else 0


def _measure_startup(directory):
    daemon = Daemon(directory)
    try:
        return measure_seconds(daemon.start)
    finally:
        daemon.stop()
