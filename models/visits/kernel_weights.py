"""Learns which fields a visitor's preferences follow, by the method of moments.

If preferences have the kernel K = Σ a_g K_g, with K_g the inner product of the features of group g, then two
residuals of one visitor have E[rⱼ rₖ] = μⱼ μₖ K(j, k). The weights a ≥ 0 are the regression of those products
on the K_g (Haseman-Elston regression). Features are centered on each visitor's own exposures.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy.optimize import nnls
from scipy.sparse import csr_array, eye_array

from unbait.models.features.vectorizer import FeatureGroup
from unbait.scoring.arrays import Floats, Ints

from .responses import ResidualMatrices

PRIOR_WEIGHTS = {
    "values": 1.0,
    "words": 0.5,
    "embedding": 1.0,
    "meaning": 1.0,
    "number": 0.02,
    "number bins": 0.1,
}
"""The encodings that can describe a preference, and their relative prior weights."""
PRIOR_STDDEV = 0.5
MIN_PRIOR_SHARE = 0.05
"""This much of its prior weight stays with each group, so that related items exist whatever the log shows."""
MAX_FEATURE_PRODUCTS = 5_000_000
"""Bounds the time of the sparse products, by leaving out visitors."""
SAMPLED_PAIRS = 20_000


def compute_prior_weights(groups: Sequence[FeatureGroup]) -> Floats:
    """Return weights with a sum of at most 1. The encodings of one field share its weight."""
    weights = np.array([PRIOR_WEIGHTS[kind] for _, kind in groups])
    numeric_fields = {name for name, kind in groups if kind == "number"}
    # A whole number is as often a quantity as an id.
    weights *= [0.2 if kind == "values" and name in numeric_fields else 1 for name, kind in groups]
    counts = Counter(name for name, _ in groups if name not in numeric_fields)
    weights /= [counts.get(name, 1) for name, _ in groups]
    normalized: Floats = weights / max(weights.sum(), 1)
    return normalized


def fit_kernel_weights(
    features: csr_array, column_groups: Ints, prior: Floats, data: ResidualMatrices, rng: np.random.Generator
) -> Floats:
    """Return the posterior mode of a, by group. `features` is by [item, feature]."""
    products = np.diff(features.indptr)[data.expected.indices].cumsum()
    visitor_count = int(data.expected.indptr.searchsorted(products.searchsorted(MAX_FEATURE_PRODUCTS)))
    if not (visitor_count and len(prior)):
        return prior
    data = ResidualMatrices._make(matrix[:visitor_count] for matrix in data)
    membership = eye_array(len(prior), format="csr")[column_groups]
    moments = _sum_residual_products(features, data) @ membership
    gram = _estimate_kernel_gram(features, membership, data, rng)
    # The moments have the mean gram · a, and about the covariance 2 · gram.
    factor = np.linalg.cholesky(gram / 2 + np.eye(len(prior)) / PRIOR_STDDEV**2)
    weights = nnls(factor.T, np.linalg.solve(factor, moments / 2 + prior / PRIOR_STDDEV**2))[0]
    return np.maximum(weights, MIN_PRIOR_SHARE * prior)


def _sum_residual_products(features: csr_array, data: ResidualMatrices) -> Floats:
    """Return by feature the sum of rⱼ rₖ xⱼ xₖ over each visitor's pairs j ≠ k, with x centered."""
    visitors, expected = data.visitors, data.expected.data
    shares = expected / np.bincount(visitors, expected)[visitors]
    # Residuals that sum to 0 have lost `shares` of their variance.
    squares = data.with_values(np.square(data.residuals.data) / np.maximum(1 - shares, 1e-3))
    means = data.with_values(shares) @ features
    diagonal = (
        squares.sum(axis=0) @ features.power(2)
        - 2 * (squares @ features).multiply(means).sum(axis=0)
        + squares.sum(axis=1) @ means.power(2)
    )
    sums: Floats = (data.residuals @ features).power(2).sum(axis=0) - diagonal
    return sums


def _estimate_kernel_gram(
    features: csr_array, membership: csr_array, data: ResidualMatrices, rng: np.random.Generator
) -> Floats:
    """Return the sum of μⱼ μₖ K_g(j, k) K_h(j, k) over each visitor's pairs, by [g, h], from a sample."""
    expected = data.expected
    cumulative = np.cumulative_sum(expected.data, dtype=float, include_initial=True)
    starts, totals = cumulative[expected.indptr[:-1]], np.diff(cumulative[expected.indptr])
    pair_total = float(totals @ totals)
    pair_count = min(SAMPLED_PAIRS, 20 * expected.nnz)
    visitors = rng.choice(len(totals), pair_count, p=np.square(totals) / pair_total)
    entries = cumulative.searchsorted(starts[visitors] + totals[visitors] * rng.random((4, pair_count))) - 1
    items = expected.indices.take(entries, mode="clip")
    # The difference of two items has twice the covariance of one centered item.
    items = items[:, (items[:2, None] != items[2:]).all(axis=(0, 1))]
    first, second = (features[items[index]] - features[items[index + 1]] for index in (0, 2))
    kernels = (first.multiply(second) @ membership).toarray() / 2
    gram: Floats = kernels.T @ kernels * (pair_total / pair_count)
    return gram
