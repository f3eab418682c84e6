"""Gives each new item a trial: a share of the lists in which it is lifted to a visible position.

A lift is a random shift of the item's Thompson sample, independent of the other items'. So boosts, caps and
pins apply to it as to any sample, and the propensities stay exact (thompson_sampling.py).
"""

import numpy as np

from unbait.scoring.arrays import Floats, Ints, Keys, Mask, ensure_capacity, select_top_indexes, sorted_union
from unbait.scoring.counters import LIFETIME

from .decayed_counts import DecayedCounts
from .gaussian_pool import sample_standard_normal
from .thompson_sampling import HEAD_LENGTH, TrialLifts

TRIAL_EXPOSURES, TRIAL_CLICKS = 50, 5
"""An item is new to a feed until it has either."""
MAX_LIFTS = 200
"""A trial also ends after this many lifts by one process, in case the caller reports no exposures."""
MAX_TRIAL_AGE_SECONDS = 7 * 86_400
MAX_CONCURRENT_TRIALS = 64
"""Only this many of the newest items share a list's lifts. The others wait."""
_QUEUE_LENGTH = 1024
_HOUR_SECONDS = 3600


def detect_new_items(counts: DecayedCounts) -> Mask:
    """Return which items have too few `counts` for their trial to be complete."""
    is_new: Mask = (counts.exposures[LIFETIME] < TRIAL_EXPOSURES) & (counts.clicks[LIFETIME] < TRIAL_CLICKS)
    return is_new


class TrialQueue:
    """The rows of one feed that are due for a trial. `clock` is the feed's event time.

    `previous` has the same rows, and supplies the lifts so far. Another thread may be adding to them.
    """

    def __init__(self, clock: float, previous: TrialQueue | None = None) -> None:
        self._clock = clock
        self._keys, self._lift_counts = np.zeros(1, np.uint64), np.zeros(1, np.uint8)
        self._ages, self._is_due = np.zeros(1, np.float32), np.zeros(1, bool)
        self.due_count = 0
        self._queue: Ints = np.zeros(0, np.intp)
        """The newest due rows, newest first."""
        if previous:
            rows = np.flatnonzero(previous._lift_counts.copy())
            self._reserve_rows(int(rows.max(initial=-1)) + 1)
            self._keys[rows], self._lift_counts[rows] = previous._keys[rows], previous._lift_counts[rows]

    def update_rows(self, rows: Ints, keys: Keys, is_candidate: Mask, published_times: Floats) -> None:
        """`is_candidate` is whether each of `rows` is new and eligible. An unknown publication time is 0."""
        self._reserve_rows(int(rows.max(initial=-1)) + 1)
        self._lift_counts[rows[self._keys[rows] != keys]] = 0
        ages = np.where(published_times > 0, self._clock - published_times, 0)
        is_due = is_candidate & (ages < MAX_TRIAL_AGE_SECONDS) & (self._lift_counts[rows] < MAX_LIFTS)
        self.due_count += int(np.count_nonzero(is_due)) - int(np.count_nonzero(self._is_due[rows]))
        self._keys[rows], self._ages[rows], self._is_due[rows] = keys, ages, is_due
        self._refresh_queue(rows[is_due])

    def get_current_rows(self) -> Ints:
        """Return the rows whose trial is under way in the whole feed."""
        return self._queue[:MAX_CONCURRENT_TRIALS]

    def plan_lifts(self, rows: Ints, mean: Floats, stddev: Floats, n: int, share: float) -> TrialLifts | None:
        """Return the possible lifts among the candidate `rows`, whose samples have this `mean` and `stddev`.

        Their probabilities sum to `share` of the first HEAD_LENGTH positions of a list of `n`. A lift moves a
        mean to the value at the middle of those positions.
        """
        if not (self.due_count and share and len(indexes := self._is_due[rows].nonzero()[0])):
            return None
        ages = self._ages[rows[indexes]]
        if len(indexes) > MAX_CONCURRENT_TRIALS:
            newest = ages.argpartition(MAX_CONCURRENT_TRIALS)[:MAX_CONCURRENT_TRIALS]
            indexes, ages = indexes[newest], ages[newest]
        position_count = min(n, len(rows), HEAD_LENGTH)
        # A fresh item need not wait behind a backlog, and items of the same hour share equally.
        weights = 1 / (ages - ages.min() + _HOUR_SECONDS)
        probabilities = weights * (share * position_count / weights.sum())
        typical_values = mean + stddev * sample_standard_normal(len(mean), 0)
        middle = -1 - (position_count - 1) // 2
        typical_values.partition(middle)
        return TrialLifts(indexes, probabilities, np.maximum(typical_values[middle] - mean[indexes], 0))

    def count_lifts(self, rows: Ints) -> None:
        """Record one lift of each of `rows`, and end the trials that reach MAX_LIFTS."""
        self._lift_counts[rows] += 1
        if len(ended := rows[self._lift_counts[rows] >= MAX_LIFTS]):
            self._is_due[ended] = False
            self.due_count -= len(ended)
            self._refresh_queue(ended[:0])

    def _refresh_queue(self, added_rows: Ints) -> None:
        rows = sorted_union(self._queue[self._is_due[self._queue]], added_rows)
        if len(rows) < min(self.due_count, MAX_CONCURRENT_TRIALS):
            rows = np.flatnonzero(self._is_due)
        self._queue = rows[select_top_indexes(-self._ages[rows], _QUEUE_LENGTH)]

    def _reserve_rows(self, row_count: int) -> None:
        """A spare row follows, so that row −1, an unknown item, is never due."""
        self._keys = ensure_capacity(self._keys, row_count + 1)
        self._ages = ensure_capacity(self._ages, row_count + 1)
        self._lift_counts = ensure_capacity(self._lift_counts, row_count + 1)
        self._is_due = ensure_capacity(self._is_due, row_count + 1)
