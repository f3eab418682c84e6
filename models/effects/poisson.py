"""A Poisson regression of clicks on categorical factors, in which each item has a rate of its own.

    clicks ~ Poisson(expected · rate[item] · exp(Σ θ[level of each factor])),   rate ~ Gamma(a, a)

The rates are integrated out. With a = 0 only differences within an item inform θ, so the fit is not biased
when good items get the best positions. Each factor's θ has a Gaussian prior.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.sparse import csr_array

from unbait.scoring.arrays import Floats, Ints, Mask

MAX_CELLS = 100_000
"""Above this many combinations of an item and levels, a sample of whole items is used."""
MIN_SAMPLED_ITEMS = 50
MAX_NEWTON_STEPS, MAX_LOG_STEP = 30, 1.5
TOLERANCE = 0.5
"""The fit ends with the first step that gains less than this in log likelihood."""


class Factor(NamedTuple):
    """Each observation's level, and the prior covariance of θ by [level, level], which may be singular."""

    levels: Ints
    covariance: Floats
    mean: Floats | float = 0.0


class ClickObservations(NamedTuple):
    """Parallel arrays. `items` are small non-negative indexes."""

    items: Ints
    expected: Floats
    clicks: Floats


class PoissonFit(NamedTuple):
    """θ for each factor, and the log marginal likelihood up to a constant that depends only on the data."""

    log_factors: list[Floats]
    log_evidence: float


def fit_log_factors(
    observations: ClickObservations, factors: Sequence[Factor], item_shape: float, max_item_clicks: float
) -> PoissonFit:
    """Return the posterior mode of θ, with a = `item_shape`.

    No item weighs more than one with `max_item_clicks`, because items differ in ways that θ leaves out.
    """
    (items, expected, clicks), design = _aggregate_cells(observations, factors)
    covariance = block_diag(*(factor.covariance for factor in factors))
    item_clicks = np.bincount(items, clicks)
    item_weights = 1 / (1 + item_clicks / max_item_clicks)
    shapes, weighted_clicks = (item_shape + item_clicks) * item_weights, clicks * item_weights[items]
    item_starts, cells = items.searchsorted(np.arange(len(shapes) + 1)), np.arange(len(items))
    transposed, identity = design.T.tocsr(), np.eye(len(covariance))

    prior_mean = np.concatenate([np.broadcast_to(each.mean, len(each.covariance)) for each in factors])

    # θ = prior_mean + covariance @ dual, so that the covariance is never inverted.
    dual, log_evidence = np.zeros(len(covariance)), 0.0
    for _ in range(MAX_NEWTON_STEPS):
        deviation = covariance @ dual
        log_rates = design @ (prior_mean + deviation)
        means = expected * np.exp(log_rates)
        item_means = item_shape + np.bincount(items, means) + 1e-30
        shares = means / item_means[items]
        fitted = shares * shapes[items]
        item_shares = (csr_array((shares, cells, item_starts), (len(shapes), len(cells))) @ design).toarray()
        hessian = (transposed @ (design * fitted[:, None]).tocsr()).toarray()
        hessian -= (item_shares.T * shapes) @ item_shares
        gradient, system = transposed @ (weighted_clicks - fitted) - dual, identity + hessian @ covariance
        step = np.linalg.solve(system, gradient)
        gain = float(gradient @ covariance @ step) / 2
        log_posterior = weighted_clicks @ log_rates - shapes @ np.log(item_means) - dual @ deviation / 2
        log_evidence = float(log_posterior + gain - np.linalg.slogdet(system).logabsdet / 2)
        changes: Floats = design @ (covariance @ step)
        dual += step / max(1, float(np.abs(changes).max(initial=0)) / MAX_LOG_STEP)
        if gain < TOLERANCE:
            break
    boundaries = np.cumsum([len(factor.covariance) for factor in factors])
    return PoissonFit(np.split(prior_mean + covariance @ dual, boundaries[:-1]), log_evidence)


def sample_items(items: Ints, max_count: int) -> Mask:
    """Return which of `items` to keep, so that about `max_count` entries remain. An item is kept whole."""
    is_present = np.bincount(items) > 0
    stride = max(min(len(items) // max_count + 1, int(is_present.sum()) // MIN_SAMPLED_ITEMS), 1)
    is_kept: Mask = is_present.cumsum() % stride == 0
    return is_kept[items]


def _aggregate_cells(
    observations: ClickObservations, factors: Sequence[Factor]
) -> tuple[ClickObservations, csr_array]:
    """Sum by item and levels, in item order. Also return the one-hot levels by [cell, level]."""
    sizes = [len(factor.covariance) for factor in factors]
    shape = (int(observations.items.max(initial=0)) + 1, *sizes)
    keys = np.ravel_multi_index((observations.items, *(factor.levels for factor in factors)), shape)
    cells, cell_index = np.unique(keys, return_inverse=True)
    items, *levels = np.unravel_index(cells, shape)
    is_kept = sample_items(items, MAX_CELLS)
    expected, clicks = (np.bincount(cell_index, values)[is_kept] for values in observations[1:])
    columns = (np.column_stack(levels)[is_kept] + np.cumsum([0, *sizes[:-1]])).ravel()
    row_starts = np.arange(0, len(columns) + 1, len(factors))
    design = csr_array((np.ones(len(columns)), columns, row_starts), (len(expected), sum(sizes)))
    return ClickObservations(np.unique(items[is_kept], return_inverse=True)[1], expected, clicks), design
