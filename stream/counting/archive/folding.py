"""Adds facts to the archive, and keeps it within its limits.

Each event is in one row: its own if its visitor is in the sample, and otherwise a sum. Which rows remain
depends on hashes and times, and never on clicks, so every rate in the archive is unbiased.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from unbait.scoring.arrays import Keys, Mask, Records
from unbait.scoring.facts import (
    FLAG_DEFERRED,
    FLAG_SHARED,
    FLAG_STATED,
    FLAG_UNLINKED,
    HeadlineVariant,
    has_flag,
)
from unbait.scoring.outcomes import assign_headlines, concatenate_outcomes, join_outcomes, mix_key_columns
from unbait.stream.events.hashing import argsort_keys

from .sums import sum_outcomes

MAX_ROWS_PER_VISITOR = 2000
"""A visitor's older rows are summed, so that a crawler cannot fill the sample."""
_THINNING_OFFSET_SECONDS = 86_400


class ArchiveLimits(NamedTuple):
    max_rows: int = 1_000_000
    """Visitors' rows take at most half."""
    max_seconds: float = 60 * 86_400
    """The maximum event time from the oldest row to the newest."""


def fold_facts(
    archive: Records,
    facts: Records,
    limits: ArchiveLimits,
    variants: Sequence[HeadlineVariant] = (),
    split_time: float = 0,
) -> Records:
    """Return the OUTCOME rows of `archive` with `facts` added. `attach_late_responses` makes them trainable.

    `variants` are the items' earlier headlines. No sum has events on both sides of `split_time`.
    """
    rows = concatenate_outcomes([archive, _convert_facts(facts)])
    if variants:
        rows["headline"] = assign_headlines(rows, variants)
    times = rows["time"].copy()
    is_current = times >= times.max(initial=0) - limits.max_seconds
    is_sampled = _sample_visitors(rows["user"] * is_current, limits.max_rows // 2)
    max_sums, is_full = limits.max_rows - int(is_sampled.sum()), len(archive) >= limits.max_rows
    sums = sum_outcomes(rows.compress(is_current & ~is_sampled), split_time, coarsen=is_full)
    if len(sums) > max_sums and not is_full:
        sums = sum_outcomes(sums, split_time, coarsen=True)
    return concatenate_outcomes([rows.compress(is_sampled), _thin_sums(sums, max_sums)])


def _convert_facts(facts: Records) -> Records:
    """Join `facts`. A response with no trial among them has FLAG_UNLINKED unless counting found it one."""
    # A sum has no visitor whose share training could limit, so the visit caps apply now.
    uncapped = facts.compress(~facts["capped"]) if facts["capped"].any() else facts
    outcomes = join_outcomes(uncapped, keep_unmatched=True)
    outcomes["user"][has_flag(outcomes, FLAG_SHARED)] = 0
    is_unlinked = (outcomes["exposures"] == 0) & ~has_flag(outcomes, FLAG_DEFERRED | FLAG_STATED)
    outcomes["flags"][is_unlinked] |= FLAG_UNLINKED
    return outcomes


def _sample_visitors(user_keys: Keys, max_rows: int) -> Mask:
    """Select the rows of the visitors with the lowest keys, whole, up to `max_rows`."""
    indexes = np.flatnonzero(user_keys)
    indexes = indexes[argsort_keys(user_keys[indexes])]
    users = user_keys[indexes]
    is_recent = np.ones(len(users), bool)
    is_recent[:-MAX_ROWS_PER_VISITOR] = users[:-MAX_ROWS_PER_VISITOR] != users[MAX_ROWS_PER_VISITOR:]
    indexes, users = indexes[is_recent], users[is_recent]
    if len(users) > max_rows:
        indexes = indexes[: users.searchsorted(users[max_rows])]
    is_sampled = np.zeros(len(user_keys), bool)
    is_sampled[indexes] = True
    return is_sampled


def _thin_sums(sums: Records, max_rows: int) -> Records:
    """Keep a share of the items that is inversely proportional to a row's age plus one day."""
    if len(sums) <= max_rows:
        return sums
    ages = sums["time"].max() - sums["time"]
    priorities = mix_key_columns(sums["item"]) * (ages + _THINNING_OFFSET_SECONDS)
    return sums.take(np.sort(np.argpartition(priorities, max_rows)[:max_rows]))
