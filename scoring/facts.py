"""Facts: the fixed-size records that events become once the counting rules have been applied.

Counters are sums of facts, and the model trains on the most recent ones.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .arrays import Mask, Records

EXPOSURE, CLICK, SATISFACTION, READING = range(4)
ADJUSTMENT = 4
"""Added to a kind: the fact changes the score and no total. An adjusted READING retracts its seconds."""
MAX_POSITION = 255

FLAG_UNRATED = 1
"""Clicks from a `counts` event that has no `satisfied`."""
FLAG_STATED = 2
"""A total from a `counts` event, which is final."""
FLAG_UNLINKED = 4
"""An exposure that no click can be linked to, or a response that is linked to no earlier fact."""
FLAG_DEFERRED = 8
"""The fact affects the score only through adjustments."""
FLAG_SHARED = 16
"""Many visitors share the fact's `user`, so the score treats it as anonymous."""
FLAG_SESSION = 32
"""The fact's `user` is a session id."""
FLAG_UNDATED = 64
"""The event had no timestamp, so `time` is its arrival time."""
FLAG_BACKDATED = 128
"""`time` is long before the event's arrival time."""

FACT = np.dtype(
    [
        ("time", "<f8"),  # event time, in seconds since 1970
        ("feed", "<u8"),
        ("item", "<u8"),
        ("user", "<u8"),  # the user, else the session, else 0
        ("ranking", "<u8"),  # 0 if the event has no ranking id
        ("headline", "<u8"),  # the headline that was shown, in a headline test; else 0
        ("amount", "<f8"),  # 1; a `counts` event's total; −1 for a cancelled satisfaction; seconds read
        ("propensity", "<f4"),  # of an exposure: the probability of this item in this position; 0 if unknown
        ("position", "u1"),  # from 1 to MAX_POSITION, or 0 if unknown
        ("kind", "u1"),
        ("capped", "?"),  # over the limit on one user's effect on one item's score
        ("flags", "u1"),
        ("layout", "<u4"),  # the hash of the context's `device` and `layout`; 0 if it has neither
        ("context", "<u4"),  # the hash of the whole context; 0 if there is none
    ]
)


def has_flag(facts: Records, flag: int) -> Mask:
    """Return which `facts` have any bit of `flag` set."""
    flagged: Mask = facts["flags"] & flag != 0
    return flagged


def concatenate_facts(parts: Sequence[Records]) -> Records:
    """Concatenate contiguous FACT arrays as bytes. numpy would copy records field by field."""
    return np.concatenate([part.view(np.uint8) for part in parts]).view(FACT)


Scalar = str | bool | int | float
Fields = Mapping[str, Scalar | Sequence[Scalar]]
"""The attributes of an item or a user, by name."""


class HeadlineVariant(NamedTuple):
    """An item with one of its current or earlier headlines."""

    item: int
    headline: int
    end_time: float
    """Facts with no `headline` before this event time belong to this variant."""
    fields: Fields | None
    """None if they equal the item's fields."""
