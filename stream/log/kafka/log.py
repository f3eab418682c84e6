"""The event log in Kafka. A consumer group assigns the partitions, and Redis stores their offsets."""

import time
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from typing import cast

import numpy as np

from unbait.stream.events import limits
from unbait.stream.log.interface import Offsets, PartitionBatch, RecordsRejected
from unbait.stream.log.positions import LogPosition, RecordId, to_log_position

from .fetcher import Fetcher, FetchResult, InvalidPosition, PythonFetcher
from .group import GroupMember
from .topic import KafkaTopic, TopicMetadata
from .truncation import contradicts_position, find_divergence


class KafkaLog:
    """Partition names include the topic id, so a recreated topic is read from its beginning.

    If `group` is empty, it reads every partition and joins no consumer group.
    """

    def __init__(
        self,
        topic: KafkaTopic,
        group: str | None,
        client: str = "kafka-python",
        get_installation_id: Callable[[], bytes] = bytes,
    ) -> None:
        self._get_installation_id = get_installation_id
        self._topic, self._group, self._client = topic, group, client
        self._append_counter = count()
        self._member: GroupMember | None = None
        self._fetcher: Fetcher | None = None
        self._metadata = TopicMetadata("", {})  # As of the fetcher's creation.
        self._positions: dict[int, LogPosition] = {}  # Where the next fetch starts.

    def append(self, records: Sequence[bytes]) -> Offsets:
        identity, leaders = self._topic.get_metadata()
        # Round robin by call, because Kafka preserves order only within a partition.
        partition = sorted(leaders)[next(self._append_counter) % len(leaders)]

        def to_offsets(end: int) -> Offsets:
            last_record = RecordId(end - 1, leaders[partition].epoch, 0)
            return {f"{identity}/{partition}": LogPosition(end, last_record)} if end else {}

        try:
            return to_offsets(self._topic.write(((None, record) for record in records), partition))
        except RecordsRejected as rejection:
            offsets = to_offsets(rejection.offsets.get(self._topic.name, 0))
            raise RecordsRejected(rejection.reasons, offsets) from None

    def read(self, offsets: Offsets, timeout: float) -> list[PartitionBatch]:
        try:
            batches = self._fetch_batches(self._fetcher or self._connect(), offsets, timeout)
            # Read after the fetch, so that no record of a new topic or leader is counted unvalidated.
            metadata = self._topic.get_metadata()
        except InvalidPosition:
            self._disconnect()
            return []
        except Exception:
            self._disconnect()
            raise
        is_stale = metadata != self._metadata
        if is_stale or any(batch.truncated_count for batch in batches):
            self._disconnect()  # The client may have prefetched records that no longer exist.
        return [] if is_stale else batches

    def acknowledge(self, offsets: Offsets) -> None:
        if self._member:
            self._member.committed_offsets = {
                partition: offsets[name]
                for partition in self._metadata.leaders
                if (name := self._get_partition_name(partition)) in offsets
            }

    def get_end_offsets(self) -> Offsets:
        identity, partitions = self._topic.describe()
        ends = self._topic.get_end_offsets(partitions)
        return {f"{identity}/{partition}": end for partition, end in ends.items()}

    def get_lag(self, offsets: Offsets) -> int:
        topic, lag = self._topic, 0
        identity, leaders = topic.get_metadata()
        ends, beginnings = topic.get_end_offsets(leaders), topic.get_beginning_offsets(leaders)
        for partition, end in ends.items():
            start = max(offsets.get(f"{identity}/{partition}", 0), beginnings[partition])
            if start > end and start > (watermark := topic.get_high_watermarks([partition])[partition]):
                # A truncated partition has a lag of at least 1 until a consumer has rewound.
                divergence = find_divergence(
                    topic, partition, leaders[partition], LogPosition(start), watermark
                )
                lag += max(end - divergence, 1)
            else:
                lag += max(end - start, 0)
        return lag

    def close(self) -> None:
        member, self._member = self._member, None
        if member:
            member.close()
        self._disconnect()
        self._topic.close()

    def _connect(self) -> Fetcher:
        self._metadata = self._topic.get_metadata()
        if self._group and not self._member:
            self._member = GroupMember(self._topic, self._group, self._get_installation_id)
        if self._client == "confluent":
            from .confluent_fetcher import ConfluentFetcher  # An optional dependency.

            self._fetcher = ConfluentFetcher(self._topic, self._group or "unbait")
        else:
            self._fetcher = PythonFetcher(self._topic)
        return self._fetcher

    def _disconnect(self) -> None:
        fetcher, self._fetcher, self._positions = self._fetcher, None, {}
        if fetcher:
            fetcher.close()

    def _fetch_batches(self, fetcher: Fetcher, offsets: Offsets, timeout: float) -> list[PartitionBatch]:
        assignment = self._member.partitions if self._member else None
        starts = {
            partition: to_log_position(offsets.get(self._get_partition_name(partition), 0))
            for partition, leader in self._metadata.leaders.items()
            if leader.node >= 0 and (assignment is None or partition in assignment)
        }
        needs_seek = _to_comparable(starts) != _to_comparable(self._positions)
        if needs_seek and (corrections := self._seek_partitions(fetcher, starts, offsets)):
            return corrections
        if not starts:
            time.sleep(timeout)
            return []
        batches = []
        for partition, fetched in fetcher.fetch(timeout).items():
            name, start = self._get_partition_name(partition), starts[partition]
            if contradicts_position(fetched, start):
                watermark = self._topic.get_high_watermarks([partition])[partition]
                return self._rewind_partition(partition, start, watermark, is_contradicted=True)
            last_record = fetched.last_record or start.last_record
            end = LogPosition(max(fetched.end, start), last_record, start.generation)
            # An empty batch adds `last_record` to a stored offset that lacks it.
            adds_last_record = last_record and not start.last_record and start is offsets.get(name)
            if end > start or adds_last_record:
                self._positions[partition] = end
                batches.append(_to_partition_batch(name, start, end, fetched))
        return batches

    def _seek_partitions(
        self, fetcher: Fetcher, starts: dict[int, LogPosition], offsets: Offsets
    ) -> list[PartitionBatch]:
        """Seek to `starts`. If any is no longer valid, return instead the empty batches that correct them."""
        beginnings, ends = self._topic.get_beginning_offsets(starts), self._topic.get_high_watermarks(starts)
        corrections, fetch_offsets = [], {}
        for partition, start in starts.items():
            name, beginning = self._get_partition_name(partition), beginnings[partition]
            if start < beginning:
                missed_count = beginning - start if name in offsets else 0
                end = LogPosition(beginning, None, start.generation)
                corrections.append(PartitionBatch(name, start, end, missed_count=missed_count))
            else:
                corrections += self._rewind_partition(partition, start, ends[partition])
            # The last counted record is fetched again, to verify that it is unchanged.
            last_offset = start.last_record.offset if start.last_record else start - 1
            fetch_offsets[partition] = max(last_offset, beginning)
        self._positions = {} if corrections else dict(starts)
        if not corrections:
            fetcher.seek(fetch_offsets)
        return corrections

    def _rewind_partition(
        self, partition: int, start: LogPosition, high_watermark: int, is_contradicted: bool = False
    ) -> list[PartitionBatch]:
        """If the partition was truncated, return a batch that moves `start` back to the divergence."""
        leader = self._metadata.leaders[partition]
        divergence = find_divergence(self._topic, partition, leader, start, high_watermark, is_contradicted)
        if divergence == start:
            return []
        end = LogPosition(divergence, None, start.generation + start - divergence)
        return [PartitionBatch(self._get_partition_name(partition), start, end)]

    def _get_partition_name(self, partition: int) -> str:
        return f"{self._metadata.identity}/{partition}"


