"""Presents a user's topic as an event log, by applying a `TopicMapping` to each record that is read."""

from collections.abc import Iterator, Sequence

from unbait.stream.events.decoder import InvalidEventError
from unbait.stream.events.mapping import TopicMapping, wrap_unmapped_record

from .interface import EventLog, LogRecord, Offsets, PartitionBatch


class MappedLog:
    """The events of one record share its offset, so they are committed together. Lag counts records."""

    def __init__(self, log: EventLog, topic: str, mapping: TopicMapping) -> None:
        self._log, self._topic, self._mapping = log, topic, mapping

    def append(self, records: Sequence[bytes]) -> Offsets:
        raise PermissionError(f"the mapped topic {self._topic} is read-only")

    def read(self, offsets: Offsets, timeout: float) -> list[PartitionBatch]:
        return [batch.with_records(self._map_records(batch)) for batch in self._log.read(offsets, timeout)]

    def acknowledge(self, offsets: Offsets) -> None:
        self._log.acknowledge(offsets)

    def get_end_offsets(self) -> Offsets:
        return self._log.get_end_offsets()

    def get_lag(self, offsets: Offsets) -> int:
        return self._log.get_lag(offsets)

    def close(self) -> None:
        self._log.close()

    def _map_records(self, batch: PartitionBatch) -> Iterator[LogRecord]:
        for offset, arrival_time, record in batch.records:
            try:
                events = self._mapping.map_record(record)
            except InvalidEventError as error:
                events = [wrap_unmapped_record(self._topic, record, str(error))]
            yield from ((offset, arrival_time, event) for event in events)
