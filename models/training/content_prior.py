"""The content prior: without satisfaction data, content is scored by the headlines that it usually has.

Clickbait is a high-pull headline on poor content, so headline effects are labels for the content. Content
that predicts a high pull is penalized, and content that predicts a low one gains. An item with a high pull
would then be penalized twice, so the score keeps a matching share of its pull. Over all items pull still has
no effect, and if content does not predict the headline the correction is 0.
"""

from typing import NamedTuple

import numpy as np
import torch

from unbait.models.network.effects import MainEffects
from unbait.models.network.layers import DesignMatrix
from unbait.models.network.sparse import to_numpy, to_tensor
from unbait.scoring.arrays import Floats, Mask

MAX_CORRECTION_WEIGHT = 3.0
"""An item loses up to this many times the headline logit that its content predicts."""
MAX_KEPT_PULL = 0.5
MIN_ITEMS = 20
FOLD_COUNT, WARM_UP_STEPS = 8, 4
NOISELESS_HESSIAN = 1e4
"""The Hessian for an observation without noise."""


class ContentPriorCorrection(NamedTuple):
    """What each feature (`weights`) and each item (`residuals`) adds to Y_ui."""

    weights: Floats
    residuals: Floats
    kept_pull: float


def fit_content_prior(
    items: DesignMatrix, is_content_column: Mask, headline_logits: Floats, device: torch.device, seed: int
) -> ContentPriorCorrection:
    """Regress the items' `headline_logits` on their content features.

    The predictions are cross-fitted, so a trained item is treated as a new one will be.
    """
    pull = (headline_logits - headline_logits.mean()) / (headline_logits.std() + 1e-6)
    layer = MainEffects(
        items.select_columns(is_content_column), 1, device, torch.Generator().manual_seed(seed)
    )
    target, fold = to_tensor(pull, device), np.random.default_rng(seed).permutation(len(pull)) % FOLD_COUNT
    fold_weights, predicted = np.zeros((FOLD_COUNT, len(is_content_column)), np.float32), np.zeros_like(pull)
    for held_out_fold in np.arange(WARM_UP_STEPS + FOLD_COUNT) % FOLD_COUNT:
        is_held_out = fold == held_out_fold
        hessian = to_tensor(NOISELESS_HESSIAN * ~is_held_out, device)
        layer.take_newton_step(target, torch.zeros_like(target), hessian, step_size=1)
        fold_weights[held_out_fold, is_content_column] = to_numpy(layer.weights)
        predicted[is_held_out] = to_numpy(layer.prediction)[is_held_out]

    products = predicted * pull
    r_squared, weight = float(products.mean()), 0.0
    if r_squared > 0 and len(pull) >= MIN_ITEMS:
        # Shrinks to 0 where `r_squared` is within three standard errors of 0.
        shrinkage = max(1 - 9 * float(products.var()) / len(pull) / r_squared**2, 0)
        weight = min(MAX_CORRECTION_WEIGHT * shrinkage, MAX_KEPT_PULL / r_squared)
    scale, weights = -weight * headline_logits.std(), fold_weights.mean(axis=0)
    residuals = predicted - items.matrix @ weights
    return ContentPriorCorrection(scale * weights, scale * residuals, weight * max(r_squared, 0))
