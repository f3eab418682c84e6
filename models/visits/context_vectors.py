"""Fits a preference vector for each context value, such as region:north, in the space of the embedding."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from unbait.scoring.arrays import Floats, Ints, Keys, Records
from unbait.scoring.outcomes import mix_key_columns
from unbait.scoring.visit_model import VisitWeights

from .responses import MAX_SAMPLED_OUTCOMES, Responses

MAX_PAIRS = 256
"""Only this many of the most common context values get a vector."""
PRIOR_VARIANCES = 4.0 ** np.arange(-5, 2)
MIN_GAIN = 3.0
"""The cross-validated gain in log likelihood from which a vector is kept."""


def fit_context_vectors(
    outcomes: Records, responses: Responses, contexts: Mapping[int, Keys], embeddings: Floats
) -> tuple[dict[int, Floats], Floats]:
    """Return the vectors by pair key, and the log factor that they give to each of `outcomes`.

    Values are fitted in turn, each to what the more common ones leave, so that correlated ones do not add up.
    """
    log_factors, vectors = np.zeros(len(outcomes)), {}
    rows = np.flatnonzero((outcomes["context"] != 0) & (responses.expected_clicks > 0))
    rows = rows[-2 * MAX_SAMPLED_OUTCOMES :]
    observed, expected = responses.select_rows(rows).weigh(VisitWeights())
    # A visitor stays in one fold, so that their own preferences cannot pass for those of their context.
    users, rankings = outcomes["user"][rows], outcomes["ranking"][rows]
    fold_keys = np.where(users != 0, users, np.where(rankings != 0, rankings, rows.astype(np.uint64)))
    folds = (mix_key_columns(fold_keys) & np.uint64(1)).astype(np.intp)
    for pair_key, indexes in _group_by_pair(outcomes["context"][rows], contexts).items():
        pair_rows = rows[indexes]
        items, item_index = np.unique(responses.items[pair_rows], return_inverse=True)
        pair_observed, pair_expected = (
            np.bincount(2 * item_index + folds[indexes], values, 2 * len(items)).reshape(-1, 2).T
            for values in (observed[indexes], expected[indexes] * np.exp(log_factors[pair_rows]))
        )
        if (vector := _fit_vector(embeddings[items], pair_observed, pair_expected)) is not None:
            vectors[pair_key] = vector
            log_factors[pair_rows] += (embeddings[items] @ vector)[item_index]
    return vectors, log_factors


def _group_by_pair(context_keys: Ints, contexts: Mapping[int, Keys]) -> dict[int, Ints]:
    """Return the indexes of `context_keys` for each of the most common pair keys, most common first."""
    order = np.argsort(context_keys, kind="stable")
    keys, starts = np.unique(context_keys[order], return_index=True)
    parts: dict[int, list[Ints]] = defaultdict(list)
    for key, indexes in zip(keys.tolist(), np.split(order, starts[1:]), strict=False):
        for pair_key in contexts.get(key, ()):
            parts[int(pair_key)].append(indexes)
    common = sorted(parts, key=lambda pair_key: -sum(map(len, parts[pair_key])))[:MAX_PAIRS]
    return {pair_key: np.concatenate(parts[pair_key]) for pair_key in common}


def _fit_vector(embeddings: Floats, observed: Floats, expected: Floats) -> Floats | None:
    """Return a ridge estimate, or None if neither fold predicts the other. Counts are by [fold, item]."""
    if not observed.any(axis=1).all():
        return None
    # The context's overall rate changes no order.
    expected = expected * (observed.sum(axis=1) / expected.sum(axis=1))[:, None]
    curvature = (observed + expected) / 2
    centered = embeddings - curvature.sum(axis=0) @ embeddings / curvature.sum()
    # Both folds have about half of the pooled Hessian, whose eigenvectors make each ridge a division.
    eigenvalues, axes = np.linalg.eigh(centered.T @ (centered * curvature.mean(axis=0)[:, None]))
    gradients = (observed - expected) @ centered @ axes
    inverses = 1 / (eigenvalues + 1 / PRIOR_VARIANCES[:, None])
    mean_squares = np.square(gradients).mean(axis=0)
    gains = 2 * inverses @ gradients.prod(axis=0) - np.square(inverses) @ (eigenvalues * mean_squares)
    if gains.max() < MIN_GAIN:
        return None
    precision = 2 * eigenvalues + 1 / PRIOR_VARIANCES[gains.argmax()]
    vector: Floats = (axes @ (gradients.sum(axis=0) / precision)).astype(np.float32)
    return vector
