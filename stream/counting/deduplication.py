"""Drops duplicates: repeated event ids, repeated views, and repeated or cancelled satisfactions.

Each rule derives a key for what may count only once. A fact is a duplicate if its key is already in the
deduplication table, or occurs earlier in the same batch.
"""

from typing import NamedTuple

import numpy as np

from unbait.scoring.arrays import Ints, Keys, Mask, Records
from unbait.scoring.facts import CLICK, FLAG_STATED, SATISFACTION

from . import rule_keys
from .deduplication_table import DeduplicationTable, DeduplicationUpdate
from .raw_facts import RawFactBatch


class DeduplicatedFacts(NamedTuple):
    """Each array has one element per fact."""

    facts: Records
    """A copy, without duplicate events and views. It keeps all satisfactions, for the adjustments."""
    item_keys: Keys
    """The key of the fact's (item, feed)."""
    event_indexes: Ints
    is_first: Mask
    """False for a satisfaction or a cancellation that repeats an earlier one."""
    is_in_totals: Mask
    """Also False for a cancelled satisfaction, and for a cancellation with no counted satisfaction."""
    duplicate_count: int
    """The number of events that were dropped for their id."""


def drop_duplicates(batch: RawFactBatch, update: DeduplicationUpdate) -> DeduplicatedFacts:
    """Apply the three deduplication rules to `batch`, and add the new keys to `update`."""
    item_keys = rule_keys.make_item_keys(batch.facts)

    # 1. An event id counts once per feed, event kind, item and interaction type.
    is_new_event = _find_new_events(batch, update)
    is_kept = is_new_event[batch.event_indexes]

    # 2. A (ranking, item) has at most one exposure and one click.
    is_kept[_find_repeated_views(batch.facts, item_keys, is_kept, update)] = False
    facts, item_keys = batch.facts.compress(is_kept), item_keys[is_kept]

    # 3. A (ranking, item), or else a (user, item), is satisfied at most once, and not if it is cancelled.
    is_first, is_in_totals = _find_counted_satisfactions(facts, item_keys, update)

    duplicate_count = int(np.count_nonzero(~is_new_event))
    event_indexes = batch.event_indexes[is_kept]
    return DeduplicatedFacts(facts, item_keys, event_indexes, is_first, is_in_totals, duplicate_count)


def find_earlier_responses(exposures: Records, table: DeduplicationTable) -> tuple[Mask, Mask]:
    """Whether `table` holds a click, and an uncancelled satisfaction, for each of the ranked `exposures`."""
    rankings, item_keys = exposures["ranking"], rule_keys.make_item_keys(exposures)
    click_keys = rule_keys.make_view_keys(rankings, item_keys, CLICK)
    keys = rule_keys.make_satisfaction_keys(rankings, exposures["user"], item_keys)
    is_satisfied = (table.get_counts(keys.satisfied) > 0) & (table.get_counts(keys.cancelled) == 0)
    return table.get_counts(click_keys) > 0, is_satisfied


def _find_new_events(batch: RawFactBatch, update: DeduplicationUpdate) -> Mask:
    """For each event, whether it has no id, or is the first with its id."""
    is_new = update.add_new_keys(rule_keys.make_event_keys(batch.id_keys, batch.id_scopes))
    if update.table.has_format_1_keys:  # state format 1 stored an id without its scope
        is_new &= update.table.get_counts(batch.id_keys) == 0
    return is_new


def _find_repeated_views(facts: Records, item_keys: Keys, is_kept: Mask, update: DeduplicationUpdate) -> Ints:
    """The indexes of the kept exposures and clicks that repeat a (ranking, item, kind)."""
    rankings, kinds = facts["ranking"], facts["kind"]
    indexes = np.flatnonzero(is_kept & (rankings != 0) & (kinds <= CLICK))
    view_keys = rule_keys.make_view_keys(rankings[indexes], item_keys[indexes], kinds[indexes])
    return indexes.compress(~update.add_new_keys(view_keys))


def _find_counted_satisfactions(
    facts: Records, item_keys: Keys, update: DeduplicationUpdate
) -> tuple[Mask, Mask]:
    """`is_first` and `is_in_totals` of DeduplicatedFacts. A cancellation is a negative satisfaction."""
    is_first, is_in_totals = np.ones((2, len(facts)), bool)
    indexes = np.flatnonzero(facts["kind"] == SATISFACTION)
    indexes = indexes[facts["flags"][indexes] & FLAG_STATED == 0]
    table, is_cancellation = update.table, facts["amount"][indexes] < 0
    keys = rule_keys.make_satisfaction_keys(
        facts["ranking"][indexes], facts["user"][indexes], item_keys[indexes]
    )
    cancelled_in_batch = keys.subject[is_cancellation & (keys.subject != 0)]
    is_cancelled = (table.get_counts(keys.cancelled) > 0) | np.isin(keys.subject, cancelled_in_batch)
    was_satisfied = table.get_counts(keys.satisfied) > 0

    is_first[indexes] = update.add_new_keys(np.where(is_cancellation, keys.cancelled, keys.satisfied))
    is_in_totals[indexes] = is_first[indexes] & np.where(is_cancellation, was_satisfied, ~is_cancelled)
    return is_first, is_in_totals
