"""One feed's counters, Wilson bounds and headline tests, indexed by catalog row."""

from collections.abc import Sequence

import numpy as np

from unbait.scoring.arrays import Ints, Records, ensure_capacity
from unbait.scoring.counters import COUNTER, sum_totals
from unbait.scoring.ranking.baselines import BASELINE_STATS, compute_baseline_stats, sum_pooled_counts
from unbait.scoring.ranking.headline_bandit import HeadlineBandit, select_success_metric
from unbait.stream.repositories.counts.counter_encoding import ROW_BLOCK_SIZE, unpack_rows

from .headline_tests import HeadlineTestCache
from .top_k_cache import TopKCache

_COUNTER_BYTES = np.dtype((np.void, COUNTER.itemsize))
"""Counters are copied as bytes, because numpy would copy a record field by field."""


class FeedState:
    def __init__(self) -> None:
        self.counters = np.zeros(0, COUNTER)
        self.raw_counts = np.zeros(0, BASELINE_STATS)
        """Each row's undecayed totals, and the Wilson bounds of its click rate."""
        self.has_counters = np.zeros(0, bool)
        """Whether Redis holds counters for each row."""
        self.pooled_counts = np.zeros(2, np.int64)
        """The clicks and exposures of all unflagged items."""
        self.satisfied_count = 0
        self.reading_time_sums = np.zeros(3)
        """The count, sum and sum of squares of all items' reading times, in seconds."""
        self.headline_tests = HeadlineTestCache()
        self.top_k_caches = {"wilson": TopKCache("wilson"), "ctr": TopKCache("ctr")}

    def reserve_rows(self, row_count: int) -> None:
        """Grows the arrays to at least `row_count` rows."""
        old_capacity = len(self.raw_counts)
        self.counters = ensure_capacity(self.counters, row_count)
        self.raw_counts = ensure_capacity(self.raw_counts, row_count)
        self.has_counters = ensure_capacity(self.has_counters, row_count)
        self.raw_counts["upper"][old_capacity:] = 1

    def get_raw_counts(self, rows: Ints) -> Records:
        """Returns `raw_counts` for `rows`. Row −1, an unknown item, has no counts and the interval [0, 1]."""
        counts = np.zeros(len(rows), BASELINE_STATS)
        counts["upper"] = 1
        is_known = rows >= 0
        counts[is_known] = self.raw_counts[rows[is_known]]
        return counts

    def get_headline_test(self, item_id: str, headlines: list[str]) -> HeadlineBandit:
        """Returns the test among `headlines`, with this feed's counts for `item_id`."""
        feed_metric = select_success_metric(int(self.pooled_counts[0]), self.satisfied_count)
        return self.headline_tests.get_test(item_id, headlines, feed_metric)

    def update_counters(self, rows: Ints, encoded_counters: Sequence[bytes | None]) -> None:
        """Replaces the counters of `rows` and recomputes only their bounds. None means a deleted row."""
        for start in range(0, len(rows), ROW_BLOCK_SIZE):
            block = slice(start, start + ROW_BLOCK_SIZE)
            self._update_block(rows[block], unpack_rows(encoded_counters[block]))

    def _update_block(self, rows: Ints, stored: Records) -> None:
        counters = stored["counter"]
        raw_counts = compute_baseline_stats(*sum_totals(counters))
        self.pooled_counts += sum_pooled_counts(raw_counts) - sum_pooled_counts(self.raw_counts.take(rows))
        self.satisfied_count += int(raw_counts["satisfied"].sum() - self.raw_counts["satisfied"][rows].sum())
        self.reading_time_sums += (counters["reading"] - self.counters["reading"][rows]).sum(axis=0)
        self.counters.view(_COUNTER_BYTES)[rows] = counters.view(_COUNTER_BYTES)
        self.raw_counts.put(rows, raw_counts)
        self.has_counters[rows] = stored["touched"] > 0
