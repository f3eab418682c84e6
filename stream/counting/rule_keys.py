"""The keys under which the counting rules keep state. They are stored, so none may change within a format.

Each function maps arrays of one length to keys of that length. A key is 0 where the first argument is.
"""

from typing import NamedTuple

import numpy as np

from unbait.scoring.arrays import Floats, Ints, Keys, Records
from unbait.stream.events.hashing import derive_keys

DAY_SECONDS = 86_400

# Namespaces: each is mixed into its keys, so that equal ids give different keys for different rules.
_VIEW, _SATISFIED, _CANCELLED = range(10, 13)
_VISIT, STATED_TOTAL, READING_TIME, REPEATED_CLICK, EXCESS_FACT, RANKING_TIME = range(14, 20)


class SatisfactionKeys(NamedTuple):
    subject: Keys
    """What can be satisfied once: the (ranking, item), or else the (user, item)."""
    satisfied: Keys
    """Records that the subject was satisfied."""
    cancelled: Keys
    """Records that the subject's satisfaction was cancelled."""


def make_event_keys(id_keys: Keys, id_scopes: Keys) -> Keys:
    """The key of each event's id within its scope. The arguments are columns of RawFactBatch."""
    return np.where(id_scopes, derive_keys(id_keys, id_scopes), id_keys)


def make_item_keys(facts: Records) -> Keys:
    """The key of the (item, feed) of each of `facts`. The other functions take it as `item_keys`."""
    return derive_keys(facts["item"].copy(), facts["feed"])


def make_view_keys(rankings: Keys, item_keys: Keys, kind: Ints | int) -> Keys:
    """The key of the fact of this `kind` for each view, which is a (ranking, item)."""
    return derive_view_keys(make_view_prefixes(rankings, item_keys), kind)


def make_view_prefixes(rankings: Keys, item_keys: Keys) -> Keys:
    """The part of `make_view_keys` that all kinds share, for a caller that needs several. Never stored."""
    return derive_keys(rankings, item_keys)


def derive_view_keys(view_prefixes: Keys, kind: Ints | int) -> Keys:
    """The rest of `make_view_keys`."""
    return derive_keys(view_prefixes, kind, _VIEW)


def make_satisfaction_keys(rankings: Keys, users: Keys, item_keys: Keys) -> SatisfactionKeys:
    """The keys for satisfactions. They are 0 only where both `rankings` and `users` are."""
    subject = derive_keys(np.where(rankings, rankings, users), item_keys, rankings == 0)
    return SatisfactionKeys(subject, derive_keys(subject, _SATISFIED), derive_keys(subject, _CANCELLED))


def make_visit_keys(visitors: Keys, item_keys: Keys, times: Floats) -> Keys:
    """The key of each visit: all facts of one visitor and one item on one UTC day. `times` are in seconds."""
    days = (times / DAY_SECONDS).astype(np.uint64)
    return derive_keys(visitors, item_keys, days << np.uint64(8) | np.uint64(_VISIT))
