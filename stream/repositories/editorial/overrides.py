"""Stores pins, boosts, visibility overrides and feed rules.

They are separate from items' profiles, so no event or replay can undo them.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from unbait.stream.storage import keys
from unbait.stream.storage.store import Store, Transaction

from . import audit

MAX_VISIBILITY_OVERRIDES = 100_000
MAX_BOOSTS = 1000
MAX_FILTERS = 16
MAX_CAPS = 4


class OverrideRejectedError(Exception):
    """The change would exceed a limit, or collide with another override."""


class OverrideConflictError(OverrideRejectedError):
    """A precondition failed: the stored value, `current`, is not the one that the caller expected."""

    def __init__(self, subject: str, current: object) -> None:
        super().__init__(f"someone else has changed {subject} since you read it: check it, and save again")
        self.current = current


class VisibilityOverride(msgspec.Struct, frozen=True):
    """A row of the table VISIBILITY_OVERRIDES, by item. It applies to every feed."""

    hidden: bool = False
    expires: float | None = None

    @property
    def expiry_time(self) -> float:
        """The Unix time from which the item is not served."""
        return 0.0 if self.hidden else math.inf if self.expires is None else self.expires


class FeedRules(msgspec.Struct, frozen=True):
    """A row of the table FEED_RULES, by feed."""

    pins: dict[str, int] = {}
    """By item, its position, from 1."""
    boosts: dict[str, float] = {}
    """By item, a factor for its score."""
    filters: tuple[str, ...] = ()
    caps: dict[str, int] = {}
    """By field, the maximum number of items in a list that share a value."""
    unclicked: bool = False
    max_age_hours: float | None = None
    """Items that were published longer ago, on the feed's clock, are left out."""


class ListRules(msgspec.Struct, frozen=True, omit_defaults=True):
    """A feed's rules that name no item. `max_age_hours` is absent if there is no limit."""

    filters: tuple[str, ...]
    caps: dict[str, int]
    unclicked: bool
    max_age_hours: float | None = None


class ItemControls(msgspec.Struct):
    """An item's overrides in one feed."""

    pin: int | None
    boost: float | None
    hidden: bool
    expires: float | None


NO_RULES = FeedRules()
decode_visibility_override = msgspec.json.Decoder(VisibilityOverride).decode
decode_feed_rules = msgspec.json.Decoder(FeedRules).decode


def get_list_rules(rules: FeedRules) -> ListRules:
    """Select those of `rules` that name no item."""
    return ListRules(rules.filters, rules.caps, rules.unclicked, rules.max_age_hours)


def get_item_controls(item: str, visibility: VisibilityOverride | None, rules: FeedRules) -> ItemControls:
    """Combine the `visibility` of `item` with its pin and boost in `rules`."""
    visibility = visibility or VisibilityOverride()
    return ItemControls(rules.pins.get(item), rules.boosts.get(item), visibility.hidden, visibility.expires)


