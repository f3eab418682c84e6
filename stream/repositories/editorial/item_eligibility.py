"""Reads the stored values that decide whether a feed may serve an item."""

from typing import NamedTuple

from unbait.stream.profiles.profile import Profile, decode_profile
from unbait.stream.storage.keys import ITEMS, VISIBILITY_OVERRIDES, get_counters_table
from unbait.stream.storage.store import Transaction

from .overrides import FeedRules, VisibilityOverride, decode_visibility_override, load_feed_rules


class EligibilityInputs(NamedTuple):
    profile: Profile
    visibility_override: VisibilityOverride
    feed_rules: FeedRules


def read_eligibility_inputs(transaction: Transaction, feed: str, item_id: str) -> EligibilityInputs | None:
    """Returns the inputs for `item_id` in `feed`, or None if it has no profile, override or counters."""
    store, row_names = transaction.store, [item_id.encode()]
    [profile] = store.read_rows(ITEMS, row_names)
    [override] = store.read_rows(VISIBILITY_OVERRIDES, row_names)
    counter_tables = map(get_counters_table, transaction.checkpoint.feeds.names)
    if not (profile or override or any(store.read_rows(table, row_names)[0] for table in counter_tables)):
        return None
    return EligibilityInputs(
        decode_profile(profile or b"{}"),
        decode_visibility_override(override or b"{}"),
        load_feed_rules(store, feed),
    )
