import numpy as np
import pytest

from tests.support.synthetic_logs import START_TIME, build_counters, make_count_facts
from unbait.scoring.counters import DEFAULT_POSITION_CURVE
from unbait.scoring.model import CONTENT_LOGIT, ITEM_FACTORS, ModelArtifact
from unbait.scoring.ranking import diversity, thompson_sampling, trials
from unbait.scoring.ranking.diversity import DiversityCaps
from unbait.scoring.ranking.ranker import FeedRanker, RankingOptions
from unbait.scoring.ranking.thompson_sampling import ThompsonSample, TrialLifts

OLD_COUNT = 30
"""The rows from this one are new."""


def build_feed(new_count, new_exposures=0, new_logit=-6, ages=0, previous=None, **options):
    """The old items have click rates from 5% to 15%. By default, the model expects little of the new ones."""
    keys = np.arange(1, OLD_COUNT + new_count + 1, dtype=np.uint64)
    clicks = np.append(np.linspace(250, 750, OLD_COUNT, dtype=int), np.zeros(new_count, int))
    facts = make_count_facts([5000] * OLD_COUNT + [new_exposures] * new_count, clicks, clicks // 2)
    vectors = np.zeros((len(keys), ITEM_FACTORS.start), np.float32)
    vectors[OLD_COUNT:, CONTENT_LOGIT] = new_logit
    published = np.full(len(keys), START_TIME)
    published[OLD_COUNT:] -= ages
    model, is_eligible = ModelArtifact(vectors[0], DEFAULT_POSITION_CURVE), np.ones(len(keys), bool)
    counters, ranking_options = build_counters(facts, keys), RankingOptions(**options)
    return FeedRanker(
        keys, counters, vectors, is_eligible, model, ranking_options, published, previous=previous
    )


def sample_lists(ranker, count):
    rng = np.random.default_rng(0)
    return np.array([ranker.select_top(10, None, rng).order for _ in range(count)])


@pytest.mark.parametrize("shortlist", [20, 2000])
def test_new_item_with_poor_prior_is_shown_only_with_exploration(shortlist):
    ranker = build_feed(1, shortlist=shortlist)
    assert 30 < np.count_nonzero(sample_lists(ranker, 200) == OLD_COUNT) < 80
    assert OLD_COUNT not in ranker.select_top(10, None, None).order


def test_lift_is_explained_as_exploration():
    ranker, rng = build_feed(1), np.random.default_rng(0)
    while OLD_COUNT not in (result := ranker.select_top(10, None, rng)).order:
        pass
    explanations = ranker.explain_scores(result.order, None, result.scores)
    assert explanations[result.order.tolist().index(OLD_COUNT)]["exploration"] > 5


@pytest.mark.parametrize(
    "arguments",
    [{"new_exposures": trials.TRIAL_EXPOSURES}, {"ages": trials.MAX_TRIAL_AGE_SECONDS}, {"trial_share": 0}],
)
def test_item_that_is_not_due_gets_no_trial(arguments):
    assert OLD_COUNT not in sample_lists(build_feed(1, **arguments), 100)


def test_trial_without_reported_exposures_ends_and_stays_ended_after_rebuild(monkeypatch):
    monkeypatch.setattr(trials, "MAX_LIFTS", 10)
    monkeypatch.setattr(trials, "MAX_CONCURRENT_TRIALS", 2)
    ranker = build_feed(5)
    lists = sample_lists(ranker, 400)
    assert all(0 < count <= 10 for count in np.bincount(lists.ravel(), minlength=OLD_COUNT + 5)[OLD_COUNT:])
    assert sample_lists(build_feed(5, previous=ranker), 50).max() < OLD_COUNT


@pytest.mark.parametrize("new_count", [800, 5000])
@pytest.mark.parametrize("new_logit", [-6, 0])
def test_thousands_of_new_items_take_a_bounded_share_of_positions(new_count, new_logit):
    lists = sample_lists(build_feed(new_count, new_logit=new_logit), 300)
    assert 0.015 < np.mean(lists >= OLD_COUNT) < 0.06


def test_fresh_item_does_not_wait_behind_a_backlog():
    ranker = build_feed(3000, ages=np.where(np.arange(3000) == 1234, 0, 86_400))
    assert np.count_nonzero(sample_lists(ranker, 200) == OLD_COUNT + 1234) > 5


def test_lifted_item_is_listed_as_often_as_its_propensity_says():
    ranker, rng = build_feed(1, trial_share=0.1), np.random.default_rng(0)
    results = [ranker.select_top(3, None, rng) for _ in range(500)]
    weights = [
        1 / each.compute_propensities()[each.order == OLD_COUNT]
        for each in results
        if OLD_COUNT in each.order
    ]
    assert np.sum(weights) / len(results) == pytest.approx(3, rel=0.3)  # 1 for each position


@pytest.mark.parametrize("has_caps", [False, True])
def test_propensities_include_every_candidate_lift(monkeypatch, has_caps):
    """The values are nearly constant, so the order depends only on which of candidates 1 and 2 are lifted."""
    monkeypatch.setattr(thompson_sampling, "HEAD_SAMPLE_COUNT", 2000)
    monkeypatch.setattr(diversity, "PROPENSITY_SAMPLE_BUDGET", 6000)
    mean, stddev = np.array([[0, -5, -6], [0.01] * 3], np.float32)
    lifts = TrialLifts(np.array([1, 2]), np.array([0.3, 0.2]), np.array([6.0, 8.0]))
    sample = ThompsonSample(mean, stddev, np.array([0, 1, -6], np.float32), np.array([1, 0]), lifts)
    caps = DiversityCaps(np.array([[0, 1, 1]]), [1])
    propensities = caps.compute_propensities(sample) if has_caps else sample.compute_propensities()
    # With the cap, candidate 0 is second after one lift or both. Without it, both lifts leave it out.
    assert propensities == pytest.approx([0.3 * 0.8, 0.44 if has_caps else 0.38], abs=0.03)
