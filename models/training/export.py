"""Extracts the numpy arrays that serving reads from a trained network."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from unbait.models.network.cr import CounterfactualNetwork, FeatureMatrices
from unbait.models.network.effects import MainEffects
from unbait.models.network.sparse import to_numpy
from unbait.scoring.arrays import Floats
from unbait.scoring.model import (
    AUDIENCE_CLICK_BIAS,
    AUDIENCE_SATISFACTION_BIAS,
    CLICK_RESIDUAL,
    CONTENT_LOGIT,
    GATE_LOGIT,
    HEADLINE_LOGIT,
    ITEM_FACTORS,
    SATISFACTION_LOGIT,
    SATISFACTION_RESIDUAL,
    TRAINING_EXPOSURES,
)
from unbait.scoring.ranking.score import apply_gate

MIN_RESIDUAL_VARIANCE = 0.02
"""Lets the counters correct the model, however well the fields predict."""


class ItemTotals(NamedTuple):
    """Sums over each item's examples. Those of consecutive trainings add up."""

    exposures: Floats
    base_clicks: Floats
    """The clicks that the offsets alone predict."""
    average_clicks: Floats
    """The clicks predicted for the average user."""
    audience_clicks: Floats
    """The clicks predicted for the mean of the users who saw the item."""
    settled: Floats
    audience_satisfaction: Floats
    """What the users who clicked add to the satisfaction logit, weighted by `settled`."""
    satisfied: Floats
    actual_weight: Floats
    """This and the next are exposures times the fields of `OutcomeWeights`."""
    counted_weight: Floats


def sum_predictions(network: CounterfactualNetwork) -> list[Floats]:
    """Return the fields of `ItemTotals` up to `audience_satisfaction`, for the examples of `network`."""
    item, satisfaction = network.item_branch, network.satisfaction_branch
    average_logits = item.items.gather(
        apply_gate(item.effects.value, network.exposure_branch.effects.prediction)
    )
    # The mean user bias is part of the intercept, and says nothing about an audience.
    click_bias = item.users.gather(network.user_click_bias.value)
    average_logits += _compute_mean(click_bias, network.exposures)
    # The users' logits are averaged, not their rates: varied tastes alone must not count as a bias.
    deviations = network.exposures * (click_bias + network.compute_click_logits() - average_logits)
    exposures = item.items.segment_sum(network.exposures)
    audience_logits = average_logits + item.items.gather(
        item.items.segment_sum(deviations) / (exposures + 1e-9)
    )
    clicks = (
        network.exposures * (network.offset + logits).sigmoid()
        for logits in (0, average_logits, audience_logits)
    )
    bias = satisfaction.users.gather(network.user_satisfaction_bias.value)
    bias += satisfaction.personal_logits - _compute_mean(bias, network.settled)
    sums = [
        exposures,
        *map(item.items.segment_sum, clicks),
        *map(satisfaction.items.segment_sum, (network.settled, network.settled * bias)),
    ]
    return list(map(to_numpy, sums))


