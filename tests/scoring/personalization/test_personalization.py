"""The factors that a history, a context and a related item give to one request."""

from dataclasses import replace
from typing import Any

import numpy as np
import pytest

from unbait.scoring.effects.feed_effects import FeedEffects
from unbait.scoring.effects.repeats import CLICKED_LEVEL, REPEAT_LEVEL_COUNT
from unbait.scoring.facts import CLICK, EXPOSURE, SATISFACTION
from unbait.scoring.personalization.personalization import ItemEstimates, personalize
from unbait.scoring.ranking.posterior import UNTRAINED_MODEL
from unbait.scoring.visit_model import EMBEDDING_SIZE, VisitModel, VisitWeights
from unbait.scoring.visits import MAX_HISTORY_RESPONSES, VISIT_FACT

ROWS = np.arange(400)
EMBEDDINGS = np.eye(4, EMBEDDING_SIZE, dtype=np.float32)[ROWS % 4]
"""Row r has the topic r modulo 4. Topic 0 is sports."""
SPORTS_ROWS = [0, 4, 8]
NOW = 1_000_000.0


def make_facts(kind, rows, time=NOW, position=1, amount=1):
    facts = np.zeros(len(rows), VISIT_FACT)
    facts["kind"], facts["item"], facts["time"] = kind, np.add(rows, 2), time
    facts["position"], facts["amount"] = position, amount
    return facts


def make_reads(rows, time=NOW):
    return np.concatenate([make_facts(EXPOSURE, rows, time), make_facts(CLICK, rows, time)])


def personalize_request(*parts, model=UNTRAINED_MODEL, click_rate=0.1, satisfaction_rate=None, **request):
    def estimate_items(rows):
        assert (rows >= 0).all()
        satisfaction_rates = satisfaction_rate and np.full(len(rows), satisfaction_rate)
        published = np.full(len(rows), NOW - 86_400)
        return ItemEstimates(EMBEDDINGS[rows], np.full(len(rows), click_rate), satisfaction_rates, published)

    history = np.concatenate([np.zeros(0, VISIT_FACT), *parts])
    arguments: dict[str, Any] = {
        "has_user_vector": False,
        "context_keys": np.zeros(0, np.uint64),
        "related_row": None,
    } | request
    rows = history["item"].astype(int) - 2
    return personalize(model, estimate_items, history=history, history_rows=rows, now=NOW, **arguments)


def compute_sports_lift(*parts, **arguments):
    """Return the log factor of an unseen sports item over that of an item of another topic."""
    rows = np.array([396, 399])
    sports, other = personalize_request(*parts, **arguments).compute_log_factors(rows, EMBEDDINGS[rows])
    return sports - other


def test_request_without_evidence_has_no_factors():
    assert personalize_request() is None
    unknown = {"context_keys": np.array([7], np.uint64), "related_row": -1}
    assert personalize_request(make_reads([-1]), **unknown) is None


def test_three_reads_lift_their_topic_with_or_without_exposures():
    assert compute_sports_lift(make_reads(SPORTS_ROWS)) > compute_sports_lift(make_reads([0])) > 0.3
    assert compute_sports_lift(make_facts(CLICK, SPORTS_ROWS)) > 1


def test_passed_over_items_lower_their_topic_by_position_weight():
    top, bottom = (compute_sports_lift(make_facts(EXPOSURE, SPORTS_ROWS, position=each)) for each in (1, 30))
    assert top < 2 * bottom < 0


def test_passing_over_an_old_item_counts_less():
    age_weights = np.zeros_like(FeedEffects().age_weights)
    age_weights[:2] = 0.1, 0.9
    ageing_model = replace(UNTRAINED_MODEL, feed_effects={0: FeedEffects(age_weights=age_weights)})
    history = make_facts(EXPOSURE, SPORTS_ROWS)
    assert compute_sports_lift(history) < 3 * compute_sports_lift(history, model=ageing_model) < 0


