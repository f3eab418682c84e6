"""Simulates the coverage of the 95% click-rate interval, over a grid of sample sizes and rates.

python -m benchmarks.quality.coverage
"""

from itertools import product

import numpy as np

from unbait.scoring.counters import COUNTER, DEFAULT_POSITION_CURVE, accumulate_facts, get_position_bands
from unbait.scoring.facts import CLICK, EXPOSURE, FACT
from unbait.scoring.ranking.decayed_counts import CounterWeighting
from unbait.service.file_formats.output import print_rows

SAMPLE_SIZES, CLICK_RATES = (20, 50, 200, 1000, 10_000), (0.01, 0.03, 0.1, 0.3, 0.6)
CASES = {"raw": (0, 1), "decayed": (5, 1), "position-weighted": (0, 10), "both": (5, 10)}
"""By case: the number of half-lives that the exposures span, and the number of positions."""
HALF_LIFE, TIME_STEP_COUNT, NOW = 86_400.0, 10, 1_767_225_600.0


def measure_coverage(sample_size, click_rate, half_life_count, position_count, trials, rng):
    """Return the share of `trials` whose interval contains `click_rate`."""
    cell_count = TIME_STEP_COUNT * position_count
    exposures = np.zeros((trials, cell_count), FACT)
    exposures["kind"], exposures["position"] = EXPOSURE, np.arange(cell_count) % position_count + 1
    ages = np.linspace(0, half_life_count * HALF_LIFE, TIME_STEP_COUNT)
    exposures["time"] = NOW - ages.repeat(position_count)
    exposure_counts = rng.multinomial(sample_size, np.full(cell_count, 1 / cell_count), trials)
    exposures["amount"] = exposure_counts
    examination = DEFAULT_POSITION_CURVE[get_position_bands(exposures["position"])]
    clicks = exposures.copy()
    clicks["kind"], clicks["amount"] = CLICK, rng.binomial(exposure_counts, click_rate * examination)
    counters = np.zeros(trials, COUNTER)
    for facts in (exposures, clicks):
        accumulate_facts(counters, np.arange(trials).repeat(cell_count), facts.ravel(), HALF_LIFE)
    weighting = CounterWeighting(NOW, HALF_LIFE, DEFAULT_POSITION_CURVE)
    lower, upper = weighting.compute_click_rate_interval(counters)
    return np.mean((lower <= click_rate) & (click_rate <= upper))


def measure_coverage_grid(case, trials, seed=0):
    """Return the coverage for each pair of `SAMPLE_SIZES` and `CLICK_RATES`, from `trials` trials each."""
    rng, grid = np.random.default_rng(seed), product(SAMPLE_SIZES, CLICK_RATES)
    return np.array([measure_coverage(size, rate, *CASES[case], trials, rng) for size, rate in grid])


def main():
    rows = []
    for case in CASES:
        coverage = measure_coverage_grid(case, trials=4000, seed=1)
        rows.append({"counts": case, "mean": coverage.mean(), "min": coverage.min(), "max": coverage.max()})
    print_rows(rows, "table")


if __name__ == "__main__":
    main()
