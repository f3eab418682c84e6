"""Repeat levels: what a visitor has already done with an item. Each feed fits a factor for each level.

Level 0 is an item that is new to the visitor. The others combine how much the item was shown and passed over,
or that it was clicked, with whether that was in the last RECENT_SECONDS.
"""

import numpy as np

from unbait.scoring.arrays import Floats, Ints, Keys, Mask, Records
from unbait.scoring.counters import DEFAULT_POSITION_CURVE, get_position_bands
from unbait.scoring.facts import CLICK, EXPOSURE, FLAG_SHARED, FLAG_STATED, has_flag
from unbait.scoring.outcomes import mix_key_columns
from unbait.scoring.visits import MAX_HISTORY_EXPOSURES

PASSED_THRESHOLDS = np.array([0.01, 0.45, 0.9, 1.8, 3.6])
"""Earlier exposures, each weighted by its position, from which each level of passing over starts."""
CLICKED_LEVEL = len(PASSED_THRESHOLDS) + 1
"""The levels after this one repeat those from 1, for a recent exposure."""
REPEAT_LEVEL_COUNT = 1 + 2 * CLICKED_LEVEL
RECENT_SECONDS = 1800.0
DEFAULT_REPEAT_FACTORS: Floats = np.array([1, *[0.95, 0.9, 0.8, 0.7, 0.6, 0.5] * 2], np.float32)
"""By level: the factors before a feed's first training, and the prior mean of fitted ones."""
MAX_REPEAT_FACTORS: Floats = np.array([1, *([1] * len(PASSED_THRESHOLDS) + [np.inf]) * 2], np.float32)
"""By level, as served. A fitted gain from passing over an item only reflects which items were shown again."""


def classify_repeats(examined: Floats, was_clicked: Mask, elapsed_seconds: Floats) -> Ints:
    """Return the level for each sum of earlier exposures, earlier click, and time since the last of them."""
    levels = np.where(was_clicked, CLICKED_LEVEL, PASSED_THRESHOLDS.searchsorted(examined))
    return levels + CLICKED_LEVEL * ((elapsed_seconds < RECENT_SECONDS) & (levels > 0))


def classify_history(history: Records, item_index: Ints, now: float) -> Ints:
    """Return each item's level at the event time `now`. `item_index` numbers `history`'s items."""
    kinds = history["kind"]
    weights = DEFAULT_POSITION_CURVE[get_position_bands(history["position"])] * (kinds == EXPOSURE)
    examined = np.bincount(item_index, weights)
    last_times, was_clicked = np.zeros(len(examined)), np.zeros(len(examined), bool)
    last_times[item_index] = history["time"]  # The last assignment to an index is the one that stays.
    was_clicked[item_index[kinds == CLICK]] = True
    return classify_repeats(examined, was_clicked, now - last_times)


def classify_outcomes(outcomes: Records) -> tuple[Ints, Ints, Ints]:
    """Return each outcome's level, and its visitor's counts of earlier outcomes: in all, and of its item.

    `outcomes` are in time order. Totals and anonymous outcomes have level 0.
    """
    levels, depths, repeat_counts = np.zeros((3, len(outcomes)), np.intp)
    rows = np.flatnonzero((outcomes["user"] != 0) & ~has_flag(outcomes, FLAG_SHARED | FLAG_STATED))
    if not len(rows):
        return levels, depths, repeat_counts
    users, indexes = outcomes["user"][rows], np.arange(len(rows))
    order, _, starts = _group_in_order(users)
    depths[rows[order]] = indexes - starts

    order, groups, starts = _group_in_order(mix_key_columns(users, outcomes["item"][rows]))
    rows = rows[order]
    # An exposure counts while the visitor's history would still hold it.
    sort_keys = groups * (len(rows) + MAX_HISTORY_EXPOSURES) + depths[rows]
    window_starts = sort_keys.searchsorted(sort_keys - MAX_HISTORY_EXPOSURES)
    weights = DEFAULT_POSITION_CURVE[get_position_bands(outcomes["position"][rows])]
    examined, clicks = (
        np.cumulative_sum(values, include_initial=True)
        for values in (weights * (outcomes["exposures"][rows] > 0), outcomes["clicks"][rows])
    )
    levels[rows] = classify_repeats(
        examined[:-1] - examined[window_starts],
        clicks[:-1] > clicks[starts],
        np.diff(outcomes["time"][rows], prepend=0),
    )
    repeat_counts[rows] = indexes - starts
    return levels, depths, repeat_counts


def _group_in_order(keys: Keys) -> tuple[Ints, Ints, Ints]:
    """Return a stable order that groups equal `keys`, and in that order each group's number and start."""
    # With the index in the low bits, a plain sort is stable, and several times as fast as a stable argsort.
    index_bits, indexes = np.uint64(len(keys).bit_length()), np.arange(len(keys), dtype=np.uint64)
    packed = np.sort(mix_key_columns(keys) << index_bits | indexes)
    prefixes = packed >> index_bits
    is_start = np.append(True, prefixes[1:] != prefixes[:-1])
    groups = is_start.cumsum() - 1
    return (packed - (prefixes << index_bits)).astype(np.intp), groups, np.flatnonzero(is_start)[groups]
