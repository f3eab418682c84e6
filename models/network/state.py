"""Saves a trained network as numpy arrays, and resumes it on other examples, items and users.

The examples that it was fitted to are replaced by each row's `Evidence`, so they need not be read again.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from unbait.scoring.arrays import Floats, Mask

from .cr import CounterfactualNetwork, FeatureMatrices
from .effects import MainEffects
from .layers import Evidence, GaussianPriorLayer
from .sparse import to_numpy, to_tensor


@dataclass(frozen=True)
class NetworkState:
    """All of a network that describes no single user."""

    alpha: float | None
    feature_weights: Floats
    """By [feature, branch, column]: the main effect's weight, the factors' weights, and their prior means."""
    item_evidence: Floats
    """By [item, branch, field of `Evidence`, column]: for the main effect, and then for each factor."""
    user_weights: list[Floats]
    """The profile weights of the click bias, the satisfaction bias and the factors."""
    group_variances: list[Floats]
    """By layer, in the order of `_list_layers`."""
    residual_variances: list[float]
    prediction_errors: list[float]
    has_factors: bool
    has_satisfaction: bool


class UserEvidence(NamedTuple):
    """What the examples say about each user."""

    biases: Floats
    """By [user, click or satisfaction, field of `Evidence`]."""
    hessian: Floats
    """Of the factors, by [user, factor, factor]."""
    target: Floats


def extract_state(network: CounterfactualNetwork, features: FeatureMatrices) -> NetworkState:
    """Return the state of `network`, which was fitted with `features`."""
    feature_count, rank = features.items.matrix.shape[1], network.rank
    weights = np.zeros((feature_count, 3, 1 + 2 * rank), np.float32)
    evidence = np.zeros((network.item_count, 3, 2, 1 + rank), np.float32)
    for index, (branch, columns) in enumerate(zip(network.branches, _list_columns(features), strict=True)):
        effects, factors = branch.effects, branch.item_factors
        parts = effects.weights[:, None], factors.weights, factors.compute_prior_mean()
        weights[columns, index] = to_numpy(torch.hstack([part[: len(effects.weights)] for part in parts]))
        if effects.evidence is not None:
            evidence[:, index, :, 0] = to_numpy(torch.stack(effects.evidence, dim=1))
        if factors.evidence is not None:
            evidence[:, index, :, 1:] = to_numpy(torch.stack(factors.evidence, dim=1))
    main_effects = _list_main_effects(network)
    profile_weights = network.user_factors.weights[: -network.user_count]
    return NetworkState(
        alpha=network.alpha,
        feature_weights=weights,
        item_evidence=evidence,
        user_weights=[*(to_numpy(bias.weights) for bias in network.user_biases), to_numpy(profile_weights)],
        group_variances=[to_numpy(layer.group_variance) for layer in _list_layers(network)],
        residual_variances=[float(layer.residual_variance) for layer in main_effects],
        prediction_errors=[layer.prediction_error for layer in main_effects],
        has_factors=network.has_factors,
        has_satisfaction=network.satisfaction_branch in network.active_branches,
    )


def extract_user_evidence(network: CounterfactualNetwork) -> UserEvidence:
    """Return the evidence of the last epoch of `network`."""
    user_count, rank = network.user_count, network.rank
    biases = np.zeros((user_count, 2, 2), np.float32)
    for index, bias in enumerate(network.user_biases):
        if bias.evidence is not None:
            biases[:, index] = to_numpy(torch.stack(bias.evidence, dim=1))
    factors = network.user_factors.evidence or Evidence(
        torch.zeros(user_count, rank, rank), torch.zeros(user_count, rank)
    )
    return UserEvidence(biases, to_numpy(factors.hessian), to_numpy(factors.target))


def resume_network(
    features: FeatureMatrices, state: NetworkState, users: UserEvidence, device: torch.device, seed: int
) -> CounterfactualNetwork:
    """Return a network that continues from `state` and `users`, whose rows must be those of `features`.

    Its prior variances and its users' profile weights are fixed: the new examples may be too few for them.
    """
    rank = users.target.shape[1]
    components = np.zeros((len(state.feature_weights), rank), np.float32)
    network = CounterfactualNetwork(features, state.alpha, rank, device, seed, components)
    network.has_factors |= state.has_factors
    network.has_past_satisfaction = state.has_satisfaction
    for layer, variances in zip(_list_layers(network), state.group_variances, strict=True):
        layer.group_variance = to_tensor(variances, device)
    for effects, variance, error in zip(
        _list_main_effects(network), state.residual_variances, state.prediction_errors, strict=True
    ):
        effects.residual_variance, effects.prediction_error = torch.tensor(variance, device=device), error

    evidence = to_tensor(state.item_evidence, device)
    for index, (branch, columns) in enumerate(zip(network.branches, _list_columns(features), strict=True)):
        weights = to_tensor(state.feature_weights[columns, index], device)
        hessian, target = evidence[:, index].unbind(dim=1)
        branch.effects.resume(weights[:, 0], Evidence(hessian[:, 0], target[:, 0]), fix_weights=False)
        factor_weights, prior_mean = weights[:, 1:].chunk(2, dim=1)
        branch.item_factors.resume(factor_weights, prior_mean, Evidence(hessian[:, 1:], target[:, 1:]))

    *bias_weights, profile_weights = (to_tensor(weights, device) for weights in state.user_weights)
    for index, bias in enumerate(network.user_biases):
        past = Evidence(*to_tensor(users.biases[:, index], device).unbind(dim=1))
        bias.resume(bias_weights[index], past, fix_weights=True)
    past = Evidence(to_tensor(users.hessian, device), to_tensor(users.target, device))
    network.user_factors.resume(profile_weights, past)
    return network


def _list_columns(features: FeatureMatrices) -> list[Mask]:
    """Return which item features each branch uses."""
    all_columns = np.ones(len(features.is_exposure_column), bool)
    return [all_columns, features.is_exposure_column | features.is_constant_column, all_columns]


def _list_main_effects(network: CounterfactualNetwork) -> list[MainEffects]:
    return [*(branch.effects for branch in network.branches), *network.user_biases]


def _list_layers(network: CounterfactualNetwork) -> list[GaussianPriorLayer]:
    item_factors = (branch.item_factors for branch in network.branches)
    return [*_list_main_effects(network), *item_factors, network.user_factors]
