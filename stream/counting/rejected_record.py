"""A log record that was rejected, as it is stored for inspection and replay."""

from msgspec import Struct


class RejectedRecord(Struct):
    reason: str
    partition: str
    """Empty if the log itself rejected the record. `offset` is then -1."""
    offset: int
    time: float
    """The Unix time at which the record arrived."""
    record: bytes
