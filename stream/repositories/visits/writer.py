"""Appends to the visit store inside a commit, and compacts the buckets that earlier commits filled."""

from collections.abc import Iterator

import numpy as np

from unbait.scoring.arrays import Keys, Records
from unbait.scoring.facts import EXPOSURE
from unbait.stream.counting.visit_facts import select_visit_facts
from unbait.stream.storage.keys import FULL_VISIT_BUCKETS, parse_visit_bucket_key
from unbait.stream.storage.store import Transaction

from .buckets import (
    BUCKET_COUNT,
    EXPOSURES,
    FACT_ROW,
    JOIN_ROW,
    JOINS,
    POOLS,
    RESPONSES,
    Pool,
    compact_rows,
    get_buckets,
)

DEFAULT_STORE_BYTES = 384 << 20
_MIN_COMPACTIONS_PER_COMMIT = 16

# One script replaces thousands of commands, each of which would cost the client more than it costs Redis.
_APPEND_SCRIPT = """
local capacity, prefix_length = tonumber(ARGV[1]), #ARGV[2]
for i = 2, #KEYS do
  if redis.call('APPEND', KEYS[i], ARGV[i + 1]) > capacity then
    redis.call('SADD', KEYS[1], string.sub(KEYS[i], prefix_length + 1))
  end
end
"""


def append_visits(transaction: Transaction, facts: Records, joins: Records, store_bytes: int) -> None:
    """Store those counted `facts` that belong to a visitor, and the SESSION_JOIN rows `joins`."""
    fact_rows = build_fact_rows(*select_visit_facts(facts), transaction.now)
    if not (len(fact_rows) or len(joins)):
        return
    join_rows = np.empty(len(joins), JOIN_ROW)
    join_rows["visitor"], join_rows["session"] = joins["user"], joins["session"]
    join_rows["write_time"] = transaction.now
    is_exposure = fact_rows["fact"]["kind"] == EXPOSURE
    rows_by_pool = {
        EXPOSURES: fact_rows.compress(is_exposure),
        RESPONSES: fact_rows.compress(~is_exposure),
        JOINS: join_rows,
    }
    # A compaction frees half of a bucket, so this frees twice the rows that the commit adds. Without a
    # limit, the buckets would fill together and one commit would rewrite the whole store.
    compaction_count = sum(
        4 * len(rows) // pool.get_capacity(store_bytes) for pool, rows in rows_by_pool.items()
    )
    _compact_full_buckets(transaction, _MIN_COMPACTIONS_PER_COMMIT + compaction_count, store_bytes)
    for pool, rows in rows_by_pool.items():
        if len(rows):
            _append_rows(transaction, pool, rows, pool.get_capacity(store_bytes))


def build_fact_rows(visitors: Keys, visit_facts: Records, write_time: float) -> Records:
    """A FACT_ROW for each of `visit_facts`, which belong to `visitors`."""
    rows = np.empty(len(visitors), FACT_ROW)
    rows["visitor"], rows["write_time"] = visitors, write_time
    raw_type = f"V{visit_facts.itemsize}"  # numpy would copy records field by field
    rows["fact"].view(raw_type)[:] = visit_facts.view(raw_type)
    return rows


def split_buckets(pool: Pool, rows: Records, capacity: int) -> Iterator[tuple[str, bytes]]:
    """The key name and the encoded `rows` of each bucket that has any. None has more than `capacity`."""
    buckets = get_buckets(rows["visitor"])
    encoded, counts = (
        rows.take(buckets.argsort(kind="stable")).tobytes(),
        np.bincount(buckets, None, BUCKET_COUNT),
    )
    used_buckets, start = np.flatnonzero(counts), 0
    end_offsets, max_bytes = counts[used_buckets].cumsum() * rows.itemsize, capacity * rows.itemsize
    for bucket, end in zip(used_buckets.tolist(), end_offsets.tolist(), strict=True):
        value, start = encoded[start:end], end
        if len(value) > max_bytes:
            value = compact_rows(pool.decode_rows(value), capacity // 2).tobytes()
        yield pool.key_names[bucket], value


def _append_rows(transaction: Transaction, pool: Pool, rows: Records, capacity: int) -> None:
    prefix = transaction.store.make_key("")
    names, values = zip(*split_buckets(pool, rows, capacity), strict=True)
    keys = [prefix + name for name in (FULL_VISIT_BUCKETS, *names)]
    transaction.pipeline.eval(_APPEND_SCRIPT, len(keys), *keys, capacity * rows.itemsize, prefix, *values)


def _compact_full_buckets(transaction: Transaction, max_count: int, store_bytes: int) -> None:
    store, set_key = transaction.store, transaction.store.make_key(FULL_VISIT_BUCKETS)
    if not (
        names := [name.decode() for name in store.redis.execute_command("SRANDMEMBER", set_key, max_count)]
    ):
        return
    keys = list(map(store.make_key, names))
    arguments: list[str | bytes] = []
    for name, key, value in zip(names, keys, store.redis.mget(keys), strict=True):
        pool = POOLS[parse_visit_bucket_key(name)]
        arguments += key, compact_rows(pool.decode_rows(value), pool.get_capacity(store_bytes) // 2).tobytes()
    transaction.pipeline.execute_command("MSET", *arguments)
    transaction.pipeline.srem(set_key, *names)
