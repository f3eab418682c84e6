"""Merges the dwell heartbeats of a visit into one reading time: the longest."""

import numpy as np

from unbait.scoring.arrays import Keys, Records
from unbait.scoring.facts import ADJUSTMENT, FACT, FLAG_DEFERRED, READING
from unbait.stream.counting import rule_keys
from unbait.stream.counting.deduplication_table import DeduplicationUpdate
from unbait.stream.events.hashing import derive_keys, group_keys

from .visitor_caps import EXPOSURE_CAP, count_occurrences


def merge_readings(facts: Records, item_keys: Keys, visit_keys: Keys, update: DeduplicationUpdate) -> Records:
    """Defer, in place in `facts`, all but the longest reading of each (ranking, item), or else of each visit.

    `item_keys` and `visit_keys` have one element per fact. Returns the adjustments that retract the readings
    of earlier batches which longer ones replace.
    """
    readings = np.flatnonzero(facts["kind"] == READING)
    readings = readings[(facts["ranking"][readings] | visit_keys[readings]) != 0]
    if not len(readings):
        return np.zeros(0, FACT)

    # Longest first, so that the first reading of each subject is its longest.
    readings = readings[np.argsort(-facts["amount"][readings], kind="stable")]
    rankings = facts["ranking"][readings]
    subjects = np.where(rankings, derive_keys(rankings, item_keys[readings]), visit_keys[readings])
    keys, first_indexes, _ = group_keys(derive_keys(subjects, rule_keys.READING_TIME))
    longest = readings[first_indexes]
    is_stored, stored_seconds = update.table.get_floats(keys)
    is_counted = ~is_stored | (facts["amount"][longest] > stored_seconds)

    # A visit may have readings under several rankings, but no more than it may have exposures.
    new = np.flatnonzero(~is_stored & (visit_keys[longest] != 0))
    cap_keys = visit_keys[longest[new]] + np.uint64(READING)
    is_counted[new] = count_occurrences(cap_keys, update.table) <= EXPOSURE_CAP
    update.add_keys(cap_keys[is_counted[new]])
    update.put_floats(keys[is_counted], facts["amount"][longest[is_counted]])

    is_replaced = is_counted & is_stored
    retractions: Records = facts[longest[is_replaced]]
    retractions["kind"], retractions["amount"] = READING + ADJUSTMENT, stored_seconds[is_replaced]
    retractions["user"] = 0
    facts["flags"][np.setdiff1d(readings, longest[is_counted])] |= FLAG_DEFERRED
    return retractions