def _to_comparable(positions: Mapping[int, LogPosition]) -> dict[int, tuple[int, RecordId | None]]:
    return {partition: (int(position), position.last_record) for partition, position in positions.items()}


def _to_partition_batch(
    partition: str, start: LogPosition, end: LogPosition, fetched: FetchResult
) -> PartitionBatch:
    """Drops tombstones. The producer's clock sets each timestamp, so an implausible one is replaced."""
    if skip_count := bisect_left(fetched.offsets, start):
        del fetched.values[:skip_count], fetched.timestamps[:skip_count], fetched.offsets[:skip_count]
    now, timestamps = time.time(), np.fromiter(fetched.timestamps, np.int64, len(fetched.timestamps)) / 1000
    is_valid = (timestamps >= limits.MIN_TIMESTAMP) & (timestamps < now)
    # A record with an invalid timestamp arrived no later than its successors, and must not override them.
    upper_bounds = np.minimum.accumulate(np.where(is_valid, timestamps, now)[::-1])[::-1]
    arrival_times = np.where(is_valid, timestamps, upper_bounds).data
    values = cast(list[bytes], fetched.values)
    batch = PartitionBatch(
        partition, start, end, values, cast(Sequence[float], arrival_times), fetched.offsets
    )
    if all(values):
        return batch
    return batch.with_records(record for record in batch.records if record[2] is not None)
