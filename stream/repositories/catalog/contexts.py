"""Stores the context table. A row is the day of the context's last use, followed by its pair keys."""

import secrets
from collections.abc import Iterator

import numpy as np

from unbait.scoring.arrays import Keys
from unbait.stream.counting.context_table import ContextTable
from unbait.stream.counting.raw_facts import RawFactBatch
from unbait.stream.counting.rule_keys import DAY_SECONDS
from unbait.stream.storage.keys import CONTEXTS, CONTEXTS_VERSION
from unbait.stream.storage.store import Store, Transaction

MAX_IDLE_DAYS = 90


class ContextWriter:
    """A consumer's copy of the stored table.

    Each commit that adds or deletes an entry stores a random version. The copy is read again if its version
    differs, which is the case after a failed commit, or after a change by another process.
    """

    def __init__(self) -> None:
        self._table = ContextTable()
        self._version: bytes | None = None
        self._write_days: dict[int, int] = {}

    def admit_batch(self, transaction: Transaction, batch: RawFactBatch) -> RawFactBatch:
        """As `ContextTable.admit_batch`, and queues the new and the refreshed rows in `transaction`."""
        if not batch.contexts:
            return batch
        store, day = transaction.store, int(transaction.now // DAY_SECONDS)
        if store.redis.get(store.make_key(CONTEXTS_VERSION)) != self._version:
            self._load_table(store)
        entry_count = len(self._table)
        batch = self._table.admit_batch(batch)
        if len(self._table) > entry_count:
            self._version = _replace_version(transaction)
        due_keys = [key for key in batch.contexts if self._write_days.get(key) != day]
        self._write_days |= dict.fromkeys(due_keys, day)
        rows = {b"%d" % key: np.array([day, *batch.contexts[key]], "<u8").tobytes() for key in due_keys}
        transaction.put_rows(CONTEXTS, rows)
        return batch

    def _load_table(self, store: Store) -> None:
        version, table = store.redis.get(store.make_key(CONTEXTS_VERSION)), ContextTable()
        for context_key, pair_keys in read_contexts(store).items():
            table.add_context(context_key, tuple(pair_keys.tolist()))
        self._version, self._table, self._write_days = version, table, {}


def read_contexts(store: Store) -> dict[int, Keys]:
    """By the `context` of a fact, its pair keys. Read it after the facts, so that it covers them."""
    return {int(name): row[1:] for name, row in _scan_rows(store)}


def delete_idle_contexts(transaction: Transaction) -> None:
    """Delete the contexts that no event has used for MAX_IDLE_DAYS, which frees their share of the limits."""
    first_day = transaction.now // DAY_SECONDS - MAX_IDLE_DAYS
    if idle_names := [name for name, row in _scan_rows(transaction.store) if row[0] < first_day]:
        transaction.delete_rows(CONTEXTS, idle_names)
        _replace_version(transaction)


def _scan_rows(store: Store) -> Iterator[tuple[bytes, Keys]]:
    return ((name, np.frombuffer(value, "<u8")) for name, value in store.scan_rows(CONTEXTS))


def _replace_version(transaction: Transaction) -> bytes:
    version = secrets.token_bytes(8)
    transaction.pipeline.set(transaction.store.make_key(CONTEXTS_VERSION), version)
    return version
