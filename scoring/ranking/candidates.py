"""Selects the rows that compete for a list: all of a small feed's, or those that a search finds."""

import numpy as np

from unbait.scoring.arrays import Floats, Ints, Mask
from unbait.scoring.retrieval.block_index import BlockIndex
from unbait.scoring.retrieval.search import search_rows

from .item_terms import (
    IS_NEW,
    LOG_SAMPLE_SIZE_PENALTY,
    LOG_SCORE,
    LOGITS,
    STDDEV,
    CandidateBatch,
    ItemTerms,
    Visitor,
)
from .score import compute_log_score

MIN_CANDIDATE_COUNT = 64
"""A search yields this many rows, or twice the list's length, for a Thompson sample to order."""
_MAX_SCANNED_SHARE = 1 / 128
"""Where a filter leaves a smaller share of the rows, scoring them all is faster than a search."""


class CandidateSelector:
    """Follows the rows of `terms`. Up to `max_scanned_count` candidates are all scored; more are searched.

    A row's index value is its lower bound without exploration. With exploration, it is its log score plus
    `upper_stddevs` standard deviations of its posterior, or none for a new item.
    """

    def __init__(self, terms: ItemTerms, max_scanned_count: int, upper_stddevs: float) -> None:
        self._terms, self._max_scanned_count = terms, max_scanned_count
        self._upper_stddevs = np.float32(upper_stddevs)
        self._indexes: dict[bool, BlockIndex] = {}
        """By whether the request explores. Empty until `build_indexes`."""
        self._cell_logits: Floats = np.zeros((3, 0), np.float32)
        """By [term, cell], the mean logits of the cell's rows."""
        self._cell_log_rates: Floats = np.zeros(0, np.float32)
        # These hold until the next update.
        self._eligible_count: int | None = None
        self._eligible_batch: CandidateBatch | None = None
        self._average_user_rows: dict[tuple[int, bool], Ints] = {}

    @property
    def needs_search(self) -> bool:
        if self._eligible_count is None:
            self._eligible_count = int(np.count_nonzero(self._terms.eligible))
        return self._eligible_count > self._max_scanned_count

    def build_indexes(self) -> None:
        """Build what a search needs, unless it exists. For a million rows this takes seconds."""
        if self._indexes:
            return
        terms, partition = self._terms, self._terms.vectors.get_partition()
        rows = slice(terms.row_count + 1)
        cells = partition.get_cells(rows.stop)
        # Each cell has one more row, an average one, so that a cell that is still empty has logits too.
        counts = np.bincount(cells, minlength=partition.max_cell_count) + 1
        logits = terms.values[rows, LOGITS].T
        sums = [np.bincount(cells, each, partition.max_cell_count) + each.mean() for each in logits]
        self._cell_logits = (np.array(sums) / counts).astype(np.float32)
        self._cell_log_rates = compute_log_score(terms.offset, self._cell_logits, np.zeros(1, np.float32))
        self._indexes = {
            explore: BlockIndex(self.compute_index_values(rows, explore), cells.copy())
            for explore in (False, True)
        }

    def update_rows(self, rows: Ints) -> None:
        """Take in the current terms and personal vectors of `rows`."""
        self._eligible_count, self._eligible_batch, self._average_user_rows = None, None, {}
        for explore, index in self._indexes.items():
            cells = self._terms.vectors.get_partition().get_cells(self._terms.row_count)[rows]
            index.update_rows(rows, self.compute_index_values(rows, explore), cells)

    def select_candidates(
        self, n: int, visitor: Visitor, explore: bool, allowed: Mask | None, extra_rows: Ints
    ) -> tuple[CandidateBatch, Floats]:
        """Return eligible and `allowed` rows that include the best `n`, and their gains for `visitor`.

        They also include those of `extra_rows`, which are eligible, that are `allowed`.
        """
        terms = self._terms
        if batch := self._gather_all_candidates(n, allowed):
            return batch, terms.compute_gains(batch, visitor)
        extra_rows = extra_rows if allowed is None else extra_rows[allowed[extra_rows]]
        if not visitor.is_average or allowed is not None:
            rows, gains = self._search_rows(n, visitor, explore, allowed, extra_rows)
            return terms.gather_rows(rows), gains
        if (cached_rows := self._average_user_rows.get((n, explore))) is None:
            cached_rows, _ = self._search_rows(n, visitor, explore, None, extra_rows[:0])
            self._average_user_rows[n, explore] = cached_rows
        rows = np.concatenate([cached_rows, extra_rows])
        batch = terms.gather_rows(rows[_find_distinct_indexes(rows)])
        return batch, terms.compute_gains(batch, visitor)

    def _gather_all_candidates(self, n: int, allowed: Mask | None) -> CandidateBatch | None:
        """Return every eligible and `allowed` row, or None if they are so many that a search is faster."""
        terms = self._terms
        if allowed is None:
            if self.needs_search and 8 * n < terms.row_count:
                return None
            self._eligible_batch = self._eligible_batch or terms.gather_rows(np.flatnonzero(terms.eligible))
            return self._eligible_batch
        is_candidate = terms.eligible[: terms.row_count] & allowed[: terms.row_count]
        max_count = max(self._max_scanned_count, 8 * n, _MAX_SCANNED_SHARE * terms.row_count)
        if np.count_nonzero(is_candidate) > max_count:
            return None
        return terms.gather_rows(np.flatnonzero(is_candidate))

    def _search_rows(
        self, n: int, visitor: Visitor, explore: bool, allowed: Mask | None, required_rows: Ints
    ) -> tuple[Ints, Floats]:
        """Return the best rows and `required_rows`, without duplicates, and their gains."""
        self.build_indexes()
        terms, index, extra_rows = self._terms, self._indexes[explore], required_rows
        if personalization := visitor.personalization:  # No centroid accounts for a repeat factor above 1.
            favored = personalization.repeat_rows[personalization.log_repeat_factors > 0]
            is_candidate = terms.eligible[favored] & (True if allowed is None else allowed[favored])
            extra_rows = np.concatenate([required_rows, favored[is_candidate]])
        count = max(MIN_CANDIDATE_COUNT, 2 * n)
        # A sample can reorder close rows, so exploration searches deeper: fully, where that is cheap.
        depth = count if visitor.is_average else 2 * n if explore else n
        rows, gains = search_rows(
            index,
            depth,
            self._compute_cell_gains(visitor),
            lambda rows: terms.compute_gains(terms.gather_rows(rows), visitor),
            allowed,
            extra_rows,
        )
        if len(rows) > (count := count + len(required_rows)):
            values = index.values[rows] + gains
            values[: len(required_rows)] = np.inf
            best = values.argpartition(-count)[-count:]
            rows, gains = rows[best], gains[best]
        if not len(extra_rows):
            return rows, gains
        distinct = _find_distinct_indexes(rows)
        return rows[distinct], gains[distinct]

    def _compute_cell_gains(self, visitor: Visitor) -> Floats:
        factors, embeddings = self._terms.vectors.get_partition().centroids
        gains: Floats = np.zeros(len(factors), np.float32)
        if visitor.weights is not None:
            logits = visitor.add_taste(self._cell_logits[:, : len(factors)], factors)
            gains = compute_log_score(self._terms.offset, logits, -self._cell_log_rates[: len(factors)])
        if visitor.personalization and visitor.personalization.query is not None:
            gains += embeddings @ visitor.personalization.query
        return gains

    def compute_index_values(self, rows: Ints | slice, explore: bool) -> Floats:
        """Return the index values of `rows` for the average user, with −inf for an ineligible row."""
        columns = self._terms.values[rows].T
        if explore:
            shifts = self._upper_stddevs * columns[STDDEV] * (1 - columns[IS_NEW])
        else:
            shifts = columns[LOG_SAMPLE_SIZE_PENALTY]
        return np.where(self._terms.eligible[rows], columns[LOG_SCORE] + shifts, np.float32(-np.inf))


def _find_distinct_indexes(rows: Ints) -> Ints:
    """Return the index of one occurrence of each value. On short arrays, `np.unique` takes far longer."""
    order = rows.argsort()
    sorted_rows, is_first = rows[order], np.ones(len(rows), bool)
    np.not_equal(sorted_rows[1:], sorted_rows[:-1], out=is_first[1:])
    return order[is_first]
