"""The holdout experiment's counts, by independent unit, in bounded memory.

A unit is one user while users are few. Past a limit, only a hash sample of the users keep their own rows,
and the others are pooled in anonymous groups. Each user is wholly in one unit, so units stay independent,
and each arm's totals stay exact.
"""

from typing import NamedTuple

import numpy as np

from unbait.scoring.arrays import Floats, Keys, Records
from unbait.scoring.facts import CLICK, EXPOSURE, FLAG_SESSION, SATISFACTION, has_flag
from unbait.scoring.outcomes import mix_key_columns

from .holdout import is_in_holdout

GROUP_COUNT = 256
"""In each arm."""
HOLDOUT_SUM = np.dtype(
    [
        ("feed", "<u8"),
        ("user", "<u8"),  # 0 in a group's row
        ("group", "<u2"),  # from 1 to GROUP_COUNT; 0 in a user's row
        ("is_held_out", "?"),
        ("counts", "<f8", 3),  # indexed by EXPOSURE, CLICK and SATISFACTION
    ]
)


class HoldoutSums(NamedTuple):
    rows: Records
    """HOLDOUT_SUM rows. A unit may have several."""
    sample_share: float = 1.0
    """The share of users who have their own rows after a merge."""


def sum_facts(facts: Records, share: float) -> Records:
    """Return a HOLDOUT_SUM for each user and feed in `facts`, given the held-out `share` of the users."""
    has_user = (facts["user"] != 0) & ~has_flag(facts, FLAG_SESSION)  # Sessions are never held out.
    indexes = np.flatnonzero(has_user & (facts["kind"] <= SATISFACTION))
    users, feeds, kinds, amounts = (facts[name][indexes] for name in ("user", "feed", "kind", "amount"))
    _, first, row_indexes = np.unique(mix_key_columns(users, feeds), return_index=True, return_inverse=True)
    rows = np.zeros(len(first), HOLDOUT_SUM)
    rows["user"], rows["feed"], rows["is_held_out"] = (
        users[first],
        feeds[first],
        is_in_holdout(users[first], share),
    )
    for kind in (EXPOSURE, CLICK, SATISFACTION):
        rows["counts"][:, kind] = np.bincount(row_indexes, amounts * (kinds == kind), len(rows))
    return rows


def merge_sums(sums: HoldoutSums, max_user_rows: int) -> HoldoutSums:
    """Return one row for each unit and feed. The sample is halved until its rows fit in `max_user_rows`."""
    rows, sample_share = _sum_rows(sums.rows), sums.sample_share
    has_user, quantiles = rows["user"] != 0, _hash_to_quantiles(rows["user"])
    while np.count_nonzero(has_user & (quantiles < sample_share)) > max_user_rows:
        sample_share /= 2
    is_pooled = has_user & (quantiles >= sample_share)
    rows["group"][is_pooled] = rows["user"][is_pooled] % GROUP_COUNT + 1
    rows["user"][is_pooled] = 0
    return HoldoutSums(_sum_rows(rows), sample_share)


def sum_by_unit(sums: HoldoutSums) -> Records:
    """Return one row for each unit, over all feeds."""
    rows = sums.rows.copy()
    rows["feed"] = 0
    return merge_sums(HoldoutSums(rows, sums.sample_share), len(rows)).rows


def _hash_to_quantiles(user_keys: Keys) -> Floats:
    """Uniform in [0, 1], and independent of the users' arms."""
    quantiles: Floats = mix_key_columns(user_keys, user_keys) / 2.0**64
    return quantiles


def _sum_rows(rows: Records) -> Records:
    keys = mix_key_columns(
        *(rows[name].astype(np.uint64) for name in ("feed", "user", "group", "is_held_out"))
    )
    _, first, row_indexes = np.unique(keys, return_index=True, return_inverse=True)
    merged: Records = rows.take(first)
    for column, counts in enumerate(rows["counts"].T):
        merged["counts"][:, column] = np.bincount(row_indexes, counts, len(merged))
    return merged
