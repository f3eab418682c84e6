"""Applies editors' pins: a fixed position for an item, counted from the start of the first page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from unbait.scoring.arrays import Floats, Mask


@dataclass(slots=True)
class PinLayout:
    """The pinned candidates of one page."""

    pins: list[tuple[int, int]]
    """Sorted (offset from the page's start, candidate index). An offset may lie outside the page."""
    page_indexes: list[int]
    """The candidates whose pinned position is on this page or an earlier one."""
    is_unpinned: Mask
    """By candidate index."""


def locate_pins(positions: Mapping[str, int], item_ids: Sequence[str], page_start: int, n: int) -> PinLayout:
    """Finds the pinned `item_ids`. `positions` are 1-based; the page holds `n` items after `page_start`."""
    pins = sorted(
        (positions[item_id] - 1 - page_start, index)
        for index, item_id in enumerate(item_ids)
        if item_id in positions
    )
    is_unpinned = np.ones(len(item_ids), bool)
    is_unpinned[[index for _, index in pins]] = False
    return PinLayout(pins, [index for offset, index in pins if offset < n][:n], is_unpinned)


def insert_pins(selected: Sequence[int], layout: PinLayout, n: int) -> list[int]:
    """Returns the candidate indexes in `selected` with the pinned ones inserted, at most `n` in all.

    A pin for a later page is deferred, unless `selected` leaves this page short of `n` items.
    """
    listed, last_offset = list(selected), -1
    for offset, index in layout.pins[: n - len(selected)]:
        last_offset = max(offset, last_offset + 1)
        listed.insert(last_offset, index)
    return listed


def align_pinned_scores(scores: Floats, is_unpinned: Mask) -> Floats:
    """Adjusts the pinned items' `scores` so that they never increase along the list.

    Both arrays are in list order. A sorted set orders by score, so this preserves pins in a published feed.
    """
    max_following_scores = np.maximum.accumulate(scores[::-1])[::-1]
    aligned: Floats = np.minimum.accumulate(np.where(is_unpinned, scores, max_following_scores))
    return aligned