def extract_item_weights(
    network: CounterfactualNetwork, features: FeatureMatrices, totals: ItemTotals, prior_shifts: Floats
) -> tuple[Floats, Floats]:
    """Return the feature weights by [feature, column] and the residuals by [item, column].

    An item's vector (scoring/model.py) is its features times the weights, plus its residual. `prior_shifts`
    are added to the prior logits, by [item, Y_ui or satisfaction].
    """
    item_count, feature_count = features.items.matrix.shape
    stacked = np.zeros((feature_count + item_count, ITEM_FACTORS.start + 3 * network.rank), np.float32)
    weights, residuals = stacked[:feature_count], stacked[feature_count:]
    item, gate, satisfaction = network.item_branch, network.exposure_branch, network.satisfaction_branch
    is_gate_column = features.is_exposure_column | features.is_constant_column

    weights[:, HEADLINE_LOGIT] = to_numpy(item.effects.weights) * features.is_exposure_column
    weights[:, CONTENT_LOGIT] = to_numpy(item.effects.weights) * ~features.is_exposure_column
    weights[is_gate_column, GATE_LOGIT] = to_numpy(gate.effects.weights)
    weights[:, SATISFACTION_LOGIT] = to_numpy(satisfaction.effects.weights)
    for term, branch in enumerate((item, gate, satisfaction)):
        if branch in network.active_branches and network.has_factors:
            rows = np.flatnonzero(is_gate_column) if branch is gate else slice(None)
            start = ITEM_FACTORS.start + term * network.rank
            stacked[rows, start : start + network.rank] = to_numpy(branch.item_factors.weights)

    residuals[:, [CONTENT_LOGIT, SATISFACTION_LOGIT]] = prior_shifts
    click_residual = apply_gate(
        _shift_residuals(item.effects, prior_shifts[:, 0]), to_numpy(gate.effects.prediction)
    )
    residuals[:, CLICK_RESIDUAL] = click_residual * _compute_log_rate_derivative(network, totals)
    residuals[:, SATISFACTION_RESIDUAL] = _shift_residuals(satisfaction.effects, prior_shifts[:, 1])
    residuals[:, AUDIENCE_SATISFACTION_BIAS] = totals.audience_satisfaction / (totals.settled + 1e-3)
    # The counters know neither an item's layouts and repeats, nor the preferences of the users who saw it.
    residuals[:, AUDIENCE_CLICK_BIAS] = np.log((totals.actual_weight + 1e-9) / (totals.counted_weight + 1e-9))
    if not network.is_pairwise:
        residuals[:, AUDIENCE_CLICK_BIAS] += np.log(
            (totals.audience_clicks + 1e-3) / (totals.average_clicks + 1e-3)
        )
        residuals[:, TRAINING_EXPOSURES] = totals.exposures
    return weights, residuals


def extract_user_weights(
    network: CounterfactualNetwork, features: FeatureMatrices, personalization: float
) -> tuple[Floats, Floats]:
    """Return the profile weights by [feature, factor] and the user vectors, both times `personalization`."""
    factors = network.user_factors
    weights = np.zeros((len(features.is_profile_column), network.rank), np.float32)
    weights[features.is_profile_column] = to_numpy(factors.weights[: -network.user_count]) * personalization
    vectors = np.hstack([to_numpy(factors.value) * personalization, features.users.matrix @ weights])
    return weights, vectors.astype(np.float32)


def estimate_residual_variances(network: CounterfactualNetwork, totals: ItemTotals) -> tuple[float, float]:
    """Return the variance of an item's log click rate, and of its satisfaction logit, given its fields."""
    item, satisfaction = network.item_branch.effects, network.satisfaction_branch.effects
    mean_gate = float(network.exposure_branch.effects.prediction.sigmoid().mean())
    scale = mean_gate * _compute_log_rate_derivative(network, totals)
    return (
        MIN_RESIDUAL_VARIANCE + (float(item.residual_variance) + item.prediction_error) * scale**2,
        MIN_RESIDUAL_VARIANCE + float(satisfaction.residual_variance) + satisfaction.prediction_error,
    )


def _compute_log_rate_derivative(network: CounterfactualNetwork, totals: ItemTotals) -> float:
    """Return d log(p) / d logit(p) = 1 − p, at the mean click rate p."""
    return 1.0 if network.is_pairwise else 1 - float(totals.base_clicks.sum() / totals.exposures.sum())


def _shift_residuals(effects: MainEffects, prior_shifts: Floats) -> Floats:
    """Return the residuals around a shifted prior. The more data an item has, the less its sum moves."""
    if effects.evidence is None:
        return to_numpy(effects.residual)
    odds = to_numpy(effects.evidence.hessian * effects.residual_variance)
    residuals: Floats = to_numpy(effects.residual) - prior_shifts * odds / (1 + odds)
    return residuals


def _compute_mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / (weights.sum() + 1e-9)
