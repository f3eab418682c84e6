"""The embedded log: one partition in a Redis Stream, with a batch of records in each entry.

An entry id is `<cumulative record count>-<cumulative bytes>`; see append.lua.
"""

from collections.abc import Sequence
from importlib.resources import files

import msgspec

from unbait.stream.storage import keys
from unbait.stream.storage.batching import batch_by_bytes
from unbait.stream.storage.journal import parse_entry_id, trim_stream_while
from unbait.stream.storage.server import get_free_memory_ratio
from unbait.stream.storage.store import Store

from .interface import LogFull, LogUnavailable, Offsets, PartitionBatch

EMBEDDED_PARTITION = "embedded"
_TARGET_ENTRY_BYTES = 128 << 10
_MAX_ENTRIES_PER_READ = 32
_MAX_SEQUENCE_NUMBER = 2**64 - 1
_RESERVED_MEMORY_RATIO = 0.2
"""The fraction of `maxmemory` that only commits may use. Without it, a full log could never be drained."""


class RedisLog:
    def __init__(
        self, store: Store, retention_bytes: int, retention_seconds: float, max_backlog_bytes: int
    ) -> None:
        """Counted records are retained up to `retention_bytes` and `retention_seconds`.

        `append` raises LogFull once the stream exceeds `retention_bytes` + `max_backlog_bytes`.
        """
        self._store, self._redis = store, store.redis
        self._stream_key = store.make_key(keys.EMBEDDED_LOG)
        self._end_key = store.make_key(keys.EMBEDDED_LOG_END)
        self._retention_bytes, self._retention_seconds = retention_bytes, retention_seconds
        self._max_backlog_bytes = max_backlog_bytes
        script = files("unbait.stream.log").joinpath("append.lua").read_text()
        self._append_script = self._redis.register_script(script)

    def append(self, records: Sequence[bytes]) -> Offsets:
        if get_free_memory_ratio(self._store, sum(map(len, records))) < _RESERVED_MEMORY_RATIO:
            raise LogUnavailable(
                f"Redis is nearly out of memory, and the last {_RESERVED_MEMORY_RATIO:.0%} is reserved for"
                " counting: raise maxmemory"
            )
        entry_arguments = [
            argument
            for batch in batch_by_bytes(records, _TARGET_ENTRY_BYTES)
            for argument in (len(batch), msgspec.msgpack.encode(batch))
        ]
        max_bytes = self._retention_bytes + self._max_backlog_bytes
        end = self._append_script(
            [self._stream_key, self._end_key], [max_bytes, self._store.clock(), *entry_arguments]
        )
        if end < 0:
            raise LogFull(
                "too many events are waiting to be counted: the backlog is over"
                f" log_backlog_mb={self._max_backlog_bytes / 2**20:g}"
            )
        return {EMBEDDED_PARTITION: end}

    def read(self, offsets: Offsets, timeout: float) -> list[PartitionBatch]:
        start = offsets.get(EMBEDDED_PARTITION, 0)
        min_id = f"{start}-{_MAX_SEQUENCE_NUMBER}"
        entries = self._redis.xrange(self._stream_key, min_id, count=_MAX_ENTRIES_PER_READ)
        if not entries and timeout:
            self._redis.xread({self._stream_key: min_id}, count=1, block=int(timeout * 1000))
            entries = self._redis.xrange(self._stream_key, min_id, count=_MAX_ENTRIES_PER_READ)
        values: list[bytes] = []
        arrival_times: list[float] = []
        for entry_id, fields in entries:
            end = parse_entry_id(entry_id)[0]
            batch = msgspec.msgpack.decode(fields[b"body"])[start - end :]
            values += batch
            arrival_times += [float(fields[b"time"])] * len(batch)
        if not values:
            return []
        first = end - len(values)  # Entries are trimmed only from the head, so the offsets are contiguous.
        return [
            PartitionBatch(
                EMBEDDED_PARTITION, start, end, values, arrival_times, range(first, end), first - start
            )
        ]

    def acknowledge(self, offsets: Offsets) -> None:
        """Trim the records before `offsets` that exceed the retention limits, or all if memory is low."""
        committed_offset = offsets.get(EMBEDDED_PARTITION, 0)
        is_memory_low = get_free_memory_ratio(self._store) <= 2 * _RESERVED_MEMORY_RATIO
        retention_bytes = 0 if is_memory_low else self._retention_bytes
        cutoff_bytes = int(self._redis.hget(self._end_key, "bytes") or 0) - retention_bytes
        cutoff_time = self._store.clock() - self._retention_seconds

        def is_expired(entry_id: tuple[int, int], fields: dict[bytes, bytes]) -> bool:
            end_offset, end_bytes = entry_id
            is_past_retention = end_bytes <= cutoff_bytes or float(fields[b"time"]) < cutoff_time
            return end_offset <= committed_offset and is_past_retention

        trim_stream_while(self._redis, self._stream_key, is_expired)

    def get_end_offsets(self) -> Offsets:
        return {EMBEDDED_PARTITION: int(self._redis.hget(self._end_key, "records") or 0)}

    def get_lag(self, offsets: Offsets) -> int:
        return max(self.get_end_offsets()[EMBEDDED_PARTITION] - offsets.get(EMBEDDED_PARTITION, 0), 0)

    def close(self) -> None:
        """Does nothing, because the store owns the connection."""
