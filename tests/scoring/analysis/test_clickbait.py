import numpy as np

from unbait.scoring.analysis.clickbait import BAIT, HELD_BACK, detect_clickbait
from unbait.scoring.counters import (
    CLICKS,
    COUNTER,
    DEFAULT_POSITION_CURVE,
    EXPOSURES,
    PRE_REWRITE,
    SATISFIED,
    TOTAL_COLUMN_COUNT,
)
from unbait.scoring.ranking.decayed_counts import CounterWeighting

WEIGHTING = CounterWeighting(0, 3600, DEFAULT_POSITION_CURVE)
TYPICAL_COUNTS = [(2000, 200, 100)] * 30


def make_counters(counts, bands=1):
    exposures, clicks, satisfied = np.transpose(counts)
    counters = np.zeros(len(clicks), COUNTER)
    total = counters["total"]
    total[np.arange(len(clicks)), EXPOSURES.start + bands] = exposures
    total[:, CLICKS], total[:, SATISFIED] = clicks, satisfied
    counters["decayed"][:, :PRE_REWRITE, :TOTAL_COLUMN_COUNT] = total[:, None]
    return counters


def list_verdicts(counters):
    return detect_clickbait(counters, WEIGHTING).items["verdict"].tolist()


def test_verdict_needs_significant_click_and_quality_differences():
    bait, held_back, good_popular, poor_unpopular, low_count, flagged = (
        (2000, 600, 60),
        (4000, 120, 110),
        (2000, 600, 400),
        (2000, 60, 5),
        (40, 9, 1),
        (243, 1979, 0),
    )
    assert (
        list_verdicts(
            make_counters(
                [bait, held_back, good_popular, poor_unpopular, low_count, flagged, *TYPICAL_COUNTS]
            )
        )
        == [BAIT, HELD_BACK] + [0] * 34
    )


def test_clickbait_majority_does_not_mark_typical_items_held_back():
    assert list_verdicts(make_counters([(2000, 700, 50)] * 15 + TYPICAL_COUNTS)) == [BAIT] * 15 + [0] * 30


def test_pull_is_corrected_for_position():
    counts = [(2000, 600, 60), *TYPICAL_COUNTS]
    assert list_verdicts(make_counters(counts, np.array([9] + [9] * 30)))[0] == BAIT
    assert list_verdicts(make_counters(counts, np.array([1] + [9] * 30)))[0] == 0


def test_short_reading_time_detects_clickbait_without_satisfaction():
    counters = make_counters([(2000, 600, 0), (2000, 600, 0)] + [(2000, 200, 0)] * 30)
    rng = np.random.default_rng(0)
    for row, mean in enumerate([10] + [60] * 31):
        counters["reading"][row] = (rng.exponential(mean, (100, 1)) ** np.arange(3)).sum(axis=0)
    results = detect_clickbait(counters, WEIGHTING).items
    assert results["verdict"].tolist() == [BAIT] + [0] * 31
    assert results["by_reading"][0] and not results["by_satisfaction"][0]


def test_multiple_testing_correction_limits_false_positives():
    """Half of the items have a high click rate, and all have the same satisfaction rate."""
    rng, false_positive_count = np.random.default_rng(0), 0
    for _ in range(20):
        clicks = rng.binomial(300, np.tile([0.05, 0.4], 2500))
        false_positive_count += BAIT in list_verdicts(
            make_counters(np.column_stack([np.full(5000, 300), clicks, rng.binomial(clicks, 0.3)]))
        )
    assert false_positive_count <= 1


def test_empty_feed_has_no_results():
    assert len(detect_clickbait(np.zeros(0, COUNTER), WEIGHTING).items) == 0
