"""The editorial operations that the API calls. Each change is one transaction."""

from collections.abc import Callable, Mapping
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from unbait.stream.storage.store import Store, Transaction

from . import audit, headline_overrides, overrides
from .audit import AuditAuthor, AuditEntry
from .overrides import ItemControls, ListRules


class AuditedResult[T](NamedTuple):
    value: T
    audit_offset: int
    """A process serves the change once `audit.get_end_offset` of its checkpoint reaches this."""


class EditorialRepository:
    """Every method blocks on Redis."""

    def __init__(self, store: Store, half_life: float) -> None:
        """`half_life` is that of the decayed counts, in seconds."""
        self._store, self._half_life = store, half_life

    def update_item_controls(
        self,
        author: AuditAuthor,
        feed: str,
        item: str,
        changes: Mapping[str, Any],
        expected: Mapping[str, Any],
        is_servable: Callable[[Transaction, str, str], bool],
    ) -> AuditedResult[ItemControls]:
        """Commit `overrides.update_item_controls`. `is_servable` takes a transaction, feed and item."""
        return self._commit_change(
            lambda transaction: overrides.update_item_controls(
                transaction, author, feed, item, changes, expected, partial(is_servable, transaction, feed)
            )
        )

    def load_list_rules(self, feed: str) -> ListRules:
        """Return the stored filters, caps and `unclicked` of `feed`."""
        return overrides.get_list_rules(overrides.load_feed_rules(self._store, feed))

    def update_list_rules(
        self, author: AuditAuthor, feed: str, before: ListRules, after: ListRules
    ) -> AuditedResult[bool]:
        """Store `after` for `feed`. The value is False, and nothing changes, unless `before` is stored."""
        return self._commit_change(
            lambda transaction: overrides.update_list_rules(transaction, author, feed, before, after)
        )

    def override_headlines(
        self, author: AuditAuthor, item: str, headlines: list[str], expected: list[str] | None
    ) -> AuditedResult[None]:
        """Commit `headline_overrides.override_headlines`."""
        return self._commit_change(
            lambda transaction: headline_overrides.override_headlines(
                transaction, author, item, headlines, expected, self._half_life
            )
        )

    def read_audit_entries(self, max_count: int, item: str | None) -> list[AuditEntry]:
        """Return the newest `max_count` entries for `item`, or for everything if that is None."""
        entries = (entry for entry in audit.read_newest_first(self._store) if item in (None, entry.item))
        return list(islice(entries, max_count))

    def _commit_change[T](self, change: Callable[[Transaction], T]) -> AuditedResult[T]:
        return self._store.run_transaction(
            lambda transaction: AuditedResult(
                change(transaction), audit.get_end_offset(transaction.checkpoint)
            )
        )
