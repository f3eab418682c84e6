"""The popularity prior: how often an item was shown, as evidence of its quality.

Editors, or an earlier recommender, may know more about an item than its fields and its counts show, and then
show good items more. So an item's prior logit gains β times its log popularity, less what its fields predict
of that. β is fitted on the validation outcomes, and is 0 unless it is significantly positive. A ranking that
uses only these same counts and fields adds no information, and so gives a β of 0 and no feedback loop.
"""

from copy import copy

import numpy as np
import torch
from torch import Tensor

from unbait.models.data.dataset import InteractionDataset, TrainingExamples
from unbait.models.network.branch import LogitBranch
from unbait.models.network.cr import CounterfactualNetwork
from unbait.models.network.effects import MainEffects
from unbait.models.network.layers import Evidence
from unbait.models.network.sparse import to_numpy, to_tensor
from unbait.scoring.arrays import Floats

RECENT_SHARE = 0.3
"""Popularity is measured on this newest share of the outcomes."""
MIN_Z = 3.0
DRIFT_SHARE = 0.1
"""The variance of an item's change from training to validation, as a share of its residual variance."""


def fit_popularity_weights(
    network: CounterfactualNetwork, dataset: InteractionDataset, split: int, validation: TrainingExamples
) -> tuple[float, float]:
    """Return β for Y_ui and for satisfaction. `network` was last fitted to the outcomes before `split`.

    Without satisfaction data both are 0, because popularity may then be due to clickbait.
    """
    if network.is_pairwise or network.satisfaction_branch not in network.active_branches:
        return 0.0, 0.0
    network.set_examples(validation)
    popularity = to_tensor(_compute_log_popularity(dataset, split), network.device)
    branches = network.item_branch, network.satisfaction_branch
    estimates, z = np.array([_regress_errors(network, branch, popularity) for branch in branches]).T
    if z.sum() < MIN_Z * len(z) ** 0.5:
        return 0.0, 0.0
    click_weight, satisfaction_weight = (estimates * (1 - 1 / np.maximum(z, 1) ** 2)).tolist()
    return click_weight, satisfaction_weight


def compute_popularity_prior(
    network: CounterfactualNetwork, dataset: InteractionDataset, weights: tuple[float, float]
) -> Floats:
    """Return what `weights` add to the prior logits, by [item, Y_ui or satisfaction]."""
    prior = np.zeros((len(dataset.item_keys), 2), np.float32)
    if any(weights):
        popularity = to_tensor(_compute_log_popularity(dataset, len(dataset.outcomes)), network.device)
        for index, branch in enumerate((network.item_branch, network.satisfaction_branch)):
            unexplained = popularity - _fit_values(branch.effects, popularity).prediction
            prior[:, index] = weights[index] * to_numpy(unexplained)
    return prior


def _compute_log_popularity(dataset: InteractionDataset, end: int) -> Floats:
    """Return the log of each item's recent exposures before the outcome `end`, over an equal share of them.

    The share is for the time since the item's first outcome, so a new item has a value near 0.
    """
    start, item_count = int(end * (1 - RECENT_SHARE)), len(dataset.item_keys)
    exposures = np.bincount(
        dataset.item_index[start:end], dataset.outcomes["exposures"][start:end], item_count
    )
    first_rows = np.full(item_count, end)
    np.minimum.at(first_rows, dataset.item_index[:end], np.arange(end))
    durations = end - np.maximum(first_rows, start)
    # The typical item is the unit, since a few items may have most of the exposures.
    typical_count = np.expm1(np.average(np.log1p(exposures), weights=durations))
    popularity: Floats = np.log1p(exposures) - np.log1p(typical_count * durations / (end - start))
    return popularity


def _fit_values(effects: MainEffects, values: Tensor) -> MainEffects:
    """Return a copy of `effects` that is fitted to `values`, with the same prior and precision by item."""
    assert effects.evidence
    fitted, precision, zeros = copy(effects), effects.evidence.hessian, torch.zeros_like(values)
    fitted.resume(
        torch.zeros_like(effects.weights), Evidence(precision, precision * values), fix_weights=False
    )
    for _ in range(2):
        fitted.take_newton_step(fitted.value, zeros, zeros, step_size=1)
    return fitted


def _regress_errors(
    network: CounterfactualNetwork, branch: LogitBranch, popularity: Tensor
) -> tuple[float, float]:
    """Return β and its z: the slope of the items' validation errors on the popularity that the fit misses."""
    effects = branch.effects
    assert effects.evidence
    gradient, hessian = map(branch.items.segment_sum, network.compute_derivatives(branch))
    variance = 1 / (effects.evidence.hessian + 1 / effects.residual_variance)
    shrinkage = (effects.evidence.hessian > 0) / (
        1 + hessian * (variance + DRIFT_SHARE * effects.residual_variance)
    )
    weights = hessian * shrinkage
    missed = popularity - _fit_values(effects, popularity).value
    missed -= weights @ missed / (weights.sum() + 1e-9)
    information = float(weights @ missed.square()) + 1e-9
    slope = -float((gradient * shrinkage) @ missed) / information
    return slope, slope * information**0.5
