"""Anonymous sums of outcomes, by feed, item, headline, position band, layout and time bucket."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unbait.scoring.arrays import Floats, Ints, Keys, Mask, Records
from unbait.scoring.counters import BAND_START_POSITIONS, get_position_bands
from unbait.scoring.facts import FLAG_STATED, FLAG_UNLINKED
from unbait.scoring.outcomes import OUTCOME
from unbait.stream.events.hashing import derive_keys, group_keys

COUNT_FIELDS = ("exposures", "clicks", "unrated", "satisfied", "stated_satisfied")
_KEY_FIELDS = ("item", "feed", "headline", "layout")
_BLOCK_ROWS = 8192
MIN_BUCKET_SECONDS = 1024
_MAX_FINE_DOUBLINGS = 9
"""The widest fine bucket is MIN_BUCKET_SECONDS × 2⁹, or six days."""
_FINE_SECONDS = 7 * 86_400
"""Rows within this time of the newest one are never coarsened."""


def compute_bucket_starts(items: Keys, times: Floats, coarsen: bool) -> Floats:
    """Return the start time of the bucket of each row, given their `items` and `times`.

    An item's first bucket starts at its earliest row, and each later one is as wide as its age, up to a
    limit. With `coarsen`, buckets of old rows merge in pairs. A sum's time stays within its bucket, so
    summing again moves nothing.
    """
    ticks = (times / MIN_BUCKET_SECONDS).astype(np.int64)
    item_keys, _, item_indexes = group_keys(items)
    first_ticks = np.full(len(item_keys), np.iinfo(np.int64).max)
    np.minimum.at(first_ticks, item_indexes, ticks)
    ages = ticks - first_ticks[item_indexes]
    doublings = np.frexp(ages)[1] - 1
    max_doublings = np.full(len(times), _MAX_FINE_DOUBLINGS)
    if coarsen:
        is_old = times < times.max(initial=0) - _FINE_SECONDS
        doublings -= is_old & (doublings % 2 == 1)
        max_doublings += is_old
    start_ages = np.where(ages > 0, 1 << np.maximum(doublings, 0).astype(np.int64), 0)
    # Past the limit, buckets are aligned to 1970, so that they do not move when the first rows expire.
    aligned_ticks = ticks >> max_doublings << max_doublings
    start_ticks = ticks - ages + np.minimum(start_ages, 1 << max_doublings)
    start_ticks = np.where(ages >> max_doublings > 0, np.maximum(start_ticks, aligned_ticks), start_ticks)
    starts: Floats = start_ticks * float(MIN_BUCKET_SECONDS)
    return starts


def sum_outcomes(rows: Records, split_time: float, coarsen: bool = False) -> Records:
    """Return one row for each cell of `rows`, with no visitor, at the mean time of its trials.

    No sum has events on both sides of `split_time`. Responses with no trial are summed separately.
    """
    columns = _split_columns(rows, (*_KEY_FIELDS, *COUNT_FIELDS, "time", "position", "flags"))
    exposures, clicks, times = columns["exposures"], columns["clicks"], columns["time"]
    has_exposures, bands = exposures > 0, get_position_bands(columns["position"])
    flags = columns["flags"] & FLAG_UNLINKED
    bits = _pack_bits(has_exposures, has_exposures | (clicks > 0), flags > 0, times > split_time)
    buckets = compute_bucket_starts(columns["item"], times, coarsen).view(np.uint64)
    cells = derive_keys(*(columns[name] for name in _KEY_FIELDS), bands * 256 + bits, buckets)
    _, first_rows, cell_indexes = group_keys(cells)

    summed = {name: columns[name][first_rows] for name in _KEY_FIELDS}
    summed |= {name: np.bincount(cell_indexes, columns[name], len(first_rows)) for name in COUNT_FIELDS}
    summed |= {"position": BAND_START_POSITIONS[bands[first_rows]], "flags": flags[first_rows] | FLAG_STATED}
    # Offsets from one row's time are exact where all are equal, as in daily totals.
    weights, first_times = np.where(has_exposures, exposures, np.maximum(clicks, 1)), times[first_rows]
    offset_sums = np.bincount(cell_indexes, weights * (times - first_times[cell_indexes]), len(first_rows))
    summed["time"] = first_times + offset_sums / np.bincount(cell_indexes, weights, len(first_rows))
    return _join_columns(summed)


def _split_columns(rows: Records, names: Sequence[str]) -> dict[str, NDArray[Any]]:
    """Contiguous copies of the fields `names`. Each block of rows is read from memory once."""
    columns = {name: np.empty(len(rows), rows.dtype[name]) for name in names}
    for start in range(0, len(rows), _BLOCK_ROWS):
        for name, column in columns.items():
            column[start : start + _BLOCK_ROWS] = rows[name][start : start + _BLOCK_ROWS]
    return columns


def _join_columns(columns: Mapping[str, NDArray[Any]]) -> Records:
    rows = np.zeros(len(columns["time"]), OUTCOME)
    for start in range(0, len(rows), _BLOCK_ROWS):
        for name, column in columns.items():
            rows[name][start : start + _BLOCK_ROWS] = column[start : start + _BLOCK_ROWS]
    return rows


def _pack_bits(*masks: Mask) -> Ints:
    bits = np.zeros(len(masks[0]), np.uint8)
    for mask in masks:
        bits = bits * 2 + mask
    return bits
