"""Finds the offset at which a truncated partition diverges from the records that were counted."""

from unbait.stream.log.positions import LogPosition

from .fetcher import FetchResult
from .topic import KafkaTopic, PartitionLeader


def contradicts_position(fetched: FetchResult, position: LogPosition) -> bool:
    """Whether a fetch from `position.last_record` returned a different record before `position`."""
    if not (last := position.last_record):
        return False
    first_records = zip(fetched.offsets[:2], fetched.timestamps, strict=False)
    return any(
        offset < position and (offset != last.offset or last.timestamp not in (0, timestamp))
        for offset, timestamp in first_records
    )


def find_divergence(
    topic: KafkaTopic,
    partition: int,
    leader: PartitionLeader,
    position: LogPosition,
    high_watermark: int,
    is_contradicted: bool = False,
) -> int:
    """Return the first offset whose record is uncounted: `position`, unless the partition was truncated.

    `is_contradicted` is the result of `contradicts_position`.
    """
    last = position.last_record
    epoch = last.leader_epoch if last else -1
    # 1. The last counted record's epoch has ended. If that was before the position, later records are new.
    if 0 <= epoch < leader.epoch and (epoch_end := topic.get_epoch_end(partition, leader, epoch)) is not None:
        if epoch_end < position:
            is_marker_gap = (
                last and last.offset < epoch_end and not is_contradicted and position <= high_watermark
            )
            return position if is_marker_gap else epoch_end  # Transaction markers are not records.
        if not is_contradicted:
            return position
    if position <= high_watermark and not is_contradicted:
        return position

    # 2. The epoch is unknown, or was reused by a broker that was restored with its metadata. The new
    # records then start no earlier than that epoch, nor than the first one with a later timestamp.
    lower_bounds = []
    if (reused_epoch := min(epoch, leader.epoch) if epoch >= 0 else leader.epoch) > 0:
        lower_bounds.append(topic.get_epoch_end(partition, leader, reused_epoch - 1))
    if last and last.timestamp:
        later_offset = topic.find_offset(partition, last.timestamp + 1)
        lower_bounds.append(high_watermark if later_offset is None else later_offset)
    divergence = max((bound for bound in lower_bounds if bound is not None), default=high_watermark)
    return min(divergence, high_watermark, position - 1)
