"""Finds the rows with the highest value for one visitor.

    value for the visitor = value for the average user + gain

A row's gain is close to that of its cell's centroid. So a block's maximum plus its cell's gain estimates the
best value in the block, and blocks are scored exactly in that order. The search ends when no block is left
whose estimate is within a margin of the n-th best value. That margin follows the largest error of an estimate
among the rows scored so far, so a request that the cells describe badly searches further.
"""

from collections.abc import Callable

import numpy as np

from unbait.scoring.arrays import Floats, Ints, Mask

from .block_index import BLOCK_SIZE, BlockIndex

MIN_BLOCK_COUNT, MIN_BLOCK_SHARE = 16, 1 / 512
"""The first round takes at least this many blocks, and this share of them."""
GROWTH_FACTOR = 4
"""Each further round may take this many times the blocks of the last."""
MARGIN_FACTOR = 1.25
"""The rows that are not scored are more, so their largest error is larger."""
MAX_SCORED_ROWS = 20_000
"""No round starts after this many rows, which bounds a request's time."""


def search_rows(
    index: BlockIndex,
    n: int,
    cell_gains: Floats,
    compute_gains: Callable[[Ints], Floats],
    allowed: Mask | None,
    extra_rows: Ints,
) -> tuple[Ints, Floats]:
    """Return the rows that were scored and their gains. The best `n` rows are among them, as a rule.

    `cell_gains` is by cell. `compute_gains` returns the exact gains of some rows. `allowed` is by row.
    The result starts with `extra_rows`, which the search may find again.
    """
    block_gains = cell_gains.take(index.block_cells)
    estimates = index.block_maxima + block_gains
    found_rows: list[Ints] = []
    found_gains: list[Floats] = []
    values: Floats = np.zeros(0, np.float32)
    max_error, block_count = 0.0, max(MIN_BLOCK_COUNT, int(MIN_BLOCK_SHARE * len(estimates)), n // 2)
    blocks = _select_best_blocks(estimates, block_count)
    while True:
        estimates[blocks] = -np.inf
        slots = index.get_rows(blocks).ravel()
        is_used = slots >= 0 if allowed is None else (slots >= 0) & allowed[slots]
        rows = slots[is_used]
        found_rows.append(np.concatenate([extra_rows[: 0 if found_rows else None], rows]))
        found_gains.append(compute_gains(found_rows[-1]))
        gains = found_gains[-1][len(found_rows[-1]) - len(rows) :]
        values = np.concatenate([values, index.values[rows] + gains])
        errors = gains - block_gains[blocks].repeat(BLOCK_SIZE)[is_used]
        max_error = float(errors.max(initial=max_error))

        nth_value = float(np.partition(values, -n)[-n]) if len(values) >= n else -np.inf
        blocks = (estimates > nth_value - MARGIN_FACTOR * max_error).nonzero()[0]
        if not len(blocks) or len(values) >= max(MAX_SCORED_ROWS, n):
            return np.concatenate(found_rows), np.concatenate(found_gains)
        block_count *= GROWTH_FACTOR
        blocks = blocks[_select_best_blocks(estimates[blocks], block_count)]


def _select_best_blocks(estimates: Floats, count: int) -> Ints:
    return estimates.argpartition(-count)[-count:] if count < len(estimates) else np.arange(len(estimates))
