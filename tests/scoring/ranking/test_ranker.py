import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.synthetic_logs import (
    START_TIME,
    build_counters,
    build_ranker,
    compute_scores,
    make_count_facts,
    make_facts,
)
from unbait.scoring.counters import COUNTER, DEFAULT_POSITION_CURVE
from unbait.scoring.facts import CLICK, EXPOSURE, SATISFACTION
from unbait.scoring.model import CONTENT_LOGIT, ITEM_FACTORS, EmbeddingTable, ModelArtifact
from unbait.scoring.ranking import decayed_counts
from unbait.scoring.ranking.ranker import SCORE_FACTORS, FeedRanker, RankingOptions

DAY = 86_400


def make_random_counts(n, seed=0):
    rng = np.random.default_rng(seed)
    exposures = rng.integers(0, 400, n)
    clicks = rng.binomial(exposures, rng.beta(2, 15, n))
    return make_count_facts(exposures, clicks, rng.binomial(clicks, 0.4))


@pytest.mark.parametrize("other_rate", [None, 0.0001, 0.005, 0.02, 0.05, 0.15, 0.6])
def test_100_of_10000_outranks_1_of_50_at_any_feed_rate(other_rate):
    other_exposures = [] if other_rate is None else [100_000] * 30
    facts = make_count_facts(
        [50, 10_000, *other_exposures], [1, 100, *(round(n * other_rate) for n in other_exposures)]
    )
    low_count, high_count = compute_scores(build_ranker(facts), [0, 1])
    assert high_count > low_count


def test_empty_feed_serves_nothing_but_ranks_unknown_candidates():
    ranker = FeedRanker(
        np.zeros(0, np.uint64), np.zeros(0, COUNTER), None, np.zeros(0, bool), None, RankingOptions()
    )
    for rng in (None, np.random.default_rng(0)):
        assert len(ranker.select_top(10, None, rng).compute_propensities()) == 0
        assert (ranker.rank_candidates(np.array([-1, -1]), None, rng).scores > 0).all()


def test_unknown_item_ranks_between_good_and_poor_items():
    good, unknown, poor = compute_scores(
        build_ranker(make_count_facts([1000] * 3, [200, 100, 10])), [0, -1, 2]
    )
    assert good > unknown > poor


def test_item_with_more_clicks_than_exposures_scores_as_unknown():
    ranker = build_ranker(make_count_facts([243, 0, 5, 1000, 1000], [1979, 7, 2000, 50, 150]))
    assert compute_scores(ranker, [0, 1, 2]) == pytest.approx(compute_scores(ranker, [-1])[0], rel=1e-3)


def test_feed_without_exposures_ranks_by_clicks():
    ranker = build_ranker(make_facts(CLICK, [1, 2, 4], amount=[5, 50, 1]), trial_share=0)
    assert ranker.select_top(4, None, np.random.default_rng(0)).order.tolist() == [1, 0, 3, 2]


def test_satisfaction_outweighs_clicks():
    bait, honest = compute_scores(build_ranker(make_count_facts([2000, 2000], [600, 200], [30, 140])), [0, 1])
    assert honest > 3 * bait


def test_clicks_in_low_position_weigh_more():
    facts = np.concatenate(
        [make_facts(EXPOSURE, [1, 2], amount=2000, position=[1, 9]), make_facts(CLICK, [1, 2], amount=100)]
    )
    ranker = build_ranker(facts)
    first, ninth = ranker.explain_scores(np.arange(2), None, compute_scores(ranker, [0, 1]))
    assert ninth["position"] > 1 > first["position"]
    assert ranker.select_top(1, None, None).order[0] == 1


def test_capped_clicks_do_not_change_score():
    facts = make_count_facts([1000, 1000], [50, 50])
    with_capped_clicks = np.concatenate([facts, make_facts(CLICK, 1, amount=495, capped=True)])
    assert compute_scores(build_ranker(with_capped_clicks), [0, 1]) == pytest.approx(
        compute_scores(build_ranker(facts), [0, 1])
    )


@pytest.mark.parametrize(
    ("gap_seconds", "recent_clicks", "is_discounted"), [(DAY, 20, True), (1200, 20, True), (DAY, 190, False)]
)
def test_old_counts_are_discounted_only_after_rate_change(gap_seconds, recent_clicks, is_discounted):
    old_facts = make_count_facts([20_000] * 20, [4000] + [2000] * 19)
    new_facts = make_count_facts([1000] * 20, [recent_clicks] + [100] * 19, time=START_TIME + gap_seconds)
    changed, steady = compute_scores(build_ranker(np.concatenate([old_facts, new_facts])), [0, 1])
    assert (changed < steady) == is_discounted


