"""One feed's rows in small blocks, each from one cell and with a known maximum of the rows' values."""

import numpy as np

from unbait.scoring.arrays import Floats, Ints, ensure_capacity, sorted_union

BLOCK_SIZE = 16


class BlockIndex:
    """`values` and `cells` are by row. A row whose value is −inf is left out, and row −1 must be such a row.

    A cell's rows fill its blocks in descending order of value. An update keeps each block's maximum exact,
    but not that order, so it costs time in proportion to the change.
    """

    _slot_by_row: Ints
    _slots: Ints
    _block_maxima: Floats
    _block_cells: Ints
    _block_count: int
    _max_block_count: int

    def __init__(self, values: Floats, cells: Ints) -> None:
        self.values, self._cells = values, cells
        self._pack_rows()

    @property
    def block_maxima(self) -> Floats:
        return self._block_maxima[: self._block_count]

    @property
    def block_cells(self) -> Ints:
        return self._block_cells[: self._block_count]

    def get_rows(self, blocks: Ints) -> Ints:
        """Return the rows by [block, slot], with −1 for an empty slot."""
        return self._slots.take(blocks, axis=0).astype(np.intp)

    def update_rows(self, rows: Ints, values: Floats, cells: Ints) -> None:
        """Replace the `values` and `cells` of `rows`, which are distinct and may be new."""
        if (capacity := int(rows.max()) + 2) > len(self.values):
            padding = (0, 2 * capacity - len(self.values))
            self.values = np.pad(self.values, padding, constant_values=-np.inf)
            self._slot_by_row = np.pad(self._slot_by_row, padding, constant_values=-1)
        self._cells = ensure_capacity(self._cells, len(self.values))
        slots = self._slot_by_row[rows]
        has_slot, is_present = slots >= 0, values > -np.inf
        keeps_slot = has_slot & is_present & (cells == self._cells[rows])
        self.values[rows], self._cells[rows] = values, cells

        self._slots.put(slots[has_slot & ~keeps_slot], -1)
        self._slot_by_row[rows[~keeps_slot]] = -1
        blocks = sorted_union(slots[has_slot] // BLOCK_SIZE)
        self._block_maxima[blocks] = self.values[self.get_rows(blocks)].max(axis=1)
        self._append_rows(rows[is_present & ~keeps_slot])
        if self._block_count > self._max_block_count:
            self._pack_rows()

    def _pack_rows(self) -> None:
        self._slot_by_row = np.full(len(self.values), -1, np.int32)
        self._slots = np.zeros((0, BLOCK_SIZE), np.int32)
        self._block_maxima, self._block_cells = np.zeros(0, np.float32), np.zeros(0, np.intp)
        self._block_count = 0
        self._append_rows(np.flatnonzero(self.values > -np.inf))
        self._max_block_count = 2 * self._block_count + 1024

    def _append_rows(self, rows: Ints) -> None:
        """Put `rows` in new blocks."""
        if not len(rows):
            return
        rows = rows[(-self.values[rows]).argsort()]
        rows = rows[self._cells[rows].argsort(kind="stable")]
        cells = self._cells[rows]
        row_counts = np.bincount(cells)
        block_counts = -(-row_counts // BLOCK_SIZE)
        first_blocks = self._block_count + block_counts.cumsum() - block_counts
        offsets = first_blocks * BLOCK_SIZE - (row_counts.cumsum() - row_counts)
        slots = np.arange(len(rows)) + offsets[cells]

        blocks = slice(self._block_count, self._block_count + int(block_counts.sum()))
        self._block_count = blocks.stop
        self._slots = ensure_capacity(self._slots, blocks.stop)
        self._block_maxima = ensure_capacity(self._block_maxima, blocks.stop)
        self._block_cells = ensure_capacity(self._block_cells, blocks.stop)
        self._slots[blocks] = -1
        self._slots.put(slots, rows)
        self._slot_by_row[rows] = slots
        first_rows = self._slots[blocks, 0]
        self._block_maxima[blocks], self._block_cells[blocks] = (
            self.values[first_rows],
            self._cells[first_rows],
        )
