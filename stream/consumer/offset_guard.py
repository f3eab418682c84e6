"""The offset guard: a batch is counted only if it starts at the stored offsets, which its commit advances."""

from unbait.stream.counting.batch import DecodedBatch
from unbait.stream.log.interface import Offsets
from unbait.stream.log.positions import LogPosition, RecordId, to_log_position
from unbait.stream.storage.checkpoint import Checkpoint, LogCheckpoint


def get_positions(checkpoint: Checkpoint) -> dict[str, int]:
    """By partition, the stored offset as a LogPosition."""
    log = checkpoint.log
    last_records = {partition: RecordId(*record) for partition, record in log.last_records.items()}
    return {
        partition: LogPosition(offset, last_records.get(partition), log.truncated_count)
        for partition, offset in log.offsets.items()
    }


def continues_offsets(checkpoint: Checkpoint, batch: DecodedBatch) -> bool:
    """Whether `batch` starts at the stored position in each of its partitions."""
    return all(
        _is_stored_position(checkpoint.log, partition, offset)
        for partition, offset in batch.start_offsets.items()
    )


def advance_offsets(checkpoint: Checkpoint, batch: DecodedBatch) -> None:
    """Move the stored offsets to the end of `batch`, and add the records that the log has lost."""
    log = checkpoint.log
    for partition, end_offset in batch.end_offsets.items():
        log.offsets[partition] = int(end_offset)
        if record := to_log_position(end_offset).last_record:
            log.last_records[partition] = (*record,)
        else:
            log.last_records.pop(partition, None)
    checkpoint.events.missed += sum(part.missed_count for part in batch.partition_ranges)
    log.truncated_count += sum(part.truncated_count for part in batch.partition_ranges)


def has_counted(checkpoint: Checkpoint, end_offsets: Offsets) -> bool:
    """Whether the records before `end_offsets` are counted, rather than lost ones with the same offsets."""
    for partition, end_offset in end_offsets.items():
        if checkpoint.log.offsets.get(partition, 0) < end_offset:
            return False
        last_written = to_log_position(end_offset).last_record
        last_counted = checkpoint.log.last_records.get(partition)
        if (
            last_written
            and last_counted
            and 0 <= RecordId(*last_counted).leader_epoch < last_written.leader_epoch
        ):
            return False
    return True


def _is_stored_position(log: LogCheckpoint, partition: str, offset: int) -> bool:
    if log.offsets.get(partition, 0) != offset:
        return False
    if not isinstance(offset, LogPosition) or partition not in log.offsets:
        return True
    return (offset.last_record, offset.generation) == (log.last_records.get(partition), log.truncated_count)
