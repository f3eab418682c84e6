"""The archive in Redis: OUTCOME rows in compressed shards. A visitor's rows are all in one shard.

Every change is computed outside a transaction, so that counting does not wait for it, and is committed only
if `ArchiveCheckpoint.revision` is still the one that it read.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from unbait.scoring.arrays import Ints, Keys, Mask, Records
from unbait.scoring.facts import FACT, concatenate_facts
from unbait.scoring.outcomes import concatenate_outcomes
from unbait.stream.storage.checkpoint import ArchiveCheckpoint
from unbait.stream.storage.keys import make_archive_key
from unbait.stream.storage.store import Fence, Store, Transaction

from . import eviction_queue
from .page_encoding import compress_outcomes, decompress_outcomes

SHARD_COUNT = 32


class ArchiveSnapshot(NamedTuple):
    """The archive and the oldest pages of its queue, at one revision. No event is in both."""

    state: ArchiveCheckpoint
    shards: list[bytes | None]
    pages: list[Records]

    def decode_rows(self, start_time: float = -np.inf) -> Records:
        """The archived rows after `start_time`."""
        shards = self.shards if start_time < self.state.newest_time else [None]
        parts = map(decompress_outcomes, shards)
        return concatenate_outcomes([rows.compress(rows["time"] > start_time) for rows in parts])

    def get_queued_facts(self) -> Records:
        return concatenate_facts(
            [np.zeros(0, FACT), *(page.compress(page["item"] != 0) for page in self.pages)]
        )


def read_snapshot(store: Store, max_facts: float = np.inf) -> ArchiveSnapshot:
    """Read the archive, and queued pages until they hold `max_facts`."""
    while True:
        state = store.read_checkpoint().archive
        snapshot = ArchiveSnapshot(state, [_read_shard(store, shard) for shard in range(SHARD_COUNT)], [])
        for page in eviction_queue.read_pages(store, state):
            snapshot.pages.append(page)
            if sum(map(len, snapshot.pages)) >= max_facts:
                break
        if store.read_checkpoint().archive.revision == state.revision:
            return snapshot


def archive_queued_facts(
    store: Store, fold: Callable[[Records, Records], Records], max_facts: int, fence: Fence | None = None
) -> None:
    """Atomically replace the rows with `fold(rows, facts)`, and remove those facts from the queue.

    It takes about `max_facts`. If an erasure or another trainer commits first, it changes nothing.
    """
    snapshot = read_snapshot(store, max_facts)
    if not snapshot.pages:
        return
    facts = snapshot.get_queued_facts()
    rows = fold(snapshot.decode_rows(), facts)
    shard_indexes, times = (
        _get_shards(np.where(rows["user"], rows["user"], rows["item"])),
        rows["time"].copy(),
    )
    shards = {shard: compress_outcomes(rows.compress(shard_indexes == shard)) for shard in range(SHARD_COUNT)}
    oldest_time = float(times.min(initial=facts["time"].max() if len(facts) else np.inf))
    newest_time = float(times.max(initial=0))

    def commit_rows(transaction: Transaction) -> None:
        if _replace_shards(transaction, snapshot.state, shards, len(rows)):
            eviction_queue.delete_pages(transaction, len(snapshot.pages), sum(map(len, snapshot.pages)))
            transaction.checkpoint.archive.newest_time = newest_time
            if np.isfinite(oldest_time):
                transaction.checkpoint.history.oldest_time = oldest_time

    store.run_transaction(commit_rows, fence)


def erase_rows(store: Store, select: Callable[[Records], Mask], user_keys: Keys | None = None) -> None:
    """Delete the rows for which the mask that `select` returns is True.

    If it selects only rows of `user_keys`, passing them avoids reading the other shards.
    """
    shards = range(SHARD_COUNT) if user_keys is None else set(_get_shards(user_keys).tolist())
    while not _try_erase_rows(store, select, shards):
        pass


def _try_erase_rows(store: Store, select: Callable[[Records], Mask], shards: Iterable[int]) -> bool:
    state = store.read_checkpoint().archive
    rewritten, row_count = {}, state.row_count
    for shard in shards:
        rows = decompress_outcomes(_read_shard(store, shard))
        if (is_selected := select(rows)).any():
            rewritten[shard] = compress_outcomes(rows.compress(~is_selected))
            row_count -= int(is_selected.sum())
    if not rewritten:
        return store.read_checkpoint().archive.revision == state.revision

    def commit_shards(transaction: Transaction) -> bool:
        transaction.checkpoint.profiles.erasure_count += 1
        return _replace_shards(transaction, state, rewritten, row_count)

    return store.run_transaction(commit_shards)


def _replace_shards(
    transaction: Transaction, observed: ArchiveCheckpoint, shards: Mapping[int, bytes], row_count: int
) -> bool:
    state = transaction.checkpoint.archive
    if state.revision != observed.revision:
        return False
    for shard, encoded in shards.items():
        transaction.pipeline.set(transaction.store.make_key(make_archive_key(shard)), encoded)
    state.row_count = row_count
    state.renew_revision()
    return True


def _get_shards(keys: Keys) -> Ints:
    return (keys % np.uint64(SHARD_COUNT)).astype(np.uint8)


def _read_shard(store: Store, shard: int) -> bytes | None:
    return store.redis.get(store.make_key(make_archive_key(shard)))
