from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.synthetic_logs import START_TIME, make_facts
from unbait.scoring.counters import COUNTER, LIFETIME, LONG_TERM, accumulate_facts
from unbait.scoring.effects.age import bound_publication_times, compute_age_factors
from unbait.scoring.effects.feed_effects import FeedEffects
from unbait.scoring.facts import EXPOSURE
from unbait.scoring.position_bias import BAND_COUNT
from unbait.scoring.ranking.decayed_counts import CounterWeighting

DAY = 86_400
WEIGHTS = np.array([0.05, 0.5, 0, 1, 0.3, 0, 0.1], np.float32)
WEIGHTING = CounterWeighting(0, 7 * DAY, np.ones(BAND_COUNT), effects=FeedEffects(age_weights=WEIGHTS))


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.floats(0, 30 * DAY), min_size=1, max_size=8))
def test_exposures_count_at_their_own_age_in_any_order_of_arrival(ages):
    counters, ages = np.zeros(1, COUNTER), np.array(ages)
    for age in ages:
        accumulate_facts(counters, np.zeros(1, int), make_facts(EXPOSURE, 1, time=START_TIME + age), 7 * DAY)
    counts = replace(WEIGHTING, now=START_TIME + 30 * DAY).compute_counts(counters, np.array([START_TIME]))
    factors = compute_age_factors(WEIGHTS, ages)
    assert counts.examined[LIFETIME, 0] == pytest.approx(factors.sum(), rel=3e-3)
    assert counts.examined[LONG_TERM, 0] == pytest.approx(factors @ 2 ** ((ages / DAY - 30) / 7), rel=3e-3)
    assert counts.age_factor == pytest.approx(0.05 + 0.1 * 2 ** (-720 / 243))


def test_item_is_never_younger_than_its_first_event():
    published, first_events = np.array([5.0, 9, 0, 5, 0]), np.array([7.0, 7, 7, 0, 0])
    assert bound_publication_times(published, first_events).tolist() == [5, 7, 7, 5, 0]
