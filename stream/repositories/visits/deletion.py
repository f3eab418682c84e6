"""Deletes rows of the visit store: those of a visitor, those of a feed, and the expired ones."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import batched

import numpy as np

from unbait.scoring.arrays import Keys, Mask, Records
from unbait.stream.storage.keys import VISIT_MARKERS
from unbait.stream.storage.store import Fence, Store, Transaction

from .buckets import EXPOSURES, JOINS, RESPONSES, Pool

MIN_JOIN_SECONDS = 400 * 86_400
"""Deleting a user needs their joins for as long as any store holds their sessions' facts."""
_BUCKETS_PER_TRANSACTION = 128

type RowSelector = Callable[[Records], Mask]


def read_joined_sessions(store: Store, user_key: int) -> Keys:
    """The distinct keys of the sessions that are joined to `user_key`."""
    rows = JOINS.decode_rows(store.redis.get(store.make_key(JOINS.get_key_name(user_key))))
    sessions: Keys = np.unique(rows["session"][rows["visitor"] == user_key])
    return sessions


def delete_visitor_rows(transaction: Transaction, pools: Iterable[Pool], visitors: Keys) -> None:
    """Delete the rows of `visitors` in each of `pools`."""
    for pool in pools:
        key_names = list(set(map(pool.get_key_name, visitors.tolist())))
        _delete_rows(transaction, pool, key_names, lambda rows: np.isin(rows["visitor"], visitors))


def delete_feed_visits(store: Store, feed_key: int) -> None:
    """Delete every visitor's exposures and responses in the feed with key `feed_key`."""
    for pool in (EXPOSURES, RESPONSES):
        _sweep_pool(store, pool, lambda rows: rows["fact"]["feed"] == feed_key)


def delete_expired_visits(
    store: Store, exposure_seconds: float, response_seconds: float, fence: Fence | None = None
) -> None:
    """Delete the exposures and the responses that were written more than these numbers of seconds ago."""
    lifetimes = {
        EXPOSURES: exposure_seconds,
        RESPONSES: response_seconds,
        JOINS: max(response_seconds, MIN_JOIN_SECONDS),
    }
    for pool, seconds in lifetimes.items():
        _sweep_pool(store, pool, partial(_is_written_before, time=store.clock() - seconds), fence)


def _is_written_before(rows: Records, time: float) -> Mask:
    is_before: Mask = rows["write_time"] < time
    return is_before


def _sweep_pool(store: Store, pool: Pool, select: RowSelector, fence: Fence | None = None) -> None:
    """The scan only finds candidates, because a transaction contends with counting."""
    for key_names in batched(pool.key_names, _BUCKETS_PER_TRANSACTION, strict=False):
        if candidates := list(_filter_buckets(store, pool, key_names, select)):
            store.run_transaction(
                partial(_delete_rows, pool=pool, key_names=candidates, select=select), fence
            )


def _delete_rows(transaction: Transaction, pool: Pool, key_names: Sequence[str], select: RowSelector) -> None:
    store = transaction.store
    for name, rows in _filter_buckets(store, pool, key_names, select).items():
        if len(rows):
            transaction.pipeline.set(store.make_key(name), rows.tobytes())
        else:
            transaction.pipeline.unlink(store.make_key(name))
    # Writing a row rewrites the checkpoint, which aborts a compaction that has read the deleted rows.
    transaction.put_rows(VISIT_MARKERS, {b"deleted": b""})


def _filter_buckets(
    store: Store, pool: Pool, key_names: Sequence[str], select: RowSelector
) -> dict[str, Records]:
    """By key name, the remaining rows of each bucket in which `select` matches any."""
    remaining = {}
    for name, value in zip(key_names, store.redis.mget(list(map(store.make_key, key_names))), strict=True):
        if value and (is_selected := select(rows := pool.decode_rows(value))).any():
            remaining[name] = rows.compress(~is_selected)
    return remaining
