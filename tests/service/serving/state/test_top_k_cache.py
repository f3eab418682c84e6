import numpy as np
import pytest

from unbait.scoring.ranking.baselines import compute_baseline_stats, rank_by_baseline
from unbait.service.serving.state.top_k_cache import TopKCache


@pytest.mark.parametrize("by", ["wilson", "ctr"])
def test_cached_top_rows_equal_full_scan(by):
    rng, row_count = np.random.default_rng(0), 3000
    keys, cache = rng.permutation(row_count).astype(np.uint64), TopKCache(by)
    counts = compute_baseline_stats(*np.zeros((3, row_count), np.int64))
    is_eligible, top_rows = np.ones(row_count, bool), np.arange(10)
    for step in range(200):
        changed_rows = np.union1d(rng.integers(row_count, size=60), top_rows[:200])
        counts[changed_rows] = compute_baseline_stats(*rng.integers(8, size=(3, len(changed_rows))))
        is_eligible[changed_rows] = rng.random(len(changed_rows)) < 0.9
        cache.mark_changed(changed_rows)
        n = rng.choice([1, 10, 400, 4000])
        allowed = rng.random(row_count) < 0.05 if step % 3 == 0 else None

        top_rows, scores = cache.get_top_rows(n, counts, keys, is_eligible.__getitem__, allowed)

        rows = np.flatnonzero(is_eligible if allowed is None else is_eligible & allowed)
        order, expected_scores = rank_by_baseline(counts[rows], by, keys[rows], n)
        assert top_rows.tolist() == rows[order].tolist()
        assert scores.tolist() == expected_scores.tolist()
