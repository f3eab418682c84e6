"""An item's counters in one feed: exact totals, and the sums for the score, decayed on event time.

A decayed sum is stored relative to a landmark, the last multiple of the half-life before the item's newest
event. Moving the landmark multiplies by a power of two, so the result does not depend on the order of events.
"""

import numpy as np

from .arrays import Floats, Ints, Mask, Records
from .facts import (
    ADJUSTMENT,
    CLICK,
    EXPOSURE,
    FLAG_DEFERRED,
    FLAG_STATED,
    FLAG_UNLINKED,
    FLAG_UNRATED,
    READING,
)

BAND_START_POSITIONS = np.array([0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 16, 26])
"""The first position of each band. Band 0 holds exposures with no known position."""
DEFAULT_POSITION_CURVE: Floats = np.maximum(BAND_START_POSITIONS, 1) ** -0.5
"""1/√position, by band: the curve before the first training, and the prior mean of a fitted one."""
_BAND_BY_POSITION = (
    np.searchsorted(BAND_START_POSITIONS, np.arange(BAND_START_POSITIONS[-1] + 1), side="right") - 1
)

# The columns of the totals. Among the decayed sums, the first two hold only linked and stated responses.
CLICKS, SATISFIED = 0, 1
TOTAL_COLUMN_COUNT = 2 + len(BAND_START_POSITIONS)
EXPOSURES = slice(2, TOTAL_COLUMN_COUNT)
# The decayed sums have further columns: the unlinked responses, and then subsets of the first columns.
DECAYED_COLUMN_COUNT = TOTAL_COLUMN_COUNT + 7
(
    UNLINKED_CLICKS,
    UNLINKED_SATISFIED,
    UNLINKED_EXPOSURES,
    STATED_EXPOSURES,
    STATED_CLICKS,
    STATED_SATISFIED,
    UNRATED,
) = range(TOTAL_COLUMN_COUNT, DECAYED_COLUMN_COUNT)

# Each column is summed at several horizons:
#   LONG_TERM    the configured half-life
#   SQUARED      half of it, so this sums the squared weights, which gives the effective sample size
#   RECENT       1/64 of it, to detect a change of rate
#   SHORT_TERM   SHORT_TERM_HALF_LIFE seconds, for the same and for satisfaction that is still pending
#   LIFETIME     no decay
#   PRE_REWRITE  the part of LONG_TERM from before the headline was rewritten
HORIZON_COUNT = 6
LONG_TERM, SQUARED, RECENT, SHORT_TERM, LIFETIME, PRE_REWRITE = range(HORIZON_COUNT)
SHORT_TERM_HALF_LIFE = 120.0
AGE_HALF_LIVES = 3600 * 3.0 ** np.arange(6, dtype=np.float32)
"""From an hour to ten days: the terms of an age curve (effects/age.py)."""
AGED_HORIZONS = [LONG_TERM, RECENT, LIFETIME]
_MIN_EXPONENT = -300  # Scales any float32 to zero. `exp2` is slow when it underflows.
_DITHER_RATIO = 4096
_AGE_RESOLUTION_SECONDS = 16

COUNTER = np.dtype(
    [
        ("newest", "<f8"),  # the time of the newest event
        ("oldest", "<f8"),  # the time of the oldest event
        ("shown", "<f8"),  # the time of the newest exposure
        ("retitled", "<f8"),  # the time of the last headline edit
        ("rewritten", "<f8"),  # the share of the headline that this edit changed, from 0 to 1
        ("reading", "<f8", 3),  # reading times: their count, their sum, the sum of their squares
        ("total", "<i8", TOTAL_COLUMN_COUNT),
        ("decayed", "<f4", (HORIZON_COUNT, DECAYED_COLUMN_COUNT)),
        # Exposures, weighted by DEFAULT_POSITION_CURVE and by each age term at their time since `oldest`.
        ("aged", "<f4", (len(AGED_HORIZONS), len(AGE_HALF_LIVES))),
        ("is_upgraded", "<u8"),  # 1 if it has events of format 1, which may be older than `oldest`
    ]
)


def get_horizon_half_lives(half_life: float) -> Floats:
    """Return each horizon's half-life in seconds, given the long-term `half_life`."""
    return np.array([half_life, half_life / 2, half_life / 64, SHORT_TERM_HALF_LIFE, np.inf, half_life])


def compute_age_terms(ages: Floats) -> Floats:
    """Return 2^(−age / half-life) by [term, age], for `ages` in seconds. A negative age counts as 0."""
    exponents = np.maximum(ages, 0).astype(np.float32) / AGE_HALF_LIVES[:, None]
    terms: Floats = np.exp2(-np.minimum(exponents, 30))
    return terms


def compute_mean_age_terms(counters: Records) -> Floats:
    """Return each age term since `oldest`, averaged over an item's exposures, by [horizon, term, item]."""
    exposures = counters["decayed"][:, AGED_HORIZONS, EXPOSURES] @ DEFAULT_POSITION_CURVE.astype(np.float32)
    means = np.divide(
        counters["aged"],
        exposures[..., None],
        out=np.ones_like(counters["aged"]),
        where=exposures[..., None] > 0,
    )
    terms: Floats = np.clip(means, 0, 1).transpose(1, 2, 0)
    return terms


