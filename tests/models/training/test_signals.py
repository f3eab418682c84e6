"""Training on feeds that report few satisfactions, or no exposures."""

import numpy as np
import pytest

from tests.support.synthetic_logs import build_ranker, compute_scores, make_clickbait_site, make_visit_facts
from unbait.models.training.pipeline import TrainingOptions, train_model
from unbait.scoring.facts import CLICK

CPU_OPTIONS = TrainingOptions("cpu")


def count_bait_in_top_half(satisfaction_count, seed):
    fields, item, user, clicked, satisfied = make_clickbait_site(seed)
    is_satisfied = np.zeros_like(satisfied)
    is_satisfied[
        np.random.default_rng(seed).choice(np.flatnonzero(satisfied), satisfaction_count, replace=False)
    ] = True
    facts = make_visit_facts(item, user, clicked, is_satisfied)
    ranker = build_ranker(facts, train_model(facts, fields, {}, CPU_OPTIONS, None).model, 204)
    return int((np.argsort(-compute_scores(ranker, range(200)))[:100] % 4 == 0).sum())


@pytest.mark.parametrize("satisfaction_count", [1, 30, 100, 300])
def test_rare_satisfactions_do_not_promote_clickbait(satisfaction_count):
    assert np.mean([count_bait_in_top_half(satisfaction_count, seed) for seed in range(2)]) < 5


@pytest.mark.parametrize("exposure_count", [2000, 30_000])
def test_feed_without_exposures_trains_beside_feed_with_exposures(exposure_count):
    """In the feed without exposures, each user clicks one category."""
    rng = np.random.default_rng(0)
    fields, *outcomes = make_clickbait_site(exposure_count=exposure_count)
    fields |= {key: {"category": f"c{key % 3}"} for key in range(301, 361)}
    item, user = rng.integers(301, 358, 20_000), rng.integers(1001, 1061, 20_000)
    clicks = make_visit_facts(item, user, rng.random(20_000) < np.where(item % 3 == user % 3, 0.4, 0.05))
    clicks = clicks[clicks["kind"] == CLICK]
    clicks["feed"] = 2
    outcome = train_model(
        np.concatenate([make_visit_facts(*outcomes), clicks]), fields, {}, CPU_OPTIONS, None
    )
    assert outcome.report["objective"] == "cross-entropy"

    ranker, users = build_ranker(clicks, outcome.model, 360), np.arange(1001, 1061, dtype=np.uint64)
    user_vectors = outcome.model.users.get_rows(users, np.zeros(2 * outcome.model.rank))
    top_categories = [
        (358 + np.argmax(compute_scores(ranker, [357, 358, 359], user_vector))) % 3
        for user_vector in user_vectors
    ]
    assert np.mean(top_categories == users % 3) > 0.9


def test_pull_that_no_word_explains_does_not_fill_the_top_of_a_clicks_only_feed():
    fields, item, user, *_ = make_clickbait_site()
    rng, keys = np.random.default_rng(0), np.arange(205)
    pull = np.where(keys % 2, 3 * rng.lognormal(0, 0.35, len(keys)), 1)
    clicked = rng.random(len(item)) < 0.04 * pull[item] * np.where(item % 4 > 1, 2, 1)
    facts = make_visit_facts(item, user, clicked)
    model = train_model(facts, fields, {}, TrainingOptions("cpu"), None).model
    top_keys = np.argsort(-compute_scores(build_ranker(facts, model, 200), np.arange(200)))[:20] + 1
    assert np.count_nonzero(top_keys % 2) <= 10
