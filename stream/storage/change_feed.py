"""Follows the changes to tables in Redis, so that a process can keep an in-memory replica of them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

import msgspec

from . import keys
from .checkpoint import Checkpoint
from .journal import JournalGapError
from .store import ChangeRecord, Store

TableRows = Mapping[bytes, bytes | None]
"""Values by row name; None for a deleted row."""
type PageLoader = Callable[[str, TableRows], bool]
"""Called with a table's name and a page of its rows. Returns whether it consumed the page."""


@dataclass(frozen=True)
class StateUpdate:
    checkpoint: Checkpoint
    """`rows` are at least as new as this checkpoint."""
    rows: dict[str, TableRows]
    """By table: all rows of a newly followed table, and otherwise the rows that changed."""
    is_full_reload: bool
    """Whether to discard all earlier updates. Every table is then newly followed."""
    arrival_times: list[float]
    """For each commit, the Unix time at which its oldest event reached the log."""


class ChangeFeedReader:
    def __init__(self, store: Store, list_tables: Callable[[Checkpoint], Iterable[str]]) -> None:
        """`list_tables` returns the tables to follow as of a checkpoint."""
        self._store, self._list_tables = store, list_tables
        self._journal = store.get_journal(keys.CHANGES)
        self._cursor: str | None = None
        self._followed_tables: set[str] = set()
        self._feed_deletion_count = 0

    def poll_update(self, timeout: float, preload: PageLoader | None = None) -> StateUpdate:
        """The changes since the last call, after waiting up to `timeout` seconds for one.

        A call that fails loses nothing. In a full reload, `preload` receives each page of each table, in
        the order of the tables. The update omits the pages that it consumes, which bounds peak memory.
        """
        checkpoint = self._store.read_checkpoint()
        if timeout and self._cursor == (head := checkpoint.get_journal_head(keys.CHANGES)):
            self._journal.wait_for_entry(head, timeout)
            checkpoint = self._store.read_checkpoint()
        tables = list(dict.fromkeys(self._list_tables(checkpoint)))

        records = self._read_change_records(checkpoint)
        if records is None:
            rows = {table: self._read_table(table, preload) for table in tables}
        else:
            rows = {table: self._read_table(table) for table in tables if table not in self._followed_tables}
            rows |= self._read_changed_rows(records, self._followed_tables.intersection(tables))

        self._cursor = checkpoint.get_journal_head(keys.CHANGES)
        self._followed_tables, self._feed_deletion_count = set(tables), checkpoint.feeds.deletion_count
        arrival_times = [record.arrival_time for record in records or () if record.arrival_time]
        return StateUpdate(checkpoint, rows, records is None, arrival_times)

    def request_full_reload(self) -> None:
        """Make the next update a full reload."""
        self._cursor = None

    def _read_change_records(self, checkpoint: Checkpoint) -> list[ChangeRecord] | None:
        """The records from the cursor up to `checkpoint`, or None if a full reload is required."""
        # The journal does not list the rows of a deleted feed.
        if self._cursor is None or checkpoint.feeds.deletion_count != self._feed_deletion_count:
            return None
        entries = self._journal.read_contiguous_entries(
            self._cursor, checkpoint.get_journal_head(keys.CHANGES)
        )
        try:
            return [msgspec.msgpack.decode(entry.body, type=ChangeRecord) for entry in entries]
        except JournalGapError:
            return None

    def _read_table(self, table: str, preload: PageLoader | None = None) -> TableRows:
        rows: dict[bytes, bytes] = {}
        for page in self._store.scan_pages(table):
            if not (preload and preload(table, page)):
                rows |= page
        return rows

    def _read_changed_rows(self, records: list[ChangeRecord], tables: set[str]) -> dict[str, TableRows]:
        changed_names: defaultdict[str, list[bytes]] = defaultdict(list)
        for record in records:
            for table in record.row_names.keys() & tables:
                changed_names[table] += msgspec.msgpack.decode(record.row_names[table])
        rows: dict[str, TableRows] = {}
        for table, names in changed_names.items():
            unique_names = list(dict.fromkeys(names))
            rows[table] = dict(zip(unique_names, self._store.read_rows(table, unique_names), strict=True))
        return rows
