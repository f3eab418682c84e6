import numpy as np
import pytest

from tests.support.synthetic_logs import (
    START_TIME,
    build_counters,
    make_count_facts,
    make_facts,
)
from unbait.scoring.counters import DEFAULT_POSITION_CURVE, accumulate_facts
from unbait.scoring.facts import EXPOSURE
from unbait.scoring.ranking.decayed_counts import CounterWeighting
from unbait.scoring.ranking.ranker import RankingOptions

HALF_LIFE = RankingOptions().half_life


@pytest.mark.parametrize("exposures", [4 * 10**7, 10**9])
def test_large_float32_sum_grows_by_single_events(exposures):
    counters = build_counters(make_count_facts([exposures], [0]), np.array([1], np.uint64))
    weighting = CounterWeighting(START_TIME, HALF_LIFE, DEFAULT_POSITION_CURVE)
    before = weighting.compute_counts(counters).exposures[0, 0]
    for _ in range(2000):
        accumulate_facts(counters, np.zeros(1, np.intp), make_facts(EXPOSURE, 1), HALF_LIFE)
    assert weighting.compute_counts(counters).exposures[0, 0] - before == pytest.approx(2000, rel=0.1)
