"""Batches records by size in bytes, for one command, request or log entry."""

from collections.abc import Iterable, Iterator


def batch_by_bytes(records: Iterable[bytes], target_bytes: int) -> Iterator[list[bytes]]:
    """Each batch ends with the record that brings it to `target_bytes`, counting one separator per record."""
    batch: list[bytes] = []
    byte_count = 0
    for record in records:
        batch.append(record)
        byte_count += len(record) + 1
        if byte_count >= target_bytes:
            yield batch
            batch, byte_count = [], 0
    if batch:
        yield batch
