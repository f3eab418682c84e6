"""The layout of the visit store: three pools of rows, each split by visitor key into BUCKET_COUNT strings.

A commit sends one APPEND to each bucket, however many visitors it has. A request reads whole buckets and
selects its visitor's rows. A bucket that exceeds its capacity is compacted to half of it.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from unbait.scoring.arrays import Ints, Keys, Records
from unbait.scoring.visits import VISIT_FACT
from unbait.stream.events.hashing import argsort_keys, group_keys
from unbait.stream.storage.keys import make_visit_bucket_key

BUCKET_COUNT = 4096
"""Part of the stored format."""
_MIN_VISITORS_PER_BUCKET = 3
"""In a full bucket, a visitor keeps at most the rows divided by this number."""

_HEADER = [("visitor", "<u8"), ("write_time", "<u4")]  # the Unix time of the commit, from which a row expires
FACT_ROW = np.dtype([*_HEADER, ("fact", VISIT_FACT)])
JOIN_ROW = np.dtype([*_HEADER, ("session", "<u8")])


@dataclass(frozen=True)
class Pool:
    name: str
    dtype: np.dtype[Any]
    memory_share: float

    @cached_property
    def key_names(self) -> list[str]:
        """By bucket, the name of its Redis key."""
        return [make_visit_bucket_key(self.name, bucket) for bucket in range(BUCKET_COUNT)]

    def get_key_name(self, visitor: int) -> str:
        """The name of the bucket that holds the rows of the visitor with key `visitor`."""
        return self.key_names[visitor % BUCKET_COUNT]

    def get_capacity(self, store_bytes: int) -> int:
        """The number of rows above which a bucket is compacted, in a store of `store_bytes` in total."""
        return int(store_bytes * self.memory_share) // BUCKET_COUNT // self.dtype.itemsize

    def decode_rows(self, value: bytes | None) -> Records:
        """The rows in a bucket's `value`, in the order in which they were written."""
        return np.frombuffer(value or b"", self.dtype)


EXPOSURES = Pool("exposures", FACT_ROW, 1 / 3)
RESPONSES = Pool("responses", FACT_ROW, 1 / 2)
JOINS = Pool("joins", JOIN_ROW, 1 / 6)
POOLS = {pool.name: pool for pool in (EXPOSURES, RESPONSES, JOINS)}


def get_buckets(visitors: Keys) -> Ints:
    """The bucket of each of `visitors`."""
    buckets: Ints = visitors.astype(np.uint16) & np.uint16(BUCKET_COUNT - 1)
    return buckets


def compact_rows(rows: Records, max_rows: int) -> Records:
    """The `max_rows` newest of one bucket's `rows`, in their order, without repeated joins.

    The rows beyond a visitor's share are dropped first, so that a heavy visitor cannot evict the others.
    Facts are compared by event time, so that a backfill cannot evict live visits.
    """
    if rows.dtype == JOIN_ROW:
        repeat_keys = rows["visitor"] ^ (rows["session"] << np.uint64(1))
        newest_first = len(rows) - 1 - np.sort(group_keys(repeat_keys[::-1]).first_indexes)
    else:
        newest_first = rows["fact"]["time"].argsort(kind="stable")[::-1]
    share = max_rows // _MIN_VISITORS_PER_BUCKET
    visitors = rows["visitor"][newest_first]
    by_visitor = argsort_keys(visitors)
    visitors = visitors[by_visitor]
    is_excess = np.zeros(len(visitors), bool)
    is_excess[by_visitor[share:]] = visitors[share:] == visitors[: max(len(visitors) - share, 0)]
    kept = newest_first[is_excess.argsort(kind="stable")[:max_rows]]
    kept.sort()
    return rows.take(kept)
