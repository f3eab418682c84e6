import numpy as np
import pytest
from sklearn.metrics import ndcg_score, roc_auc_score

from unbait.evaluation.metrics import (
    compute_grouped_auc,
    compute_grouped_ndcg,
    compute_top_k_metrics,
    estimate_mean,
)


def test_grouped_auc_matches_scikit_learn_with_ties():
    rng = np.random.default_rng(0)
    groups, scores, is_positive = rng.integers(40, size=200), rng.integers(4, size=200), rng.random(200) < 0.4
    masks = [groups == group for group in np.unique(groups)]
    expected = [
        roc_auc_score(is_positive[mask], scores[mask]) for mask in masks if 0 < is_positive[mask].mean() < 1
    ]
    assert compute_grouped_auc(groups, scores, is_positive) == pytest.approx(expected)


def test_top_k_metrics_match_reference_values():
    hits = np.array([[1, 0, 1, 0, 1], [0, 1, 0, 0, 0]], bool)
    expected = {"precision": 0.5, "recall": 2 / 3, "ndcg": ndcg_score(hits, [[5, 4, 3, 2, 1]] * 2, k=2)}
    assert compute_top_k_metrics(hits, hits.sum(axis=1), 2) == pytest.approx(expected)


def test_grouped_ndcg_matches_scikit_learn_with_ties():
    rng = np.random.default_rng(0)
    scores, is_positive = rng.integers(4, size=(30, 6)), rng.random((30, 6)) < 0.25
    expected = [
        ndcg_score([hits], [each], k=3) for hits, each in zip(is_positive, scores, strict=True) if hits.any()
    ]
    groups = np.repeat(np.arange(30), 6)
    assert compute_grouped_ndcg(groups, scores.ravel(), is_positive.ravel(), 3) == pytest.approx(expected)


def test_repeating_values_within_clusters_does_not_narrow_interval():
    values = np.random.default_rng(0).random(50)
    estimate = estimate_mean(values)
    assert estimate.upper - estimate.mean == pytest.approx(1.96 * values.std() / 50**0.5, rel=1e-3)
    assert estimate_mean(np.repeat(values, 4), np.repeat(np.arange(50), 4)) == pytest.approx(estimate)
