"""Each item's time series in a feed, downsampled so that recent points are dense and old ones sparse."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import batched

import numpy as np
from redis import WatchError

from unbait.scoring.arrays import Keys, Records
from unbait.stream.events.hashing import derive_keys, encode_keys, hash_id, hash_ids
from unbait.stream.storage.keys import ITEM_TIME_SERIES, ITEM_TIME_SERIES_AGES
from unbait.stream.storage.lease import Lease
from unbait.stream.storage.store import ROWS_PER_COMMAND, Store, Transaction

POINT_DTYPE = np.dtype(
    [
        ("time", "<f8"),
        ("exposures", "<i8"),
        ("clicks", "<i8"),
        ("satisfied", "<i8"),
        ("score", "<f4"),
        ("place", "<u2"),
        ("ctr_place", "<u2"),
    ]
)
"""The counts are cumulative. `place` and `ctr_place` are 1-based ranks, or 0 below the recorded ranks."""
MAX_POINTS = 64
MAX_TIME_SERIES = 10_000
"""Over all feeds. The least recently updated series are evicted."""


def append_points(store: Store, lease: Lease, feed: str, item_keys: Keys, points: Records) -> None:
    """Appends `points[i]` to the series in `feed` of the item whose id hash is `item_keys[i]`.

    The write is fenced by `lease` and does not watch the checkpoint, so it does not contend with counting.
    """
    table_key, ages_key = store.make_key(ITEM_TIME_SERIES), store.make_key(ITEM_TIME_SERIES_AGES)
    row_names = _make_row_names(feed, item_keys)
    with suppress(WatchError), store.redis.pipeline(transaction=True) as pipeline:
        # A concurrent `delete_time_series` aborts this write, which would otherwise restore its rows.
        pipeline.watch(table_key)
        if feed not in store.read_checkpoint().feeds.names:
            return
        stored_rows = store.read_rows(ITEM_TIME_SERIES, row_names)
        rows = {
            name: _downsample_points(np.append(np.frombuffer(stored or b"", POINT_DTYPE), point)).tobytes()
            for name, stored, point in zip(row_names, stored_rows, points, strict=True)
        }
        lease.apply_fence(pipeline)
        oldest_names = pipeline.zrange(ages_key, 0, len(row_names))
        excess_count = pipeline.zcard(ages_key) + stored_rows.count(None) - MAX_TIME_SERIES
        pipeline.multi()
        if evicted_names := [name for name in oldest_names if name not in rows][: max(excess_count, 0)]:
            pipeline.hdel(table_key, *evicted_names)
            pipeline.zrem(ages_key, *evicted_names)
        pipeline.hset(table_key, mapping=rows)
        pipeline.zadd(ages_key, dict(zip(row_names, points["time"].tolist(), strict=True)))
        pipeline.execute()


def read_points(store: Store, feed: str, item_key: Keys) -> Records:
    """Returns an item's points in `feed`, oldest first. `item_key` holds its id hash, with shape [1]."""
    [stored] = store.read_rows(ITEM_TIME_SERIES, _make_row_names(feed, item_key))
    return np.frombuffer(stored or b"", POINT_DTYPE)


def delete_time_series(transaction: Transaction, feed: str, encoded_ids: Iterable[bytes]) -> None:
    """Deletes the series in `feed` of `encoded_ids`, which are row names of its counters table."""
    store = transaction.store
    for batch in batched(encoded_ids, ROWS_PER_COMMAND, strict=False):
        row_names = _make_row_names(feed, hash_ids([encoded_id.decode() for encoded_id in batch]))
        transaction.pipeline.hdel(store.make_key(ITEM_TIME_SERIES), *row_names)
        transaction.pipeline.zrem(store.make_key(ITEM_TIME_SERIES_AGES), *row_names)


def _make_row_names(feed: str, item_keys: Keys) -> list[bytes]:
    return encode_keys(derive_keys(item_keys, hash_id(feed)))


def _downsample_points(points: Records) -> Records:
    """Over MAX_POINTS, removes the interior point that leaves the smallest gap relative to its age."""
    if len(points) <= MAX_POINTS:
        return points
    times = points["time"]
    relative_gaps = (times[2:] - times[:-2]) / np.sqrt(np.abs(times[-1] - times[1:-1]) + 1)
    return np.delete(points, relative_gaps.argmin() + 1)