def test_recent_click_is_not_counted_as_unsatisfied():
    def make_log(age):
        old = make_count_facts([1000] * 9, [100] * 9, [50] * 9, time=START_TIME - 3600, first_item=2)
        recent = make_facts([EXPOSURE, CLICK], 1, amount=[100, 10], time=START_TIME - age)
        return np.concatenate([old, make_facts(EXPOSURE, 2), recent])

    assert (
        build_ranker(make_log(0)).get_item_estimates(np.array([0]))[1]
        > 1.05 * build_ranker(make_log(3600)).get_item_estimates(np.array([0]))[1]
    )


def test_ties_break_by_key_and_masks_exclude_rows():
    keys = np.array([9, 3, 7, 5], np.uint64)
    ranker = FeedRanker(keys, np.zeros(4, COUNTER), None, keys != 7, None, RankingOptions())
    assert keys[ranker.select_top(9, None, None).order].tolist() == [3, 5, 9]
    assert keys[ranker.select_top(9, None, None, allowed=keys != 3).order].tolist() == [5, 9]


def test_exploration_prefers_cold_start_item_to_known_poor_item():
    ranker, rng = (
        build_ranker(make_count_facts([5000, 5000, 5000, 0], [550, 500, 400, 0])),
        np.random.default_rng(0),
    )
    first_counts = np.bincount([ranker.select_top(1, None, rng).order[0] for _ in range(1000)], minlength=4)
    assert first_counts[0] > first_counts[3] > 100 and first_counts[2] == 0


@pytest.mark.parametrize(("satisfied", "min_share", "max_share"), [([500] * 20, 0.85, 1), (None, 0.4, 0.6)])
def test_cold_start_item_gets_exploration_bonus_only_with_satisfaction(satisfied, min_share, max_share):
    ranker, rng = (
        build_ranker(make_count_facts([10_000] * 20, [1000] * 20, satisfied)),
        np.random.default_rng(0),
    )
    assert (
        min_share
        < np.mean([ranker.rank_candidates(np.array([0, -1]), None, rng).order[0] for _ in range(500)])
        < max_share
    )


@pytest.mark.parametrize("shortlist", [40, 2000])
def test_update_adds_changes_and_removes_rows(shortlist):
    ranker = build_ranker(make_random_counts(500), shortlist=shortlist)
    first_row, last_row = ranker.select_top(500, None, None).order[[0, -1]]
    keys = np.array([1, 2, 3], np.uint64)
    new_counters = build_counters(make_count_facts([1000] * 3, [900, 800, 950], [900, 800, 950]), keys)
    ranker.update_rows(
        np.array([700, last_row, first_row]), keys, new_counters, None, np.array([True, True, False])
    )
    order = ranker.select_top(1000, None, None).order
    assert ranker.select_top(2, None, None).order.tolist() == [700, last_row]
    assert len(order) == 500 and first_row not in order


def test_inverse_propensities_are_unbiased_weights():
    ranker, rng = (
        build_ranker(make_count_facts([60] * 4, [6, 7, 8, 7]), exploration=1),
        np.random.default_rng(0),
    )
    weights, frequency, propensity_sum = np.zeros((3, 4, 2))
    for _ in range(3000):
        result = ranker.select_top(2, None, rng)
        cells, propensities = (result.order, [0, 1]), result.compute_propensities()
        weights[cells] += 1 / propensities
        propensity_sum[cells] += propensities
        frequency[cells] += 1
    assert weights / 3000 == pytest.approx(1, abs=0.15)
    assert propensity_sum / frequency == pytest.approx(frequency / 3000, abs=0.04)
    assert (ranker.select_top(2, None, None).compute_propensities() == 1).all()


def test_propensities_are_unbiased_at_every_position():
    ranker, rng = build_ranker(make_count_facts([60] * 16, [7] * 16), exploration=1), np.random.default_rng(0)
    weights = [
        1 / ranker.rank_candidates(np.arange(16), None, rng).compute_propensities() for _ in range(3000)
    ]
    assert np.mean(weights, axis=0) == pytest.approx(
        16, rel=0.12
    )  # Each position has 16 equally likely items.


