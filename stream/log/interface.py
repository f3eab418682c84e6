"""The event log interface, which Kafka and the embedded Redis Stream both implement."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, Self

Offsets = Mapping[str, int]
"""By partition, the offset of the next record. A missing partition is at offset 0.

An offset may be a `LogPosition`, which lets `KafkaLog` detect a truncated partition.
"""

LogRecord = tuple[int, float, bytes]
"""The offset, the arrival time (Unix seconds) and the value."""


@dataclass(frozen=True)
class PartitionBatch:
    """Every record of one partition from offset `start` up to `end`, exclusive. Offsets may have gaps.

    If the partition was truncated, the batch is empty and `end` is the earlier offset to resume from.
    """

    partition: str
    start: int
    end: int
    values: Sequence[bytes] = ()
    arrival_times: Sequence[float] = ()
    offsets: Sequence[int] = ()
    missed_count: int = 0
    """The number of records that the log deleted before they were read."""

    @property
    def truncated_count(self) -> int:
        """The number of counted offsets that the partition has lost."""
        return max(self.start - self.end, 0)

    @cached_property
    def size_bytes(self) -> int:
        """The total size of `values`."""
        return sum(map(len, self.values))

    @property
    def records(self) -> list[LogRecord]:
        return list(zip(self.offsets, self.arrival_times, self.values, strict=True))

    def with_records(self, records: Iterable[LogRecord]) -> Self:
        """Return a batch with the same offset range and different `records`."""
        offsets, arrival_times, values = tuple(zip(*records, strict=True)) or ((), (), ())
        return replace(self, values=values, arrival_times=arrival_times, offsets=offsets)


class LogUnavailable(Exception):
    """The log is temporarily unreachable, or cannot accept more records."""


class LogFull(LogUnavailable):
    """The backlog of uncounted records has reached its limit."""


class RecordsRejected(Exception):
    """The log permanently rejected some records of a write, and stored all the others in order."""

    def __init__(self, reasons: Mapping[int, str], offsets: Offsets) -> None:
        super().__init__(next(iter(reasons.values())))
        self.reasons = reasons
        """The rejection reason, by index of the record in the write."""
        self.offsets = offsets
        """The offsets that follow the stored records. Empty if there are none."""


class EventLog(Protocol):
    """`read` and `acknowledge` must be called from a single thread. The other methods are thread-safe."""

    def append(self, records: Sequence[bytes]) -> Offsets:
        """Store `records` durably and in order. Returns the offsets that follow them.

        Raises RecordsRejected for a permanent rejection, and LogUnavailable if a retry may succeed.
        """

    def read(self, offsets: Offsets, timeout: float) -> list[PartitionBatch]:
        """Return the next records of the assigned partitions. Each batch starts exactly at its offset.

        The log has no cursor: the same `offsets` return the same records. If there are none, it blocks for
        up to `timeout` seconds.
        """

    def acknowledge(self, offsets: Offsets) -> None:
        """Report that all records before `offsets` are counted. Exactly-once counting does not rely on it."""

    def get_end_offsets(self) -> Offsets:
        """Return the offsets that follow the newest records."""

    def get_lag(self, offsets: Offsets) -> int:
        """Return the number of records at or after `offsets`."""

    def close(self) -> None: ...
