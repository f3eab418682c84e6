import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.synthetic_logs import START_TIME
from unbait.models.effects.fitting import describe_circumstances, fit_effects, weigh_outcomes
from unbait.scoring.counters import DEFAULT_POSITION_CURVE
from unbait.scoring.effects.age import compute_age_factors
from unbait.scoring.effects.repeats import CLICKED_LEVEL
from unbait.scoring.outcomes import OUTCOME

HOUR, DAY = 3600, 86_400


def make_outcomes(item, rate, exposures=1, seed=0, **columns):
    """Return outcomes in time order, with binomial clicks at `rate`. The arguments broadcast."""
    outcomes = np.zeros(len(item), OUTCOME)
    defaults = {"feed": 1, "time": START_TIME + np.arange(len(item)), "item": item + 1}
    for name, values in {**defaults, "exposures": exposures, **columns}.items():
        outcomes[name] = values
    outcomes["clicks"] = np.random.default_rng(seed).binomial(exposures, np.minimum(rate, 1), len(item))
    return outcomes[np.argsort(outcomes["time"], kind="stable")]


def fit_feeds(outcomes, published=None, half_life=7 * DAY):
    circumstances = describe_circumstances(outcomes, published or {})
    return fit_effects(outcomes, circumstances, np.ones(len(outcomes)), half_life).feeds


@pytest.mark.parametrize("column", ["feed", "layout"])
def test_each_feed_and_layout_gets_its_curve_although_good_items_rank_first(column):
    rng, count = np.random.default_rng(0), 20_000
    item, is_steep = rng.integers(100, size=count), rng.integers(2, size=count)
    position = np.clip(item // 10 + 1 + rng.integers(-2, 3, count), 1, 10)
    rate = np.geomspace(0.6, 0.05, 100)[item] / position**is_steep
    feeds = fit_feeds(make_outcomes(item, rate, 100, position=position, **{column: is_steep + 1}))
    for slope in (0, 1):
        curve = feeds[slope + 1].position_curve if column == "feed" else feeds[1].layout_curves[slope + 1]
        assert curve[1:11] / curve[1] == pytest.approx(1 / np.arange(1, 11) ** slope, rel=0.15)


def test_items_with_fixed_positions_leave_curve_at_default():
    item = np.arange(10)
    curve = fit_feeds(make_outcomes(item, 0.5 - item / 20, 1000, position=item + 1))[1].position_curve
    assert curve[1:] / curve[1] == pytest.approx(DEFAULT_POSITION_CURVE[1:])


def make_staggered_log(age_curve, trend=0.0, drift=0.0, seed=0):
    """Return 300 items over 30 days, each shown for four days, and their publication times."""
    rng, count = np.random.default_rng(seed), 20_000
    published, quality = START_TIME + rng.uniform(0, 30 * DAY, 300), rng.lognormal(0, 0.5, 300)
    item, age = rng.integers(300, size=count), 4 * DAY * rng.random(count) ** 2
    time = published[item] + age
    walks = rng.normal(0, drift, (300, 17)).cumsum(axis=1)
    log_change = trend * (time - START_TIME) / (30 * DAY) + walks[item, (age / (6 * HOUR)).astype(int)]
    rate = 0.1 * quality[item] * age_curve(age) * np.exp(log_change)
    return make_outcomes(item, rate, 20, seed, time=time), dict(enumerate(published, 1))


@pytest.mark.parametrize(
    "age_curve",
    [lambda age: 0.05 + 2 ** (-age / (8 * HOUR)), lambda age: (1 + age / (2 * HOUR)) ** -0.6],
    ids=["exponential", "power law"],
)
def test_age_curve_is_recovered(age_curve):
    ages = np.array([1, 4, 12, 24, 72]) * HOUR
    fitted = compute_age_factors(fit_feeds(*make_staggered_log(age_curve))[1].age_weights, ages)
    assert fitted / fitted[0] == pytest.approx(age_curve(ages) / age_curve(ages[0]), rel=0.25)


@pytest.mark.parametrize("trend", [0, -1.5])
def test_age_curve_is_flat_without_ageing_even_if_the_whole_feed_declines(trend):
    assert not fit_feeds(*make_staggered_log(np.ones_like, trend))[1].has_ageing


def test_feed_forgets_quickly_only_where_rates_drift():
    drifting = fit_feeds(*make_staggered_log(np.ones_like, drift=0.3))[1]
    assert drifting.recent_weight >= 0.8
    stable = fit_feeds(*make_staggered_log(np.ones_like), half_life=HOUR)[1]
    assert (stable.lifetime_weight, stable.recent_weight) == (1, 0)


def test_equal_items_are_no_reason_to_forget():
    item = np.random.default_rng(0).integers(200, size=50_000)
    assert fit_feeds(make_outcomes(item, 0.1))[1].recent_weight == 0


def test_feed_without_exposures_forgets_popularity_that_passes():
    outcomes, _ = make_staggered_log(lambda age: 2 ** (-age / (6 * HOUR)))
    outcomes["exposures"] = 0
    assert fit_feeds(outcomes)[1].recent_weight >= 0.8


@pytest.mark.parametrize("fatigue", [1, 0.5])
def test_repeat_factor_is_recovered(fatigue):
    rng, user_count = np.random.default_rng(0), 20_000
    first_item = rng.integers(50, size=user_count)
    is_repeat = rng.random(user_count) < 0.5
    item = np.column_stack([first_item, np.where(is_repeat, first_item, (first_item + 1) % 50)]).ravel()
    rate = 0.2 * np.column_stack([np.ones(user_count), np.where(is_repeat, fatigue, 1)]).ravel()
    outcomes = make_outcomes(item, rate, position=1, user=np.arange(user_count).repeat(2) + 1)
    assert fit_feeds(outcomes)[1].repeat_factors[CLICKED_LEVEL + 3] == pytest.approx(fatigue, rel=0.1)


COUNTS = st.sampled_from([0, 1, 3, 1e9])
ROW_FIELDS = {
    "time": st.sampled_from([0, 1, HOUR, 9000 * DAY]),
    "feed": st.integers(1, 2),
    "item": st.integers(1, 3),
    "user": st.integers(0, 2),
    "layout": st.integers(0, 2),
    "position": st.sampled_from([0, 1, 255]),
    "exposures": COUNTS,
    "clicks": COUNTS,
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.tuples(*ROW_FIELDS.values()), min_size=1, max_size=12))
def test_any_outcomes_give_positive_finite_weights(rows):
    outcomes = np.zeros(len(rows), OUTCOME)
    outcomes[list(ROW_FIELDS)] = sorted(rows)
    outcomes["time"] += START_TIME
    circumstances = describe_circumstances(outcomes, {1: -1e9, 2: 1e10})
    effects = fit_effects(outcomes, circumstances, np.ones(len(rows)), 7 * DAY)
    weights = np.array(weigh_outcomes(outcomes, circumstances, effects))
    assert (np.isfinite(weights) & (weights > 0)).all()
