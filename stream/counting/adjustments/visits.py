"""The state of each visit, and its contribution to the score.

The contribution is a function of the visit's counts alone. Each change is recorded as the difference that it
makes, at the time of the visit's click, so the sums depend on neither arrival order nor batch boundaries.
"""

import numpy as np

from unbait.scoring.arrays import Floats, Ints, Keys, Records
from unbait.scoring.facts import ADJUSTMENT, CLICK, FACT, FLAG_UNLINKED, SATISFACTION
from unbait.stream.counting.deduplication_table import DeduplicationTable, DeduplicationUpdate
from unbait.stream.events.hashing import argsort_keys

from .visitor_caps import CLICK_CAP, EXPOSURE_CAP

# A "like" is any satisfaction, and a "dislike" any cancellation.
_COUNT_DTYPES = {
    "exposures": "<u2",
    "ranked_clicks": "<u2",  # clicks that name a ranking which exposed the item
    "other_clicks": "<u2",
    "ranked_satisfactions": "<u2",  # rankings that were satisfied
    "satisfactions": "u1",  # satisfactions that name no ranking
    "late_satisfactions": "u1",  # the same, on the next day
    "cancellations": "<u2",
}
(
    EXPOSURES,
    RANKED_CLICKS,
    OTHER_CLICKS,
    RANKED_SATISFACTIONS,
    SATISFACTIONS,
    LATE_SATISFACTIONS,
    CANCELLATIONS,
) = range(len(_COUNT_DTYPES))
_VISIT_STATE = np.dtype([*_COUNT_DTYPES.items(), ("time", "<u4")])
_CLICK_TIME_OFFSET = 1 << 32
"""Added to a click's time, so that the maximum of a visit's times is that of a click if it has any."""

VISIT_CHANGE = np.dtype(
    [("visit", "u8"), ("fact_index", "i8"), ("time", "f8"), ("count_index", "i8"), ("delta", "i8")],
)
"""The count of `visit` at `count_index` changes by `delta`, because of the fact at `fact_index`."""

# The kind and the flags of the adjustment for each row of `_compute_contributions`.
_CONTRIBUTION_KINDS = np.array([CLICK, SATISFACTION, CLICK, SATISFACTION]) + ADJUSTMENT
_CONTRIBUTION_FLAGS = np.array([0, 0, FLAG_UNLINKED, FLAG_UNLINKED])


def apply_changes(changes: Records, facts: Records, update: DeduplicationUpdate) -> Records:
    """Apply the VISIT_CHANGE rows `changes`, which index `facts`, and store the new states in `update`.

    Returns the adjustments to the score, as FACT rows.
    """
    by_time = np.argsort(changes["time"], kind="stable")
    changes = changes.take(by_time[argsort_keys(changes["visit"][by_time])])
    is_visit_start = np.diff(changes["visit"], prepend=np.uint64(0)) != 0
    starts, ends = np.flatnonzero(is_visit_start), np.flatnonzero(np.roll(is_visit_start, -1))
    keys, visit_indexes = changes["visit"][starts], is_visit_start.cumsum() - 1
    stored_counts, stored_times = _load_visits(keys, update.table)

    # The visit's counts after each change, of shape [count, change].
    deltas = np.zeros((len(_COUNT_DTYPES), len(changes)), np.int64)
    deltas[changes["count_index"], np.arange(len(changes))] = changes["delta"]
    running = deltas.cumsum(axis=1)
    counts_after = running + (stored_counts - (running - deltas)[:, starts])[:, visit_indexes]

    times_after = _compute_visit_times(changes, stored_times[visit_indexes], visit_indexes)
    times_before = np.roll(times_after, 1)
    times_before[starts] = stored_times % _CLICK_TIME_OFFSET
    _store_visits(keys, counts_after[:, ends], times_after[ends], update)

    gains = _compute_contributions(counts_after) - _compute_contributions(counts_after - deltas)
    rows, change_indexes = np.nonzero(np.abs(gains) > 1e-9)
    linked_changes = change_indexes[_CONTRIBUTION_FLAGS[rows] == 0]
    facts["flags"][changes["fact_index"][linked_changes]] &= ~np.uint8(FLAG_UNLINKED)
    adjustments, amounts = np.zeros(len(rows), FACT), gains[rows, change_indexes]
    adjustments["kind"], adjustments["flags"] = _CONTRIBUTION_KINDS[rows], _CONTRIBUTION_FLAGS[rows]
    adjustments["amount"] = amounts
    adjustments["time"] = np.where(amounts < 0, times_before[change_indexes], times_after[change_indexes])
    for name in ("feed", "item"):
        adjustments[name] = facts[name][changes["fact_index"][change_indexes]]
    return adjustments