def update_item_controls(
    transaction: Transaction,
    author: audit.AuditAuthor,
    feed: str,
    item: str,
    changes: Mapping[str, Any],
    expected: Mapping[str, Any] | None = None,
    is_served: Callable[[str], bool] = lambda _: True,
) -> ItemControls:
    """Apply `changes`, which are fields of ItemControls, and return the result. It is idempotent.

    Raises OverrideConflictError if a stored value is neither its `expected` value nor its new one.
    A pin displaces that of another item only if `is_served` is false for that item.
    """
    store, row_key = transaction.store, item.encode()
    [stored_row] = store.read_rows(keys.VISIBILITY_OVERRIDES, [row_key])
    stored_visibility = decode_visibility_override(stored_row) if stored_row else VisibilityOverride()
    rules = load_feed_rules(store, feed)
    before = get_item_controls(item, stored_visibility, rules)
    after = replace(before, **changes)
    for control, value in (expected or {}).items():
        if getattr(before, control) not in (value, changes.get(control, value)):
            raise OverrideConflictError(f"`{control}`", before)

    pins, boosts = (
        _set_or_remove(rules.pins, item, after.pin),
        _set_or_remove(rules.boosts, item, after.boost),
    )
    for other_item, position in rules.pins.items():
        if position == after.pin and other_item != item:
            if is_served(other_item):
                raise OverrideRejectedError(
                    f"position {position} is taken by {other_item!r}: unpin that item, or choose another"
                )
            del pins[other_item]
            _audit_changes(transaction, author, feed, other_item, {"pin": position}, {"pin": None})
    if len(boosts) > MAX_BOOSTS:
        raise OverrideRejectedError(f"a feed can have {MAX_BOOSTS:,} boosts: remove one first")
    _save_feed_rules(transaction, feed, rules, replace(rules, pins=pins, boosts=boosts))

    if (visibility := VisibilityOverride(after.hidden, after.expires)) != stored_visibility:
        if not stored_row and store.count_rows(keys.VISIBILITY_OVERRIDES) >= MAX_VISIBILITY_OVERRIDES:
            raise OverrideRejectedError(
                f"editors can hide or expire {MAX_VISIBILITY_OVERRIDES:,} items: use `item` events for more"
            )
        _save_row(transaction, keys.VISIBILITY_OVERRIDES, row_key, visibility)
    _audit_changes(transaction, author, feed, item, asdict(before), asdict(after))
    return after


def update_list_rules(
    transaction: Transaction, author: audit.AuditAuthor, feed: str, before: ListRules, after: ListRules
) -> bool:
    """Compare and set: store `after` and return True, unless the rules of `feed` differ from `before`."""
    rules = load_feed_rules(transaction.store, feed)
    if get_list_rules(rules) != before:
        return False
    _save_feed_rules(transaction, feed, rules, replace(rules, **asdict(after)))
    _audit_changes(transaction, author, feed, None, asdict(before), asdict(after))
    return True


def load_feed_rules(store: Store, feed: str) -> FeedRules:
    """Return the stored rules of `feed`, or NO_RULES."""
    [stored_row] = store.read_rows(keys.FEED_RULES, [feed.encode()])
    return decode_feed_rules(stored_row) if stored_row else NO_RULES


def delete_feed_rules(transaction: Transaction, feed: str) -> None:
    """Delete the pins, boosts, filters and caps of `feed`. Visibility overrides are global, so they stay."""
    transaction.delete_rows(keys.FEED_RULES, [feed.encode()])


def _set_or_remove[T](values: dict[str, T], item: str, value: T | None) -> dict[str, T]:
    """Return a copy of `values` in which `item` has `value`, or is absent if that is None."""
    if value is None:
        return {key: other for key, other in values.items() if key != item}
    return values | {item: value}


def _save_feed_rules(transaction: Transaction, feed: str, before: FeedRules, after: FeedRules) -> None:
    if feed not in transaction.checkpoint.feeds.names:
        raise OverrideRejectedError(f"the feed {feed!r} has been deleted")
    if after != before:
        _save_row(transaction, keys.FEED_RULES, feed.encode(), after)


def _save_row(
    transaction: Transaction, table: str, row_key: bytes, row: FeedRules | VisibilityOverride
) -> None:
    """A row that has only default values is deleted."""
    if row == type(row)():
        transaction.delete_rows(table, [row_key])
    else:
        transaction.put_rows(table, {row_key: msgspec.json.encode(row)})


def _audit_changes(
    transaction: Transaction,
    author: audit.AuditAuthor,
    feed: str,
    item: str | None,
    before: Mapping[str, Any],
    after: Mapping[str, Any],
) -> None:
    for control, value in after.items():
        if value != before[control]:
            entry_feed = None if control in VisibilityOverride.__struct_fields__ else feed
            entry = audit.AuditEntry(
                transaction.now, author, control, entry_feed, item, before[control], value
            )
            audit.append_entry(transaction, entry)
