"""Stores rejected records in a journal, and reads them back."""

from collections.abc import Iterator, Sequence
from itertools import batched

import msgspec

from unbait.stream.counting.rejected_record import RejectedRecord
from unbait.stream.storage.keys import REJECTS
from unbait.stream.storage.store import Store, Transaction

MAX_REJECTS_BYTES = 32 << 20
_RECORDS_PER_ENTRY = 100


def record_rejects(transaction: Transaction, rejects: Sequence[RejectedRecord]) -> None:
    """Append `rejects` to the journal, and add them to the count of rejected events."""
    for chunk in batched(rejects, _RECORDS_PER_ENTRY, strict=False):
        transaction.append_entry(REJECTS, msgspec.msgpack.encode(chunk), MAX_REJECTS_BYTES)
    transaction.checkpoint.events.rejected += len(rejects)


def save_rejects(store: Store, rejects: Sequence[RejectedRecord]) -> None:
    """As `record_rejects`, in a transaction of its own, for records that never reached the log."""
    store.run_transaction(lambda transaction: record_rejects(transaction, rejects))


def read_newest_rejects(store: Store) -> Iterator[RejectedRecord]:
    """The retained records, newest first."""
    for entry in store.get_journal(REJECTS).read_newest_first():
        yield from reversed(msgspec.msgpack.decode(entry.body, type=list[RejectedRecord]))
