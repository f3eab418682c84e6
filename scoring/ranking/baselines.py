"""The baseline orders and statistics on raw totals: click rate, Wilson bounds and required sample size."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from unbait.scoring.arrays import Floats, Ints, Mask, Records
from unbait.scoring.statistics.intervals import wilson_interval
from unbait.scoring.statistics.sample_size import compute_required_exposures

BaselineOrder = Literal["wilson", "ctr"]

BASELINE_STATS = np.dtype(
    [("exposures", "i8"), ("clicks", "i8"), ("satisfied", "i8"), ("lower", "f8"), ("upper", "f8")]
)
"""An item's totals and their Wilson interval. An item with more clicks than exposures is flagged."""


class RateEstimates(NamedTuple):
    """What follows from each item's totals. NaN means that the value is undefined."""

    ctr: Floats
    exposures_needed: Floats
    enough_data: Mask
    flagged: Mask


def compute_baseline_stats(exposures: Ints, clicks: Ints, satisfied: Ints) -> Records:
    """Return a BASELINE_STATS record for each item, given its totals."""
    stats = np.zeros(len(exposures), BASELINE_STATS)
    stats["exposures"], stats["clicks"], stats["satisfied"] = exposures, clicks, satisfied
    stats["lower"], stats["upper"] = wilson_interval(clicks, exposures)
    return stats


def sum_pooled_counts(stats: Records) -> Ints:
    """Return [clicks, exposures] over the unflagged items in `stats`, which give the feed's rate."""
    is_valid = stats["clicks"] <= stats["exposures"]
    return np.array([stats["clicks"][is_valid].sum(), stats["exposures"][is_valid].sum()])


def compute_sort_values(stats: Records, by: BaselineOrder) -> Floats:
    """Return the score of each row of `stats`. A flagged row gets a negative value that rises with clicks."""
    clicks, exposures = stats["clicks"], stats["exposures"]
    value = stats["lower"] if by == "wilson" else clicks / np.maximum(exposures, 1)
    return np.where(clicks > exposures, -1 / np.maximum(clicks, 1), value)


def rank_by_baseline(
    stats: Records, by: BaselineOrder, tie_breakers: Ints, n: int | None = None
) -> tuple[Ints, Floats]:
    """Return the best `n` rows of `stats`, with scores. Flagged items score 0 and are last, by clicks."""
    value = compute_sort_values(stats, by)
    rows = np.arange(len(stats))
    if n and n < len(stats):
        rows = np.flatnonzero(value >= np.partition(value, -n)[-n])
    rows = rows[np.lexsort((tie_breakers[rows], -value[rows]))][:n]
    return rows, np.maximum(value[rows], 0)


def estimate_rates(stats: Records, pooled_counts: Ints) -> RateEstimates:
    """Return each item's click rate and required sample size. `pooled_counts` is from `sum_pooled_counts`.

    For an item with no clicks, or a flagged one, the sample size uses the feed's rate.
    """
    clicks, exposures = stats["clicks"], stats["exposures"]
    flagged, rate = clicks > exposures, clicks / np.maximum(exposures, 1)
    feed_rate = pooled_counts[0] / max(pooled_counts[1], 1)
    required = compute_required_exposures(np.where((clicks > 0) & ~flagged, rate, feed_rate))
    ctr = np.where((exposures > 0) & ~flagged, rate, np.nan)
    return RateEstimates(ctr, required, ~flagged & (exposures >= required), flagged)


def describe_items(names: Sequence[str], stats: Records, pooled_counts: Ints) -> list[dict[str, Any]]:
    """Return each item's `stats` and the result of `estimate_rates`, as the API reports them."""
    estimates = (column.tolist() for column in estimate_rates(stats, pooled_counts))
    return [
        {
            "item": name,
            "exposures": exposures,
            "clicks": clicks,
            "satisfied": satisfied,
            "ctr": None if math.isnan(ctr) else ctr,
            "wilson": {"lower": lower, "upper": upper},
            "exposures_needed": None if math.isnan(required) else int(required),
            "enough_data": enough_data,
            "flagged": flagged,
        }
        for name, (exposures, clicks, satisfied, lower, upper), ctr, required, enough_data, flagged in zip(
            names, stats.tolist(), *estimates, strict=True
        )
    ]
