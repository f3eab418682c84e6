from dataclasses import replace

import numpy as np
import pytest

from tests.support.synthetic_logs import (
    START_TIME,
    build_ranker,
    compute_scores,
    make_clickbait_site,
    make_count_facts,
    make_visit_facts,
)
from unbait.models.training import validation
from unbait.models.training.candidate import ModelCandidate
from unbait.models.training.context import TrainingContext, TrainingOptions
from unbait.models.training.pipeline import train_model
from unbait.models.training.validation import ModelValidator
from unbait.scoring.facts import CLICK
from unbait.scoring.model import AUDIENCE_CLICK_BIAS, AUDIENCE_SATISFACTION_BIAS
from unbait.scoring.outcomes import join_outcomes


def fit_model(facts, fields):
    context = TrainingContext(join_outcomes(facts), fields, {}, TrainingOptions("cpu"))
    examples, network = context.build_examples(slice(None)), context.create_network(alpha=0.7)
    network.set_examples(examples)
    network.fit(4)
    return context.dataset, examples, ModelCandidate(network).export_model(context).model


@pytest.mark.parametrize("reports_satisfaction", [True, False])
def test_loss_prefers_trained_model_to_one_with_permuted_items(reports_satisfaction):
    site = make_clickbait_site(item_count=60, exposure_count=8000)
    facts = make_visit_facts(site.item, site.user, site.clicked, site.satisfied & reports_satisfaction)
    dataset, examples, trained = fit_model(facts, site.fields)
    is_training = examples.item % 2 == 0  # The other items get no correction from their counts.
    validator = ModelValidator(
        dataset, examples.select_rows(is_training), examples.select_rows(~is_training), trained
    )
    permuted_values = np.random.default_rng(0).permutation(trained.items.values)
    permuted = replace(trained, items=replace(trained.items, values=permuted_values))
    losses = map(validator.compute_item_losses, (trained, permuted))
    assert validator.compare_losses(*losses).z > 2


def test_validation_score_equals_served_score():
    fields, item, _, clicked, satisfied = make_clickbait_site(item_count=60, exposure_count=12_000)
    facts = make_visit_facts(item, 0, clicked, satisfied)
    facts["time"] = START_TIME  # Validation applies no decay.
    dataset, examples, model = fit_model(facts, fields)
    model.items.values[:, [AUDIENCE_CLICK_BIAS, AUDIENCE_SATISFACTION_BIAS]] = 0  # As validation has here.
    ranker, rows = build_ranker(facts, model), examples.item
    scores = compute_scores(ranker, rows)
    penalties = [factors["sample_size"] for factors in ranker.explain_scores(rows, None, scores)]
    validated = np.exp(ModelValidator(dataset, examples, examples, model).compute_log_scores(model))
    assert validated == pytest.approx(scores / penalties, rel=0.02)


@pytest.mark.parametrize("reports_satisfaction", [True, False])
@pytest.mark.parametrize("day_count", [1, 10])
def test_sound_model_of_large_totals_is_promoted(day_count, reports_satisfaction):
    rng, keys, days = np.random.default_rng(0), np.arange(1, 101), []
    rate = 0.02 * np.where(keys % 2, 3, 1) * np.where(keys % 4 > 1, 2, 1) * rng.lognormal(0, 0.3, 100)
    for day in range(day_count):
        clicks = rng.binomial(10**6, rate)
        satisfied = rng.binomial(clicks, np.where(keys % 4 == 1, 0.05, 0.6)) if reports_satisfaction else None
        days.append(make_count_facts(np.full(100, 10**6), clicks, satisfied, START_TIME + day * 86_400))
    fields = make_clickbait_site(item_count=100).fields
    assert train_model(np.concatenate(days), fields, {}, TrainingOptions("cpu"), None).promoted


def test_sampling_validation_pairs_keeps_each_click_with_its_negative(monkeypatch):
    fields, *outcomes = make_clickbait_site(item_count=40, exposure_count=3000)
    facts = make_visit_facts(*outcomes)
    dataset, pairs, model = fit_model(facts[facts["kind"] == CLICK], fields)
    monkeypatch.setattr(validation, "MAX_VALIDATION_EXAMPLES", len(pairs))
    sampled = ModelValidator(dataset, pairs, pairs, model).examples
    assert len(sampled) < len(pairs)
    assert sampled.clicks[::2].all() and not sampled.clicks[1::2].any()
