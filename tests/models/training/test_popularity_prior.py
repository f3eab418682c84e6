import numpy as np
import pytest

from tests.support.synthetic_logs import build_ranker, compute_scores, make_visit_facts
from unbait.models.training.pipeline import TrainingOptions, train_model
from unbait.scoring.facts import SATISFACTION
from unbait.scoring.statistics.logistic import sigmoid

ITEM_COUNT, ROUND_COUNT, ROUND_SIZE = 3_000, 10, 4_000


def simulate_log(policy):
    """Return each item's quality, and anonymous facts. Items are shown in proportion to exp(`policy`)."""
    rng = np.random.default_rng(0)
    quality, parts = rng.normal(0, 0.5, ITEM_COUNT), []
    exposures, satisfactions = np.zeros((2, ITEM_COUNT))
    for _ in range(ROUND_COUNT):
        weights = np.exp(policy(quality, (satisfactions + 1) / (exposures + 7)))
        items = rng.choice(ITEM_COUNT, ROUND_SIZE, p=weights / weights.sum())
        is_clicked = rng.random(ROUND_SIZE) < sigmoid(quality[items] - 1)
        is_satisfied = is_clicked & (rng.random(ROUND_SIZE) < sigmoid(quality[items]))
        exposures += np.bincount(items, minlength=ITEM_COUNT)
        satisfactions += np.bincount(items, is_satisfied, ITEM_COUNT)
        parts.append((items + 1, is_clicked, is_satisfied))
    items, is_clicked, is_satisfied = map(np.concatenate, zip(*parts, strict=True))
    return quality, make_visit_facts(items, 0, is_clicked, is_satisfied)


def show_by_quality(quality, _):
    return 2 * quality


def show_by_observed_rate(_, rates):
    return 2 * np.log(rates)


def train_on(facts):
    return train_model(facts, {}, {}, TrainingOptions("cpu", rank=2), None)


def test_exposures_by_informed_editor_improve_ranking():
    quality, facts = simulate_log(show_by_quality)
    outcome = train_on(facts)
    with_model, counters_alone = (
        np.corrcoef(
            np.log(compute_scores(build_ranker(facts, model, ITEM_COUNT), range(ITEM_COUNT))), quality
        )[0, 1]
        for model in (outcome.model, None)
    )
    assert min(outcome.report["popularity_weights"]) > 0 and with_model > counters_alone + 0.1

    updated = train_model(
        facts, {}, {}, TrainingOptions("cpu", rank=2), outcome.model, warm_start=outcome.warm_start
    )
    assert updated.report["start"] == "warm"
    assert updated.model.items.values[:, :6] == pytest.approx(outcome.model.items.values[:, :6], abs=0.05)


def test_exposures_that_follow_counts_add_nothing():
    assert train_on(simulate_log(show_by_observed_rate)[1]).report["popularity_weights"] == [0, 0]


def test_popularity_is_ignored_without_satisfaction():
    _, facts = simulate_log(show_by_quality)
    assert train_on(facts[facts["kind"] != SATISFACTION]).report["popularity_weights"] == [0, 0]