def get_position_bands(position: Ints) -> Ints:
    """Return the band of each `position`. Positions start at 1, and 0 is unknown."""
    return _BAND_BY_POSITION.take(position, mode="clip")


def sum_totals(counters: Records) -> tuple[Ints, Ints, Ints]:
    """Return the exact exposures, clicks and satisfactions, each with the shape of `counters`."""
    total = counters["total"]
    return total[..., EXPOSURES].sum(axis=-1), total[..., CLICKS], total[..., SATISFIED]


def compute_decayed_sums(counters: Records, now: float, half_life: float, weights: Floats) -> Floats:
    """Return weighted sums of the columns by [sum, horizon, item], given `weights` by [sum, column].

    They are decayed to `now`, or to SHORT_TERM_HALF_LIFE before the item's newest event if that is later.
    """
    half_lives = get_horizon_half_lives(half_life)[:, None]
    newest = counters["newest"]
    age = np.maximum(newest - SHORT_TERM_HALF_LIFE, now) / half_lives - np.floor(newest / half_lives)
    decay = np.exp2(-np.minimum(age, 60).astype(np.float32))
    stored = np.ascontiguousarray(counters["decayed"]).reshape(-1, DECAYED_COLUMN_COUNT)
    sums = (stored @ weights.T.astype(np.float32)).reshape(len(counters), HORIZON_COUNT, len(weights))
    decayed: Floats = np.multiply(sums.T, decay, order="C")
    return np.maximum(decayed, 0, out=decayed)


def accumulate_facts(counters: Records, rows: Ints, facts: Records, half_life: float) -> None:
    """Add `facts[i]` to `counters[rows[i]]`, in place. The cost is linear in the lengths of both."""
    kind, time, amount, flags = (facts[name].copy() for name in ("kind", "time", "amount", "flags"))
    is_scored = ~facts["capped"] & (flags & FLAG_DEFERRED == 0)
    is_total, kind = kind < READING, kind % ADJUSTMENT

    if len(readings := np.flatnonzero(is_scored & (kind == READING))):
        sign = np.where(facts["kind"][readings] == READING, 1, -1)[:, None]
        np.add.at(counters["reading"], rows[readings], sign * amount[readings, None] ** np.arange(3))
        is_scored[readings] = False

    is_exposure, bands = kind == EXPOSURE, get_position_bands(facts["position"])
    column = np.where(is_exposure, EXPOSURES.start + bands, kind - CLICK + CLICKS)
    cells, cell_index = _index_cells(rows[is_total], column[is_total], len(counters))
    added = np.zeros(len(cells[0]), np.int64)
    np.add.at(added, cell_index, amount[is_total].astype(np.int64))
    counters["total"][cells] += added

    half_lives = get_horizon_half_lives(half_life)[:, None]
    old_landmarks = np.floor(counters["newest"] / half_lives)
    old_origins = counters["oldest"].copy()
    _extend_time_range(counters, rows[is_scored], time[is_scored], is_exposure[is_scored])
    landmarks = np.floor(counters["newest"] / half_lives)
    moved = np.flatnonzero((old_landmarks != landmarks).any(axis=0) & old_landmarks.any(axis=0))
    decay = np.exp2(np.maximum(old_landmarks - landmarks, _MIN_EXPONENT))
    counters["decayed"][moved] *= decay.T[moved, :, None]
    counters["aged"][moved] *= decay[AGED_HORIZONS].T[moved, :, None]
    backdated = np.flatnonzero(counters["oldest"] < old_origins)
    counters["aged"][backdated] *= compute_age_terms((old_origins - counters["oldest"])[backdated]).T[:, None]

    indexes, column = _select_columns(np.flatnonzero(is_scored), kind, flags, column)
    weights = amount * np.exp2(np.minimum(time / half_lives - landmarks.take(rows, axis=1), 1))
    weights[PRE_REWRITE] *= (time < counters["retitled"][rows]) * counters["rewritten"][rows]
    cells, cell_index = _index_cells(rows[indexes], column, len(counters))
    increments = np.array([np.bincount(cell_index, weight[indexes], len(cells[0])) for weight in weights]).T
    _add_with_dithering(counters, cells, increments)

    position_weights = DEFAULT_POSITION_CURVE.take(bands) * (is_scored & is_exposure)
    _add_age_terms(counters, rows, time, [weights[horizon] * position_weights for horizon in AGED_HORIZONS])


