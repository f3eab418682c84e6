"""Sums a visitor's history by item: the responses observed, and those that the score expected."""

from typing import NamedTuple

import numpy as np

from unbait.scoring.arrays import Floats, Ints, Records
from unbait.scoring.effects.age import compute_age_factors
from unbait.scoring.facts import CLICK, EXPOSURE
from unbait.scoring.model import ModelArtifact
from unbait.scoring.visit_model import Evidence
from unbait.scoring.visits import MAX_HISTORY_RESPONSES


class ItemEstimates(NamedTuple):
    """What the ranker knows of n items, for one user."""

    embeddings: Floats
    """By [item, dimension]."""
    click_rates: Floats
    """Expected clicks per examined exposure, with the item's own headline and without its age factor."""
    satisfaction_rates: Floats | None
    """Per click. None in a feed that reports no satisfaction."""
    published: Floats | None
    """Publication times, where 0 is unknown."""


def collect_evidence(
    model: ModelArtifact,
    history: Records,
    item_index: Ints,
    items: ItemEstimates,
    repeat_factors: Floats,
    has_user_vector: bool,
) -> Evidence:
    """`item_index` is each fact's index in `items` and in `repeat_factors`."""
    weights, item_count = model.visits.weights, len(repeat_factors)
    times, kinds = history["time"], history["kind"]
    is_exposure = kinds == EXPOSURE
    click_value = 1.0 if items.satisfaction_rates is None else weights.unsatisfied_value
    recency = weights.weigh_recency(times[-1] - times)
    values = np.where(kinds == CLICK, click_value, 1 - click_value) * history["amount"]
    responses = values * recency * ~is_exposure

    # The first exposure of an item is no repeat. The later ones get its current factor.
    exposure_counts = np.bincount(item_index, is_exposure, item_count)
    rates = items.click_rates * (repeat_factors + (1 - repeat_factors) / np.maximum(exposure_counts, 1))
    if items.satisfaction_rates is not None:
        rates *= weights.compute_response_values(items.satisfaction_rates)
    if len(times) - np.count_nonzero(is_exposure) >= MAX_HISTORY_RESPONSES:
        # The responses to older exposures were dropped from the history, so those would seem passed over.
        is_exposure &= times >= times[is_exposure.argmin()]
    click_rates = _weigh_exposures(model, history, item_index, items) * rates[item_index]
    expected = np.minimum(click_rates, 1) * recency * is_exposure

    observed_sums = np.maximum(np.bincount(item_index, responses, item_count), 0)
    expected_sums = np.bincount(item_index, expected, item_count)
    residuals = observed_sums - expected_sums
    if has_user_vector:
        trained = np.bincount(item_index, (responses - expected) * (times <= model.trained_until), item_count)
        # A cancellation without its satisfaction is no evidence.
        residuals -= (1 - weights.trained_fact_weight) * trained * (observed_sums + expected_sums > 0)
    return Evidence(items.embeddings, observed_sums, expected_sums, residuals)


def _weigh_exposures(
    model: ModelArtifact, history: Records, item_index: Ints, items: ItemEstimates
) -> Floats:
    """Return each fact's position weight times its item's age factor at that time."""
    effects = model.effects
    weights = effects.weigh_positions(history["position"], history["layout"])
    if items.published is None or not effects.has_ageing:
        return weights
    published = items.published[item_index]
    return weights * compute_age_factors(effects.age_weights, (history["time"] - published) * (published > 0))
