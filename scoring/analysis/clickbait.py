"""Detects clickbait, with many clicks and low satisfaction, and held-back items, which are the reverse.

An item is compared with the feed's typical item on three metrics: clicks per examined exposure and
satisfaction per click by Wilson intervals, and reading time by the t-test. A verdict needs the first and
one of the others. Each test is two-sided at 5% over the number of items tested (Bonferroni), so the
probability of any false positive in the clickbait list is at most 5%.
"""

from typing import NamedTuple

import numpy as np

from unbait.scoring.arrays import Floats, Mask, Records
from unbait.scoring.counters import LONG_TERM, sum_totals
from unbait.scoring.ranking.decayed_counts import CounterWeighting, DecayedCounts
from unbait.scoring.statistics.intervals import wilson_interval
from unbait.scoring.statistics.sample_size import MIN_EXPOSURES
from unbait.scoring.statistics.significance import t_test

SIGNIFICANCE_LEVEL = 0.05
MIN_RATE_RATIO = 1.1
"""The minimum effect size. Without one, enough traffic would give every item a verdict."""
MIN_READINGS = 10
"""Reading times are skewed, so the t-test is not valid on fewer."""
MAX_ITEM_WEIGHT = 30
"""In a typical value, an item weighs its sample size up to this."""
HELD_BACK, UNDECIDED, BAIT = -1, 0, 1

CLICKBAIT_RESULT = np.dtype(
    [
        ("tested", "?"),
        ("verdict", "i1"),
        ("pull", "f4"),  # the click rate, corrected for position, over the typical one
        ("satisfaction", "f4"),  # per click; NaN if unknown
        ("seconds", "f4"),  # the mean reading time; NaN if unknown
        ("by_satisfaction", "?"),  # which tests support the verdict
        ("by_reading", "?"),
    ]
)


class ClickbaitReport(NamedTuple):
    """A CLICKBAIT_RESULT for each item, and the typical item's values, which are NaN without data."""

    items: Records
    typical_satisfaction: float
    typical_reading_seconds: float


class _MetricComparison(NamedTuple):
    """One metric by item, and which items differ significantly from its `typical` value."""

    values: Floats
    typical: float
    is_high: Mask
    is_low: Mask


def detect_clickbait(counters: Records, weighting: CounterWeighting) -> ClickbaitReport:
    """Test each item in `counters` that has at least MIN_EXPOSURES exposures.

    Decayed sums vary less than counts of the same size, so the tests are conservative.
    """
    is_tested = sum_totals(counters)[0] >= MIN_EXPOSURES
    counts = weighting.compute_counts(counters[is_tested])
    is_tested[is_tested] = has_rate = counts.examined[LONG_TERM] > 1e-3
    counts = DecayedCounts._make(values[..., has_rate] for values in counts)
    clicks, satisfied = counts.clicks[LONG_TERM], counts.satisfied[LONG_TERM]
    examined, settled = (
        np.maximum(counts.examined[LONG_TERM], clicks),
        counts.settled[LONG_TERM] * satisfied.any(),
    )
    reading_sums, alpha = counters["reading"][is_tested], SIGNIFICANCE_LEVEL / max(len(clicks), 1)

    # Clickbait biases the typical values, so that normal items would seem held back. A second pass omits it.
    is_bait = np.zeros(len(clicks), bool)
    for _ in range(2):
        click_rate = _compare_rates(clicks, examined, ~is_bait, alpha)
        satisfaction = _compare_rates(satisfied, settled, ~is_bait, alpha)
        reading = _compare_reading_times(reading_sums, ~is_bait, alpha)
        has_low_quality = satisfaction.is_low | reading.is_low
        is_bait = click_rate.is_high & has_low_quality
        is_held_back = click_rate.is_low & (satisfaction.is_high | reading.is_high) & ~has_low_quality
        if not is_bait.any():
            break

    items = np.zeros(len(counters), CLICKBAIT_RESULT)
    items["pull"] = items["satisfaction"] = items["seconds"] = np.nan
    items["tested"] = is_tested
    results = items[is_tested]
    results["verdict"] = np.select([is_bait, is_held_back], [BAIT, HELD_BACK], UNDECIDED)
    results["pull"] = click_rate.values / (click_rate.typical or 1)
    results["satisfaction"], results["seconds"] = satisfaction.values, reading.values
    results["by_satisfaction"] = is_bait & satisfaction.is_low | is_held_back & satisfaction.is_high
    results["by_reading"] = is_bait & reading.is_low | is_held_back & reading.is_high
    items[is_tested] = results
    return ClickbaitReport(items, satisfaction.typical, reading.typical)


def _compare_rates(successes: Floats, trials: Floats, in_baseline: Mask, alpha: float) -> _MetricComparison:
    rates = _divide_or_nan(successes, trials)
    typical = _compute_typical_value(rates[in_baseline], trials[in_baseline])
    lower, upper = wilson_interval(successes, trials, 1 - alpha)
    return _MetricComparison(
        rates, typical, lower > typical * MIN_RATE_RATIO, upper < typical / MIN_RATE_RATIO
    )


def _compare_reading_times(sums: Floats, in_baseline: Mask, alpha: float) -> _MetricComparison:
    count, total, squares = sums.T
    mean = _divide_or_nan(total, count)
    typical = _compute_typical_value(mean[in_baseline], count[in_baseline])
    stddev = np.sqrt(np.maximum(squares - total * np.nan_to_num(mean), 0) / np.maximum(count - 1, 1))
    longer = t_test(mean, stddev, count, typical * MIN_RATE_RATIO)
    shorter = t_test(mean, stddev, count, typical / MIN_RATE_RATIO)
    has_enough = count >= MIN_READINGS
    return _MetricComparison(
        mean,
        typical,
        is_high=has_enough & (longer.statistic > 0) & (longer.pvalue < alpha),
        is_low=has_enough & (shorter.statistic < 0) & (shorter.pvalue < alpha),
    )


def _divide_or_nan(numerator: Floats, denominator: Floats) -> Floats:
    ratio: Floats = np.divide(
        numerator, denominator, out=np.full(len(numerator), np.nan), where=denominator > 1e-6
    )
    return ratio


def _compute_typical_value(values: Floats, sample_sizes: Floats) -> float:
    """Return the mean of `values`, weighted by `sample_sizes` up to MAX_ITEM_WEIGHT."""
    is_known = ~np.isnan(values)
    if not is_known.any():
        return np.nan
    return float(np.average(values[is_known], weights=np.minimum(sample_sizes[is_known], MAX_ITEM_WEIGHT)))