def apply_headline_rewrites(counters: Records, times: Floats, rewritten: Floats, half_life: float) -> None:
    """Mark the share `rewritten` of each item's sums as PRE_REWRITE, in place, for edits at these `times`.

    If the counters already hold events from after an edit, the share before it assumes constant traffic.
    """
    rows = np.flatnonzero(times > counters["retitled"])
    first_time, last_time = get_first_times(counters)[rows], counters["shown"][rows]
    edit_weight, first_weight = (
        np.exp2(-np.maximum(last_time - time, 0) / half_life) for time in (times[rows], first_time)
    )
    older_share = np.maximum(edit_weight - first_weight, 0) / np.maximum(1 - first_weight, 1e-12)
    older_share = np.where(times[rows] > last_time, 1, older_share)
    sums = counters["decayed"][rows]
    unmarked = np.maximum(sums[:, LONG_TERM] * older_share[:, None] - sums[:, PRE_REWRITE], 0)
    sums[:, PRE_REWRITE] += unmarked * rewritten[rows, None]
    counters["decayed"][rows] = sums
    counters["retitled"][rows], counters["rewritten"][rows] = times[rows], rewritten[rows]


def get_first_times(counters: Records) -> Floats:
    """Return a time that none of each item's events precedes."""
    return np.where(counters["is_upgraded"], 0, counters["oldest"])


def _add_age_terms(counters: Records, rows: Ints, times: Floats, weights: list[Floats]) -> None:
    """Add the facts of these `rows` and `times` to `aged`, with an array of `weights` for each horizon."""
    # Times are rounded up, so that a run of facts of one item needs its terms only once.
    times = np.ceil(times / _AGE_RESOLUTION_SECONDS) * _AGE_RESOLUTION_SECONDS
    is_start = np.ones(len(rows), bool)
    is_start[1:] = (rows[1:] != rows[:-1]) | (times[1:] != times[:-1])
    starts = np.flatnonzero(is_start)
    run_rows, run_weights = rows[starts], np.array([np.add.reduceat(each, starts) for each in weights])
    terms = compute_age_terms(times[starts] - counters["oldest"][run_rows])
    products = (run_weights[:, None] * terms).reshape(len(weights) * len(terms), len(starts))
    sums = np.array([np.bincount(run_rows, each, len(counters)) for each in products], np.float32)
    counters["aged"] += sums.T.reshape(counters["aged"].shape)


def _select_columns(scored: Ints, kind: Ints, flags: Ints, column: Ints) -> tuple[Ints, Ints]:
    """Return pairs of a fact's index, from among `scored`, and a decayed column that the fact adds to."""
    kind, flags, column = kind[scored], flags[scored], column[scored]
    is_unlinked, is_exposure = flags & FLAG_UNLINKED != 0, kind == EXPOSURE
    is_stated, is_unrated = (flags & FLAG_STATED != 0) & ~is_unlinked, flags & FLAG_UNRATED != 0
    subsets = [scored[is_unlinked & is_exposure], scored[is_stated], scored[is_unrated]]
    columns = [
        column + (is_unlinked & ~is_exposure) * (UNLINKED_CLICKS - CLICKS),
        np.full(len(subsets[0]), UNLINKED_EXPOSURES),
        STATED_EXPOSURES + kind[is_stated],
        np.full(len(subsets[2]), UNRATED),
    ]
    return np.concatenate([scored, *subsets]), np.concatenate(columns)


def _add_with_dithering(counters: Records, cells: tuple[Ints, Ints], increments: Floats) -> None:
    """Add `increments`, by [cell, horizon], to the decayed sums.

    A float32 above 2²⁴ would never grow by 1, so a sum far larger than its increment is rounded up or down in
    proportion. The exact totals times the golden ratio give uniformly distributed thresholds, and no bias.
    """
    sums = counters["decayed"][cells[0], :, cells[1]] + increments
    cell, horizon = np.nonzero((sums > _DITHER_RATIO * np.abs(increments)) & (increments != 0))
    threshold = counters["total"][cells[0][cell]].sum(axis=1) * (5**0.5 - 1) / 2 % 1
    sums[cell, horizon] += (threshold - 0.5) * np.spacing(sums[cell, horizon].astype(np.float32))
    counters["decayed"][cells[0], :, cells[1]] = sums


def _index_cells(rows: Ints, column: Ints, row_count: int) -> tuple[tuple[Ints, Ints], Ints]:
    """Return the distinct (row, column) pairs, which are sparse, and each fact's index among them."""
    flat_cell = rows * DECAYED_COLUMN_COUNT + column
    is_used = np.zeros(row_count * DECAYED_COLUMN_COUNT, bool)
    is_used[flat_cell] = True
    cells, indexes = np.flatnonzero(is_used), np.empty(len(is_used), np.int32)
    indexes[cells] = np.arange(len(cells))
    return np.divmod(cells, DECAYED_COLUMN_COUNT), indexes[flat_cell].astype(np.intp)


def _extend_time_range(counters: Records, rows: Ints, times: Floats, is_exposure: Mask) -> None:
    # `ufunc.at` is many times as slow on a field of records, or on an unpickled dtype, so these are copies.
    newest, oldest, last_shown = (counters[name].astype(float) for name in ("newest", "oldest", "shown"))
    oldest[newest == 0], times = np.inf, times.astype(float)
    np.maximum.at(newest, rows, times)
    np.minimum.at(oldest, rows, times)
    np.maximum.at(last_shown, rows[is_exposure], times[is_exposure])
    counters["newest"], counters["oldest"], counters["shown"] = newest, np.minimum(oldest, newest), last_shown
