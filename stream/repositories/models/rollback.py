"""Rollbacks. A rollback serves a retained version and holds it, which blocks promotion until its release."""

from typing import NamedTuple

from msgspec.structs import replace

from unbait.stream.repositories.editorial import audit
from unbait.stream.storage.store import Store, Transaction

from .versions import ModelVersion, load_held_version, load_version, save_version, set_served_version


class HoldRelease(NamedTuple):
    was_held: bool
    audit_offset: int
    """The audit journal's end offset after the commit. A process that has reached it serves the change."""


def roll_back_model(store: Store, author: audit.AuditAuthor, version: int) -> int | None:
    """Serve and hold `version`. Repeating the call changes nothing and adds no audit entry.

    Returns the audit journal's end offset after the commit, or None if `version` is not retained.
    """

    def roll_back(transaction: Transaction) -> int | None:
        if (target := load_version(store, version)) is None:
            return None
        _hold_version(transaction, author, target)
        return audit.get_end_offset(transaction.checkpoint)

    return store.run_transaction(roll_back)


def release_hold(store: Store, author: audit.AuditAuthor) -> HoldRelease:
    """Allow promotion again. The served version does not change."""

    def release(transaction: Transaction) -> HoldRelease:
        was_held = _release_version(transaction, author)
        return HoldRelease(was_held, audit.get_end_offset(transaction.checkpoint))

    return store.run_transaction(release)


def _hold_version(transaction: Transaction, author: audit.AuditAuthor, target: ModelVersion) -> None:
    previous, held = transaction.checkpoint.served_model.version, load_held_version(transaction)
    if held and held.version == target.version:
        return
    if held:
        save_version(transaction, replace(held, held_since=None))
    save_version(transaction, replace(target, held_since=transaction.now))
    if previous != target.version:
        set_served_version(transaction, target)
    entry = audit.AuditEntry(transaction.now, author, "model", None, None, previous, target.version)
    audit.append_entry(transaction, entry)


def _release_version(transaction: Transaction, author: audit.AuditAuthor) -> bool:
    if held := load_held_version(transaction):
        save_version(transaction, replace(held, held_since=None))
        entry = audit.AuditEntry(transaction.now, author, "model_hold", None, None, held.version, None)
        audit.append_entry(transaction, entry)
    return held is not None