AMOUNT = st.sampled_from([0, 1, 3, 50, 10**4, 10**12])


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    st.lists(
        st.tuples(
            st.sampled_from([EXPOSURE, CLICK, SATISFACTION]),
            st.integers(1, 5),
            AMOUNT,
            st.sampled_from([0, 100, DAY, 4000 * DAY]),
            st.integers(0, 40),
        ),
        min_size=1,
        max_size=15,
    ),
    st.booleans(),
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_any_counts_give_finite_sorted_scores_equal_to_product_of_factors(rows, explore):
    kind, item, amount, time, position = np.array(rows).T
    ranker = build_ranker(
        make_facts(kind, item, amount=amount, time=START_TIME + time, position=position), item_count=5
    )
    result = ranker.select_top(5, None, np.random.default_rng(0) if explore else None)
    assert np.isfinite(result.scores).all() and (np.diff(result.scores) <= 0).all()
    assert ((result.compute_propensities() > 0) & (result.compute_propensities() <= 1)).all()
    for factors, score in zip(
        ranker.explain_scores(result.order, None, result.scores), result.scores, strict=True
    ):
        assert factors["headline_pull"] is None
        assert np.prod([factors[name] for name in SCORE_FACTORS]) == pytest.approx(score, rel=1e-3, abs=0)
        assert explore or factors["exploration"] == pytest.approx(1)


def make_niche_model(item_count, niches):
    """Return a model in which the rows in `niches[k]` are below average, except for users with factor k."""
    rank = len(niches)
    vectors = np.zeros((item_count, ITEM_FACTORS.start + 3 * rank), np.float32)
    for factor, rows in enumerate(niches):
        vectors[rows, CONTENT_LOGIT], vectors[rows, ITEM_FACTORS.start + factor] = -1, 6
    items = EmbeddingTable(np.arange(1, item_count + 1, dtype=np.uint64), vectors)
    return ModelArtifact(vectors.mean(axis=0), DEFAULT_POSITION_CURVE, items=items)


@pytest.mark.parametrize("factor", [0, 1])
def test_shortlist_keeps_items_that_rank_high_only_for_some_users(factor):
    facts, niches = make_random_counts(3000), np.arange(40).reshape(2, 20)
    model, user = make_niche_model(3000, niches), np.eye(4, dtype=np.float32)[factor]
    shortlisted, exhaustive = (build_ranker(facts, model, shortlist=size) for size in (200, 5000))
    expected = exhaustive.select_top(10, user, None).order
    average_user_top = exhaustive.select_top(200, None, None).order
    assert len((set(expected) & set(niches[factor])) - set(average_user_top)) >= 5
    assert shortlisted.select_top(10, user, None).order.tolist() == expected.tolist()
    assert shortlisted.select_top(10, None, None).order.tolist() == average_user_top[:10].tolist()


def test_narrow_filter_selects_from_outside_shortlist():
    shortlisted, exhaustive = (build_ranker(make_random_counts(3000), shortlist=size) for size in (100, 5000))
    allowed = np.arange(3000) % 100 == 0
    expected = exhaustive.select_top(10, None, None, allowed).order
    assert shortlisted.select_top(10, None, None, allowed).order.tolist() == expected.tolist()


@pytest.mark.parametrize("max_sample_items", [100, 1000])
def test_initial_rows_score_as_updated_rows_whether_or_not_sampled(monkeypatch, max_sample_items):
    monkeypatch.setattr(decayed_counts, "MAX_SAMPLE_ITEMS", max_sample_items)
    facts, rows = make_random_counts(300), np.arange(310)
    model = make_niche_model(310, [[3, 305]])
    ranker, keys = build_ranker(facts, model, 310), model.items.keys
    initial_scores = compute_scores(ranker, rows)
    ranker.update_rows(rows, keys, build_counters(facts, keys), model.items.values, np.ones(310, bool))
    assert initial_scores == pytest.approx(compute_scores(ranker, rows), rel=1e-5)


@pytest.mark.parametrize(("name", "value"), [("half_life", 0), ("exploration", -1), ("shortlist", 0)])
def test_invalid_option_error_names_parameter_and_value(name, value):
    with pytest.raises(ValueError, match=f"{name} must .* not {value}"):
        RankingOptions(**{name: value})
