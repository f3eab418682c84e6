"""Derives visitors' histories from counted facts, and the joins of sessions to users."""

import numpy as np

from unbait.scoring.arrays import Keys, Mask, Records
from unbait.scoring.facts import (
    ADJUSTMENT,
    EXPOSURE,
    FLAG_SHARED,
    FLAG_STATED,
    SATISFACTION,
)
from unbait.scoring.visits import MAX_HISTORY_EXPOSURES, MAX_HISTORY_RESPONSES, VISIT_FACT
from unbait.stream.events.hashing import derive_keys, group_keys

from .adjustments.visitor_caps import find_known_shared_ids
from .deduplication_table import DeduplicationTable

MAX_HISTORY_SESSIONS = 3
"""A user's history includes this many of the most recently joined sessions."""


def select_visit_facts(facts: Records) -> tuple[Keys, Records]:
    """The visitor key and the VISIT_FACT of each of the counted `facts` that belongs to one visitor.

    A cancellation belongs to it even if the totals exclude it. A stated total above 0 gives one row.
    """
    kinds, flags, amounts = facts["kind"].copy(), facts["flags"].copy(), facts["amount"].copy()
    is_cancellation: Mask = (kinds == SATISFACTION + ADJUSTMENT) & (amounts < 0)
    is_selected: Mask = ((kinds <= SATISFACTION) & (amounts != 0)) | is_cancellation
    is_selected &= (facts["user"] != 0) & (flags & FLAG_SHARED == 0)
    # Every stated total that names a visitor is capped, unless the id is a placeholder.
    is_selected &= (flags & FLAG_STATED == 0) | facts["capped"]
    indexes = np.flatnonzero(is_selected)
    rows = np.empty(len(indexes), VISIT_FACT)
    for name in ("time", "item", "feed", "layout", "position"):
        rows[name] = facts[name][indexes]
    rows["kind"], rows["amount"] = kinds[indexes] % ADJUSTMENT, np.sign(amounts[indexes])
    return facts["user"][indexes], rows


def select_joins(joins: Records, table: DeduplicationTable) -> Records:
    """The last of the SESSION_JOIN rows `joins` for each pair, in their order, unless an id is shared."""
    if not len(joins):
        return joins
    pair_keys = derive_keys(joins["user"][::-1].copy(), joins["session"][::-1])
    joins = joins.take(np.sort(len(joins) - 1 - group_keys(pair_keys).first_indexes))
    is_shared = find_known_shared_ids(joins["user"].copy(), table)
    is_shared |= find_known_shared_ids(joins["session"].copy(), table)
    return joins.compress(~is_shared)


def limit_history(rows: Records) -> Records:
    """The newest exposures and responses among one visitor's VISIT_FACT `rows`, oldest first.

    Rows with equal times keep their order.
    """
    order = rows["time"].argsort(kind="stable")
    if len(rows) > min(MAX_HISTORY_EXPOSURES, MAX_HISTORY_RESPONSES):
        is_exposure = rows["kind"][order] == EXPOSURE
        is_kept = np.zeros(len(rows), bool)
        is_kept[is_exposure.nonzero()[0][-MAX_HISTORY_EXPOSURES:]] = True
        is_kept[(~is_exposure).nonzero()[0][-MAX_HISTORY_RESPONSES:]] = True
        order = order[is_kept]
    return rows.take(order)