def _compute_visit_times(changes: Records, stored_times: Ints, visit_indexes: Ints) -> Ints:
    """The visit's time after each of the sorted `changes`: that of its last click, else satisfaction."""
    times, counts = changes["time"].astype(np.int64), changes["count_index"]
    is_click = (counts == RANKED_CLICKS) | (counts == OTHER_CLICKS)
    is_satisfaction = (counts == RANKED_SATISFACTIONS) | (counts == SATISFACTIONS)
    times = np.maximum(np.where(is_click, times + _CLICK_TIME_OFFSET, times * is_satisfaction), stored_times)
    # Each visit's times are offset above those of the preceding visits, so one running maximum covers all.
    latest: Ints = np.maximum.accumulate(times + visit_indexes * 2 * _CLICK_TIME_OFFSET) % _CLICK_TIME_OFFSET
    return latest


def _compute_contributions(counts: Ints) -> Floats:
    """The contributions of the visits whose `counts` have shape [count, visit], with shape [4, visit].

    The rows are linked clicks, their satisfactions, unlinked clicks and unlinked satisfactions. Beyond
    EXPOSURE_CAP, responses are scaled down with the exposures, which preserves a frequent visitor's rate.
    """
    exposures, ranked, other, ranked_satisfactions, satisfactions, late_satisfactions, cancellations = (
        np.maximum(counts, 0)
    )
    linked = ranked + np.clip(exposures - ranked, 0, other)
    unlinked = ranked + other - linked
    same_day = np.maximum(ranked_satisfactions, satisfactions > 0) * (cancellations == 0)
    any_day = np.maximum(same_day, (late_satisfactions > 0) & (cancellations == 0))
    satisfied = np.minimum(any_day, linked)
    linked_or_one, unlinked_or_one = np.maximum(linked, 1), np.maximum(unlinked, 1)
    max_unlinked_satisfied = np.where(linked, unlinked, unlinked_or_one)
    unlinked_satisfied = np.clip(same_day - satisfied, 0, max_unlinked_satisfied)

    exposure_scale = EXPOSURE_CAP / np.maximum(exposures, EXPOSURE_CAP)
    scale = np.minimum(exposure_scale, CLICK_CAP / linked_or_one)
    remaining_clicks = CLICK_CAP - linked * scale
    unlinked_scale = np.minimum(remaining_clicks / unlinked_or_one, 1)
    return np.array(
        [linked * scale, satisfied * scale, unlinked * unlinked_scale, unlinked_satisfied * unlinked_scale]
    )


def _load_visits(keys: Keys, table: DeduplicationTable) -> tuple[Ints, Ints]:
    """The stored counts, of shape [count, visit], and times, with _CLICK_TIME_OFFSET for a clicked visit."""
    is_stored, values = table.get_values(keys)
    states = values.view(_VISIT_STATE)
    counts = np.array([states[name] for name in _COUNT_DTYPES], np.int64)
    # A visit has no state before its first response. Until then, its exposures are the count of its key.
    counts[EXPOSURES, ~is_stored] = table.get_counts(keys[~is_stored])
    return counts, states["time"] + _CLICK_TIME_OFFSET * (counts[RANKED_CLICKS] + counts[OTHER_CLICKS] > 0)


def _store_visits(keys: Keys, counts: Ints, times: Ints, update: DeduplicationUpdate) -> None:
    states = np.zeros(len(keys), _VISIT_STATE)
    for (name, dtype), values in zip(_COUNT_DTYPES.items(), counts, strict=True):
        states[name] = values.clip(0, np.iinfo(dtype).max)
    states["time"] = times
    update.put_values(keys, states)
