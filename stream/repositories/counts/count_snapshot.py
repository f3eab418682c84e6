"""Every item's totals at one checkpoint, from Redis or from a backup, as the input to a verification."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import batched

from unbait.scoring.counters import sum_totals
from unbait.stream.counting.deduplication_table import DeduplicationTable
from unbait.stream.storage import keys
from unbait.stream.storage.backup import BackupChunk
from unbait.stream.storage.checkpoint import Checkpoint, decode_checkpoint
from unbait.stream.storage.journal import decode_journal_entry
from unbait.stream.storage.store import ROWS_PER_COMMAND, Store

from .counter_encoding import unpack_rows
from .deduplication_window import read_deduplication_table
from .routing import RoutingHistory, read_routing_history

TOTAL_NAMES = ("exposures", "clicks", "satisfied")
"""Indexed by fact kind."""
type ItemCounts = Counter[tuple[str, str, str]]
"""By feed, item id and one of TOTAL_NAMES."""


@dataclass
class CountSnapshot:
    """The defaults are the state before any event."""

    checkpoint: Checkpoint = field(default_factory=Checkpoint)
    counts: ItemCounts = field(default_factory=Counter)
    deduplication_table: DeduplicationTable = field(default_factory=DeduplicationTable)
    routing: RoutingHistory = field(default_factory=RoutingHistory)

    def add_rows(self, feed: str, rows: Sequence[tuple[bytes, bytes]]) -> None:
        """`rows` are pairs of an item id and an encoded counter row."""
        columns = sum_totals(unpack_rows([value for _, value in rows])["counter"])
        for total_name, column in zip(TOTAL_NAMES, columns, strict=True):
            for (item_id, _), count in zip(rows, column.tolist(), strict=True):
                self.counts[feed, item_id.decode(), total_name] = count


def take_snapshot(store: Store, include_deduplication_keys: bool) -> CountSnapshot:
    """Call it inside `read_consistent_snapshot`. Only the start of a range needs the deduplication keys."""
    snapshot = CountSnapshot(store.read_checkpoint(), routing=read_routing_history(store))
    for feed in snapshot.checkpoint.feeds.names:
        for rows in batched(store.scan_rows(keys.get_counters_table(feed)), ROWS_PER_COMMAND, strict=False):
            snapshot.add_rows(feed, rows)
    if include_deduplication_keys:
        snapshot.deduplication_table = read_deduplication_table(store, snapshot.checkpoint)
    return snapshot


def load_snapshot_from_backup(chunks: Iterable[BackupChunk]) -> CountSnapshot:
    """A snapshot for the start of a range: it has the deduplication keys, and no routes."""
    snapshot = CountSnapshot()
    for chunk in chunks:
        arguments = chunk.arguments
        if chunk.key == keys.CHECKPOINT:
            snapshot.checkpoint = decode_checkpoint(arguments[0])
        elif chunk.key == keys.DEDUPLICATION_KEYS:
            fields = dict(zip(arguments[1::2], arguments[2::2], strict=True))
            entry = decode_journal_entry((arguments[0], fields))
            snapshot.deduplication_table.apply_update(entry.body, entry.time)
        elif chunk.key.startswith(keys.COUNTERS_PREFIX):
            rows = list(zip(arguments[::2], arguments[1::2], strict=True))
            snapshot.add_rows(chunk.key.removeprefix(keys.COUNTERS_PREFIX), rows)
    return snapshot
