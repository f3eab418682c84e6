"""Caps one visitor's influence on an item's score, and detects the ids that many visitors share."""

import numpy as np

from unbait.scoring.arrays import Ints, Keys, Mask, Records
from unbait.scoring.facts import (
    ADJUSTMENT,
    CLICK,
    EXPOSURE,
    FACT,
    FLAG_SESSION,
    FLAG_SHARED,
    FLAG_STATED,
    FLAG_UNLINKED,
    READING,
    SATISFACTION,
    has_flag,
)
from unbait.stream.counting import rule_keys
from unbait.stream.counting.deduplication_table import DeduplicationTable, DeduplicationUpdate
from unbait.stream.events.hashing import argsort_keys, derive_keys, find_keys, group_keys, hash_ids

EXPOSURE_CAP, CLICK_CAP = 5, 2
"""The maximum number of exposures, and of clicks, that one visit contributes to the score."""

MIN_SHARED_EXCESS, MIN_SHARED_REPEATS, MAX_REPEATS_PER_ITEM = 500, 50, 10
"""An id counts as shared once it has MIN_SHARED_EXCESS facts over the caps and MIN_SHARED_REPEATS repeated
clicks, of which each item contributes at most MAX_REPEATS_PER_ITEM.

Neither reloading a page nor flooding a few items reaches both thresholds, so such visitors stay capped.
"""
_PLACEHOLDER_WORDS = (
    *("anonymous", "anon", "guest", "unknown"),
    *("none", "nil", "null", "nan", "n/a", "(not set)"),
)
_PLACEHOLDER_KEYS = hash_ids(
    [
        *(to_case(word) for word in _PLACEHOLDER_WORDS for to_case in (str.lower, str.title, str.upper)),
        *("NaN", "-1", "[object Object]", "00000000-0000-0000-0000-000000000000", "0" * 32),
    ]
)


def cap_visitors(facts: Records, item_keys: Keys, sessions: Keys, update: DeduplicationUpdate) -> Keys:
    """Set `capped` and the visitor flags, in place, on each of `facts` that is not a stated total.

    `item_keys` and `sessions` have one element per fact. Returns each fact's visit key, or 0 if it is
    anonymous or a stated total.
    """
    is_single = ~has_flag(facts, FLAG_STATED)
    visit_keys = np.zeros(len(facts), np.uint64)
    indexes = np.flatnonzero(is_single & (facts["user"] != 0))
    users, kinds, items = facts["user"][indexes], facts["kind"][indexes], item_keys[indexes]
    keys = rule_keys.make_visit_keys(users, items, facts["time"][indexes])
    ordinals, is_capped = _count_within_visits(keys, kinds, update.table)

    if (is_shared := _find_shared_ids(users, items, kinds, ordinals, update)).any():
        # Under a shared id, the session identifies the visitor. Without a session, the fact is anonymous.
        has_session = is_shared & (sessions[indexes] != 0) & (sessions[indexes] != users)
        with_session, without_session = indexes[has_session], indexes[is_shared & ~has_session]
        facts["user"][with_session] = sessions[with_session]
        facts["flags"][with_session] |= FLAG_SESSION
        facts["flags"][without_session] |= FLAG_SHARED
        indexes = indexes[has_session | ~is_shared]
        kinds = facts["kind"][indexes]
        keys = rule_keys.make_visit_keys(facts["user"][indexes], item_keys[indexes], facts["time"][indexes])
        _, is_capped = _count_within_visits(keys, kinds, update.table)

    visit_keys[indexes] = keys
    is_counted: Mask = kinds != READING
    capped = indexes[is_capped & is_counted]
    facts["capped"][capped] = True
    update.add_keys((keys + kinds)[is_counted])
    anonymous = np.flatnonzero(is_single & (visit_keys == 0))
    is_unranked: Mask = facts["ranking"][anonymous] == 0
    unlinked = anonymous[is_unranked]
    facts["flags"][unlinked] |= FLAG_UNLINKED
    return visit_keys


def cap_stated_totals(
    facts: Records, event_indexes: Ints, item_keys: Keys, update: DeduplicationUpdate
) -> Records:
    """Set `capped`, in place, on the stated totals in `facts` that name a visitor.

    `event_indexes` and `item_keys` have one element per fact. Returns the adjustments that replace those
    totals in the score: the first of each kind in each visit, scaled down to the caps.
    """
    indexes = np.flatnonzero(has_flag(facts, FLAG_STATED))
    indexes = indexes[facts["user"][indexes] != 0]
    if not len(indexes):
        return np.zeros(0, FACT)
    indexes = indexes[~np.isin(facts["user"][indexes], _PLACEHOLDER_KEYS)]
    totals, events = facts[indexes], np.unique(event_indexes[indexes], return_inverse=True)[1]
    facts["capped"][indexes] = True

    # One divisor for all totals of an event preserves its rates.
    divisors, caps = np.ones(len(indexes)), np.where(totals["kind"] == EXPOSURE, EXPOSURE_CAP, CLICK_CAP)
    np.maximum.at(divisors, events, totals["amount"] / caps)
    visit_keys = rule_keys.make_visit_keys(totals["user"], item_keys[indexes], totals["time"])
    is_first = update.add_new_keys(derive_keys(visit_keys, rule_keys.STATED_TOTAL, totals["kind"]))
    totals["amount"] /= divisors[events]
    totals["kind"] += ADJUSTMENT
    totals["user"] = 0
    adjustments: Records = totals.compress(is_first)
    return adjustments


