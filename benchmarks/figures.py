"""Interleaves repeated measurements, and prints them as Markdown tables of medians and ranges."""

import statistics
import time


def measure_interleaved(contenders, repeats):
    """Return `repeats` measurements by contender. Interleaving distributes the machine's noise evenly."""
    measurements = {name: [] for name in contenders}
    for _ in range(repeats):
        for name, measure in contenders.items():
            measurements[name].append(measure())
    return measurements


def measure_seconds(function):
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def _format_number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def format_median_range(values):
    """Format as `median (minimum–maximum)`."""
    median, minimum, maximum = map(_format_number, (statistics.median(values), min(values), max(values)))
    return f"{median} ({minimum}–{maximum})"


def format_ratio(numerators, denominators):
    return f"{statistics.median(numerators) / statistics.median(denominators):.2f}×"


def print_heading(title, *columns):
    print(f"\n{title}\n")
    print_row(*columns)
    print_row(*["---"] * len(columns))


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)
