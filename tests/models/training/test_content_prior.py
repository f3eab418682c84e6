import math
from functools import cache

import numpy as np
import pytest

from tests.support.synthetic_logs import build_ranker, compute_scores, make_count_facts
from unbait.models.training.pipeline import TrainingOptions, train_model
from unbait.scoring.ranking.ranker import SCORE_FACTORS

SHOWN_ITEM_COUNT = 400
COLD_START_ROWS = np.arange(SHOWN_ITEM_COUNT, SHOWN_ITEM_COUNT + 4)
"""A catchy and a plain title on a listicle, then the same on a report."""


@cache
def train_site(association, seed=0, satisfied=False):
    """Clicks depend only on the title. `association` is P(catchy | listicle) and P(plain | report)."""
    rng = np.random.default_rng(seed)
    listicle = np.append(rng.random(SHOWN_ITEM_COUNT) < 0.5, [True, True, False, False])
    catchy = np.append(
        listicle[:SHOWN_ITEM_COUNT] == (rng.random(SHOWN_ITEM_COUNT) < association),
        [True, False, True, False],
    )
    fields = {
        row + 1: {
            "title": "you won't believe this" if catchy[row] else "a report on the matter",
            "form": "listicle" if listicle[row] else "report",
            "body": " ".join(f"w{word}" for word in rng.integers(2_000, size=30 * (row < SHOWN_ITEM_COUNT))),
        }
        for row in range(SHOWN_ITEM_COUNT + 4)
    }
    clicks = rng.binomial(1_000, np.where(catchy[:SHOWN_ITEM_COUNT], 0.09, 0.03))
    facts = make_count_facts(np.full(SHOWN_ITEM_COUNT, 1_000), clicks, clicks // 2 if satisfied else None)
    model = train_model(facts, fields, {}, TrainingOptions("cpu"), None).model
    return model, build_ranker(facts, model, SHOWN_ITEM_COUNT + 4), catchy[:SHOWN_ITEM_COUNT]


@pytest.fixture(scope="module")
def associated_site():
    return train_site(0.75)


def test_content_that_predicts_catchy_headlines_is_penalized(associated_site):
    catchy_listicle, plain_listicle, catchy_report, plain_report = compute_scores(
        associated_site[1], COLD_START_ROWS
    )
    assert plain_report > 1.5 * plain_listicle and catchy_report > 1.5 * catchy_listicle
    assert plain_report > 1.2 * catchy_listicle


@pytest.mark.parametrize("association", [0.5, 0.65, 0.75, 0.9, 1])
def test_pull_has_no_effect_on_mean_score(association):
    model, ranker, catchy = train_site(association)
    log_scores = np.log(compute_scores(ranker, range(SHOWN_ITEM_COUNT)))
    assert log_scores[catchy].mean() - log_scores[~catchy].mean() == pytest.approx(0, abs=0.1 * math.log(3))
    assert model.kept_pull <= 0.5


@pytest.mark.parametrize("seed", range(3))
def test_content_that_could_memorize_headlines_keeps_no_pull(seed):
    model, ranker, _ = train_site(0.5, seed)
    assert model.kept_pull == 0
    assert compute_scores(ranker, COLD_START_ROWS) == pytest.approx(
        compute_scores(ranker, COLD_START_ROWS).mean(), rel=0.1
    )


def test_explanation_separates_content_prior_from_headline_pull(associated_site):
    model, ranker, _ = associated_site
    values = compute_scores(ranker, COLD_START_ROWS)
    catchy_listicle, plain_listicle, catchy_report, _ = explanations = ranker.explain_scores(
        COLD_START_ROWS, None, values
    )
    assert [math.prod(each[factor] for factor in SCORE_FACTORS) for each in explanations] == pytest.approx(
        values, rel=1e-4
    )
    assert catchy_listicle["usual_headline"] == pytest.approx(plain_listicle["usual_headline"], rel=0.01)
    assert catchy_listicle["usual_headline"] < 0.8 and catchy_report["usual_headline"] > 1.25
    assert catchy_listicle["content"] == pytest.approx(catchy_report["content"], rel=0.1)
    assert catchy_listicle["headline_pull"] == pytest.approx(catchy_report["headline_pull"], rel=0.02)
    kept_factor = catchy_listicle["headline"] / plain_listicle["headline"]
    assert kept_factor == pytest.approx(3**model.kept_pull, rel=0.1)
    assert catchy_listicle["satisfaction"] == 1


def test_content_prior_is_absent_with_satisfaction():
    model, ranker, _ = train_site(0.75, satisfied=True)
    _, plain_listicle, _, plain_report = compute_scores(ranker, COLD_START_ROWS)
    assert model.kept_pull == 0 and plain_listicle == pytest.approx(plain_report, rel=0.1)


def test_content_prior_is_absent_with_two_items():
    fields = {1: {"title": "you won't believe this", "form": "a"}, 2: {"title": "a report", "form": "b"}}
    outcome = train_model(
        make_count_facts([1_000, 1_000], [150, 50]), fields, {}, TrainingOptions("cpu"), None
    )
    assert outcome.model.kept_pull == 0
