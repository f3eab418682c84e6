"""The audit trail. Each entry is written in the same commit as the change that it describes."""

from collections.abc import Iterator
from typing import Any

import msgspec

from unbait.stream.storage import keys
from unbait.stream.storage.checkpoint import Checkpoint
from unbait.stream.storage.store import Store, Transaction

MAX_AUDIT_BYTES = 4 << 20


class AuditAuthor(msgspec.Struct, frozen=True):
    editor: str = ""
    """The name that the caller supplied."""
    key: str = ""
    """A prefix of the API key's hash: it distinguishes keys without revealing them."""
    note: str = ""


class AuditEntry(msgspec.Struct):
    time: float
    author: AuditAuthor
    control: str
    feed: str | None
    """None if the change applies to every feed."""
    item: str | None
    before: Any
    after: Any


def append_entry(transaction: Transaction, entry: AuditEntry) -> None:
    """Append `entry`. The oldest entries are trimmed beyond MAX_AUDIT_BYTES."""
    transaction.append_entry(keys.AUDIT, msgspec.msgpack.encode(entry), MAX_AUDIT_BYTES)


def record_replaced_headlines(
    transaction: Transaction, item: str, before: list[str], after: list[str]
) -> None:
    """Record that an `item` event replaced an editor's headlines, `before`, with `after`."""
    author = AuditAuthor(note="The site changed the title or the headlines")
    append_entry(transaction, AuditEntry(transaction.now, author, "headlines", None, item, before, after))


def read_newest_first(store: Store) -> Iterator[AuditEntry]:
    """Yield the audit trail in `store`, newest entry first."""
    for entry in store.get_journal(keys.AUDIT).read_newest_first():
        yield msgspec.msgpack.decode(entry.body, type=AuditEntry)


def get_end_offset(checkpoint: Checkpoint) -> int:
    """Return the bytes appended to the trail as of `checkpoint`. It grows with every audited change."""
    return int(checkpoint.get_journal_head(keys.AUDIT).partition("-")[0])
