"""The deduplication window. Redis stores it as a journal of keys, and each consumer as an in-memory table."""

from unbait.scoring.arrays import Keys
from unbait.stream.counting.deduplication_table import DeduplicationTable
from unbait.stream.counting.rules import CountingResult
from unbait.stream.storage.checkpoint import Checkpoint
from unbait.stream.storage.journal import START_ID, JournalGapError
from unbait.stream.storage.keys import DEDUPLICATION_KEYS
from unbait.stream.storage.store import Store, Transaction

_KEY_BYTES = 8


class DeduplicationWindow:
    def __init__(self, store: Store, window_seconds: float, max_keys: int) -> None:
        self._store, self._journal = store, store.get_journal(DEDUPLICATION_KEYS)
        self._window_seconds, self._max_bytes = window_seconds, max_keys * _KEY_BYTES
        self._table, self._cursor = DeduplicationTable(), START_ID

    def load_table(self, checkpoint: Checkpoint) -> DeduplicationTable:
        """The keys of every consumer's commits up to `checkpoint`.

        The table learns keys only from Redis, so it never holds those of a commit that failed.
        """
        head = checkpoint.get_journal_head(DEDUPLICATION_KEYS)
        try:
            for entry in self._journal.read_contiguous_entries(self._cursor, head):
                self._table.apply_update(entry.body, entry.time)
                self._cursor = entry.id
        except JournalGapError:
            self._table, self._cursor = read_deduplication_table(self._store, checkpoint), head
        return self._table

    def append_keys(self, transaction: Transaction, result: CountingResult, headline_keys: Keys) -> None:
        """Write the new keys of `result`, together with `headline_keys`."""
        result.update.add_keys(headline_keys)
        if body := result.update.encode():
            transaction.append_entry(DEDUPLICATION_KEYS, body, self._max_bytes)

    def expire_keys(self) -> None:
        """Drop the keys that are older than the window, or that `max_keys` has evicted from the journal."""
        cutoff_time = self._store.clock() - self._window_seconds
        if (oldest_entry := self._journal.read_oldest_entry()) and oldest_entry.time < cutoff_time:
            self._journal.trim_before(cutoff_time)
            oldest_entry = self._journal.read_oldest_entry()
        self._table.expire_before(oldest_entry.time if oldest_entry else cutoff_time)


def read_deduplication_table(store: Store, checkpoint: Checkpoint) -> DeduplicationTable:
    """Build a table from all retained keys up to `checkpoint`."""
    table, head = DeduplicationTable(), checkpoint.get_journal_head(DEDUPLICATION_KEYS)
    for entry in store.get_journal(DEDUPLICATION_KEYS).read_entries(head=head):
        table.apply_update(entry.body, entry.time)
    return table


def get_window_seconds(store: Store, configured_seconds: float) -> float:
    """The window's effective length: `configured_seconds`, unless the key limit has evicted newer keys."""
    oldest_entry = store.get_journal(DEDUPLICATION_KEYS).read_oldest_entry()
    if oldest_entry is None or oldest_entry.previous_id == START_ID:
        return configured_seconds
    return min(configured_seconds, store.clock() - oldest_entry.time)