def test_expected_clicks_lift_less():
    history = make_reads(SPORTS_ROWS)
    assert compute_sports_lift(history, click_rate=0.8) < compute_sports_lift(history, click_rate=0.1) / 3


def test_unsatisfied_and_cancelled_clicks_lift_less():
    reads, likes = make_reads(SPORTS_ROWS), make_facts(SATISFACTION, SPORTS_ROWS)
    cancellations = make_facts(SATISFACTION, SPORTS_ROWS, amount=-1)
    unsatisfied, satisfied, cancelled = (
        compute_sports_lift(*parts, satisfaction_rate=0.5)
        for parts in ([reads], [reads, likes], [reads, likes, cancellations])
    )
    assert 0 < unsatisfied < 0.8 * satisfied
    assert cancelled == pytest.approx(unsatisfied)
    assert compute_sports_lift(cancellations, satisfaction_rate=0.5, has_user_vector=True) == 0


def test_newer_reads_outweigh_older_ones():
    assert compute_sports_lift(make_reads([3, 7, 11], NOW - 86_400), make_reads(SPORTS_ROWS)) > 0.2


def test_facts_that_trained_the_user_vector_count_by_their_own_weight():
    visits = VisitModel(VisitWeights(trained_fact_weight=0.25, known_user_gain=0.5))
    old, new = (replace(UNTRAINED_MODEL, visits=visits, trained_until=time) for time in (NOW - 1, NOW))
    history = make_reads(SPORTS_ROWS)
    anonymous = compute_sports_lift(history, model=new)
    assert compute_sports_lift(history, model=old, has_user_vector=True) == pytest.approx(anonymous / 2)
    assert compute_sports_lift(history, model=new, has_user_vector=True) == pytest.approx(anonymous / 8)


def test_exposures_older_than_a_full_response_history_are_not_passed_over():
    exposures, reads = make_facts(EXPOSURE, SPORTS_ROWS, NOW - 1), 1 + 4 * np.arange(MAX_HISTORY_RESPONSES)
    assert compute_sports_lift(exposures, make_reads(reads)) == 0
    assert compute_sports_lift(exposures, make_reads(reads[1:])) < 0


def test_related_item_outweighs_a_tenfold_difference_in_rate():
    assert compute_sports_lift(related_row=0) > np.log(10)


def test_only_a_click_can_raise_the_repeat_factor():
    model = replace(
        UNTRAINED_MODEL, feed_effects={0: FeedEffects(repeat_factors=np.full(REPEAT_LEVEL_COUNT, 2.0))}
    )
    history = np.concatenate([make_facts(EXPOSURE, [0]), make_reads([1])])
    log_factors = personalize_request(history, model=model).explain(ROWS, EMBEDDINGS)["repeats"]
    assert np.exp(log_factors[:2]) == pytest.approx([1, 2])


def test_explanation_splits_the_log_factors():
    repeat_factors = np.ones(REPEAT_LEVEL_COUNT)
    repeat_factors[2 * CLICKED_LEVEL] = 0.5
    model = replace(
        UNTRAINED_MODEL,
        feed_effects={0: FeedEffects(repeat_factors=repeat_factors)},
        visits=VisitModel(
            context_vectors={7: EMBEDDINGS[1] / 2, 8: EMBEDDINGS[1] / 4}, repeat_corrections=repeat_factors**2
        ),
    )
    context_keys = np.array([7, 8, 9], np.uint64)
    personalization = personalize_request(make_reads([8, 0]), model=model, context_keys=context_keys)
    parts = personalization.explain(ROWS, EMBEDDINGS)
    np.testing.assert_allclose(sum(parts.values()), personalization.compute_log_factors(ROWS, EMBEDDINGS))
    np.testing.assert_allclose(np.exp(parts["repeats"]), np.where(np.isin(ROWS, [0, 8]), 0.125, 1))
    np.testing.assert_allclose(parts["context"], 0.75 * (ROWS % 4 == 1))
    np.testing.assert_array_equal(parts["session"] > 0, ROWS % 4 == 0)