def find_known_shared_ids(visitors: Keys, table: DeduplicationTable) -> Mask:
    """Whether each of `visitors` is a placeholder, or counts as shared by the traffic in `table`."""
    repeat_counts = table.get_counts(derive_keys(visitors, rule_keys.REPEATED_CLICK))
    excess_counts = table.get_counts(derive_keys(visitors, rule_keys.EXCESS_FACT))
    is_shared: Mask = (repeat_counts >= MIN_SHARED_REPEATS) & (excess_counts >= MIN_SHARED_EXCESS)
    return is_shared | (find_keys(_PLACEHOLDER_KEYS, visitors) >= 0)


def count_occurrences(keys: Keys, table: DeduplicationTable) -> Ints:
    """For each of `keys`, its count in `table` plus its occurrences in `keys` up to and including itself."""
    order = argsort_keys(keys)
    sorted_keys, counts = keys[order], np.empty(len(keys), np.intp)
    batch_ordinals = np.arange(1, len(keys) + 1) - np.searchsorted(sorted_keys, sorted_keys)
    counts[order] = table.get_counts(sorted_keys) + batch_ordinals
    return counts


def _count_within_visits(visit_keys: Keys, kinds: Ints, table: DeduplicationTable) -> tuple[Ints, Mask]:
    """Each fact's 1-based ordinal among those of its kind in its visit, and whether it exceeds the cap.

    A visit's exposures are counted under its key, and each other kind under the key plus that kind. Responses
    are capped as soon as exposures are. Otherwise a frequent visitor's clicks would count in a headline test
    against exposures that no longer do.
    """
    order = argsort_keys(visit_keys)
    visit_keys, kinds = visit_keys[order], kinds[order]
    is_exposure = kinds == EXPOSURE
    responses = np.flatnonzero(~is_exposure)
    response_keys, response_kinds = visit_keys[responses], kinds[responses]

    exposure_counts = _count_within_runs(visit_keys, is_exposure)
    ordinals = table.get_counts(visit_keys + kinds) + is_exposure * exposure_counts
    for kind in (CLICK, SATISFACTION):
        has_kind = response_kinds == kind
        ordinals[responses] += has_kind * _count_within_runs(response_keys, has_kind)
    is_capped = ordinals > EXPOSURE_CAP
    is_capped[responses] |= table.get_counts(response_keys) + exposure_counts[responses] > EXPOSURE_CAP

    inverse_order = np.empty_like(order)
    inverse_order[order] = np.arange(len(order))
    return ordinals[inverse_order], is_capped[inverse_order]


def _count_within_runs(keys: Keys, is_counted: Mask) -> Ints:
    """The cumulative sum of `is_counted`, restarted at each run of equal `keys`."""
    increments = is_counted.astype(np.intp)
    running_counts = increments.cumsum()
    counts: Ints = running_counts - np.maximum.accumulate(
        (running_counts - increments) * _mark_run_starts(keys)
    )
    return counts


def _mark_run_starts(keys: Keys) -> Mask:
    is_run_start = np.ones(len(keys), bool)
    is_run_start[1:] = keys[1:] != keys[:-1]
    return is_run_start


def _find_shared_ids(
    users: Keys, item_keys: Keys, kinds: Ints, ordinals: Ints, update: DeduplicationUpdate
) -> Mask:
    """For each fact, whether its user is a placeholder, or has more traffic than one person generates."""
    is_repeat = (kinds == CLICK) & (ordinals > 1)
    repeat_keys = derive_keys(users[is_repeat], item_keys[is_repeat], rule_keys.REPEATED_CLICK)
    is_counted = count_occurrences(repeat_keys, update.table) <= MAX_REPEATS_PER_ITEM
    update.add_keys(repeat_keys[is_counted])

    # The facts of one event are adjacent, so this drops most repeated users without sorting.
    batch_users = users.compress(_mark_run_starts(users))
    repeating_users = users[is_repeat][is_counted]
    excess_users = users[is_repeat | (ordinals > EXPOSURE_CAP)]
    shared = _select_frequent(
        batch_users, repeating_users, rule_keys.REPEATED_CLICK, MIN_SHARED_REPEATS, update
    )
    shared = _select_frequent(shared, excess_users, rule_keys.EXCESS_FACT, MIN_SHARED_EXCESS, update)
    return find_keys(np.concatenate([shared, _PLACEHOLDER_KEYS]), users) >= 0


def _select_frequent(
    candidates: Keys, occurrences: Keys, namespace: int, threshold: int, update: DeduplicationUpdate
) -> Keys:
    """Add `occurrences` to the users' counts in `namespace`. Returns the `candidates` at `threshold`."""
    users, _, user_indexes = group_keys(occurrences)
    keys, new_counts = derive_keys(users, namespace), np.bincount(user_indexes)
    # A count stops at its threshold, which bounds the keys that one user adds to the window.
    remaining = threshold - update.table.get_counts(keys).astype(np.intp)
    update.add_keys(keys.repeat(np.clip(remaining, 0, new_counts)))
    was_frequent = update.table.get_counts(derive_keys(candidates, namespace)) >= threshold
    return candidates.compress(was_frequent | (find_keys(users[new_counts >= remaining], candidates) >= 0))
