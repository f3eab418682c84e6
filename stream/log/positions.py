"""Offsets that also identify the preceding record, because a truncated partition reuses its offsets."""

from typing import NamedTuple, Self


class RecordId(NamedTuple):
    offset: int
    leader_epoch: int
    """-1 if the broker reports none."""
    timestamp: int
    """In milliseconds; 0 if it is unknown."""


class LogPosition(int):
    """An `int`, so that code which only forwards offsets can treat it as one."""

    last_record: RecordId | None
    """The last record that was read before this offset, if it is known."""
    generation: int
    """The checkpoint's `log.truncated_count` here. It invalidates batches that were read before a rewind."""

    def __new__(cls, offset: int, last_record: RecordId | None = None, generation: int = 0) -> Self:
        position = super().__new__(cls, offset)
        position.last_record, position.generation = last_record, generation
        return position


def to_log_position(offset: int) -> LogPosition:
    """Return `offset` as a LogPosition. A plain int identifies no preceding record."""
    return offset if isinstance(offset, LogPosition) else LogPosition(offset)
