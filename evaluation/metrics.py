"""Ranking quality metrics."""

from typing import Any, NamedTuple

import numpy as np

from unbait.scoring.arrays import Floats, Ints, Mask
from unbait.scoring.statistics.intervals import compute_z_score

ResultRow = dict[str, Any]
"""One method's results, by column name."""


class MeanEstimate(NamedTuple):
    """A mean, with the bounds of its 95% interval."""

    mean: float
    lower: float
    upper: float


def estimate_mean(values: Floats, clusters: Ints | None = None) -> MeanEstimate:
    """Return the mean of `values`. Those that share a value of `clusters` count as one observation."""
    deviations = values - (mean := float(values.mean()))
    if clusters is not None:
        deviations = np.bincount(np.unique(clusters, return_inverse=True)[1], deviations)
    margin = compute_z_score(0.95) * float(np.linalg.norm(deviations)) / len(values)
    return MeanEstimate(mean, mean - margin, mean + margin)


def compute_grouped_auc(groups: Ints, scores: Floats, is_positive: Mask) -> Floats:
    """Return the AUC of each group that has both classes, in ascending order of group. Ties count half.

    All three arrays have shape [example].
    """
    if not len(groups):
        return np.zeros(0)
    order, group_index, tie_index, rank = _rank_within_groups(groups, scores)
    is_positive, midrank = is_positive[order], _average_ties(tie_index, rank)
    positives, negatives = np.bincount(group_index, is_positive), np.bincount(group_index, ~is_positive)
    mann_whitney_u = np.bincount(group_index, midrank * is_positive) - positives * (positives + 1) / 2
    pair_counts = positives * negatives
    aucs: Floats = mann_whitney_u[pair_counts > 0] / pair_counts[pair_counts > 0]
    return aucs


def compute_grouped_ndcg(groups: Ints, scores: Floats, is_positive: Mask, k: int) -> Floats:
    """Return NDCG at `k` of each group that has a positive, in ascending order of group.

    All three arrays have shape [example]. Tied examples share their discounts, as in a random order.
    """
    if not len(groups):
        return np.zeros(0)
    order, group_index, tie_index, rank = _rank_within_groups(groups, -scores)
    discounts = _average_ties(tie_index, (rank <= k) / np.log2(rank + 1))
    gains = np.bincount(group_index, discounts * is_positive[order])
    positives = np.bincount(group_index, is_positive[order]).astype(int)
    ideal_gains = np.cumsum(1 / np.log2(np.arange(2, k + 2)))
    ndcgs: Floats = gains[positives > 0] / ideal_gains[np.minimum(positives[positives > 0], k) - 1]
    return ndcgs


def compute_top_k_metrics(hits: Mask, relevant_counts: Ints, k: int) -> dict[str, float]:
    """Return mean precision, recall and NDCG at `k`.

    `hits` has shape [user, rank]. `relevant_counts` is each user's number of relevant items, at least 1.
    """
    hits = hits[:, :k]
    discounts = 1 / np.log2(np.arange(2, k + 2))
    ideal_dcg = np.cumsum(discounts)[np.minimum(relevant_counts, k) - 1]
    return {
        "precision": float(hits.sum(axis=1).mean() / k),
        "recall": float((hits.sum(axis=1) / relevant_counts).mean()),
        "ndcg": float((hits @ discounts[: hits.shape[1]] / ideal_dcg).mean()),
    }


def _rank_within_groups(groups: Ints, scores: Floats) -> tuple[Ints, Ints, Ints, Ints]:
    """Return the order by group and ascending score, and in that order: group index, tie index and rank."""
    order = np.lexsort((scores, groups))
    groups, scores = groups[order], scores[order]
    is_group_start = np.append(True, groups[1:] != groups[:-1])
    group_index = np.cumsum(is_group_start) - 1
    tie_index = np.cumsum(is_group_start | np.append(True, scores[1:] != scores[:-1])) - 1
    rank = np.arange(1, len(groups) + 1) - np.flatnonzero(is_group_start)[group_index]
    return order, group_index, tie_index, rank


def _average_ties(tie_index: Ints, values: Floats | Ints) -> Floats:
    means: Floats = np.bincount(tie_index, values) / np.bincount(tie_index)
    return means[tie_index]
