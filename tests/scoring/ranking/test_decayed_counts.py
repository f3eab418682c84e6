import numpy as np
import pytest

from benchmarks.quality.coverage import CASES, measure_coverage_grid
from tests.support.synthetic_logs import (
    START_TIME,
    build_counters,
    make_count_facts,
)
from unbait.scoring import wilson_interval
from unbait.scoring.counters import DEFAULT_POSITION_CURVE
from unbait.scoring.position_bias import BAND_COUNT
from unbait.scoring.ranking.decayed_counts import CounterWeighting
from unbait.scoring.ranking.ranker import RankingOptions

HALF_LIFE = RankingOptions().half_life


@pytest.mark.parametrize("case", CASES)
def test_interval_coverage_is_95_percent(case):
    assert 0.93 <= measure_coverage_grid(case, trials=300).mean() <= 0.97


def test_interval_equals_wilson_with_equal_weights():
    facts = make_count_facts([120, 0], [18, 0])
    lower, upper = CounterWeighting(START_TIME, HALF_LIFE, np.ones(BAND_COUNT)).compute_click_rate_interval(
        build_counters(facts, np.array([1, 2], np.uint64))
    )
    assert (lower[0], upper[0]) == pytest.approx(wilson_interval(18, 120), rel=1e-4)
    assert (lower[1], upper[1]) == (0, 1)


def test_counts_halve_in_one_half_life():
    counters = build_counters(make_count_facts([800], [80]), np.array([1], np.uint64))
    counts = CounterWeighting(START_TIME + 3 * HALF_LIFE, HALF_LIFE, DEFAULT_POSITION_CURVE).compute_counts(
        counters
    )
    assert (counts.exposures[0, 0], counts.clicks[0, 0]) == pytest.approx((100, 10), rel=1e-4)
