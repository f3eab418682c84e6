"""The top rows of a baseline order, maintained incrementally so that a request need not scan the feed."""

from collections.abc import Callable

import numpy as np

from unbait.scoring.arrays import Floats, Ints, Keys, Mask, Records, sorted_union
from unbait.scoring.ranking.baselines import BaselineOrder, rank_by_baseline

_MIN_CAPACITY = 512
_MAX_PENDING_BATCHES = 256


class TopKCache:
    """Invariant: it holds every eligible row that ranks at or above a threshold, in order."""

    def __init__(self, by: BaselineOrder) -> None:
        self._by = by
        self._rows: Ints = np.zeros(0, np.intp)
        self._scores: Floats = np.zeros(0)
        self._threshold: tuple[Records, Keys] | None = None
        """The raw counts and tie-breaking key of the cutoff. None if every eligible row is cached."""
        self._changed_rows: list[Ints] | None = None
        """None until the first full scan."""

    def mark_changed(self, rows: Ints) -> None:
        """Schedules `rows` for comparison with the threshold at the next read."""
        if self._changed_rows is not None:
            self._changed_rows.append(rows)
            if len(self._changed_rows) > _MAX_PENDING_BATCHES:
                self._changed_rows = [sorted_union(*self._changed_rows)]

    def get_top_rows(
        self,
        n: int,
        raw_counts: Records,
        keys: Keys,
        get_eligibility_mask: Callable[[Ints], Mask],
        allowed: Mask | None,
    ) -> tuple[Ints, Floats]:
        """Returns the best `n` rows that are eligible and `allowed`, with their scores.

        `raw_counts`, `keys` and `allowed` are indexed by row. `keys` breaks ties and has no spare capacity.
        """
        if self._changed_rows:
            rows = sorted_union(self._rows, *self._changed_rows)
            capacity = max(len(self._rows), _MIN_CAPACITY)
            self._refill(rows[get_eligibility_mask(rows)], raw_counts, keys, capacity)
        if self._changed_rows is None or (self._threshold and len(self._rows) < n):
            self._threshold = None
            rows = np.flatnonzero(get_eligibility_mask(np.arange(len(keys))))
            self._refill(rows, raw_counts, keys, max(2 * n, _MIN_CAPACITY))
        if allowed is None:
            return self._rows[:n], self._scores[:n]
        indexes = np.flatnonzero(allowed[self._rows])[:n]
        if len(indexes) == n or not self._threshold:
            return self._rows[indexes], self._scores[indexes]

        # Too few cached rows are allowed, so scan the feed.
        rows = np.flatnonzero(allowed[: len(keys)])
        rows = rows[get_eligibility_mask(rows)]
        order, scores = rank_by_baseline(raw_counts[rows], self._by, keys[rows], n)
        return rows[order], scores

    def _refill(self, rows: Ints, raw_counts: Records, keys: Keys, capacity: int) -> None:
        """Caches up to `capacity` of `rows`: those that sort ahead of the threshold, used as a sentinel."""
        threshold_counts, threshold_key = self._threshold or (raw_counts[:0], keys[:0])
        order, scores = rank_by_baseline(
            np.concatenate([raw_counts[rows], threshold_counts]),
            self._by,
            np.concatenate([keys[rows], threshold_key]),
            capacity + 1,
        )
        kept_count = min([capacity, *np.flatnonzero(order == len(rows)).tolist()])
        self._rows, self._scores, self._changed_rows = rows[order[:kept_count]], scores[:kept_count], []
        if len(self._rows) == capacity:
            self._threshold = raw_counts[self._rows[-1:]], keys[self._rows[-1:]]
