"""Takes a sample from a file, a Kafka topic or the embedded log, and changes none of them."""

import time
from contextlib import closing
from itertools import islice
from pathlib import Path

from unbait.service.config.settings import Settings
from unbait.service.file_formats.columns import ColumnOptions
from unbait.service.file_formats.event_files import open_input, read_records
from unbait.service.runtime.factories import build_kafka_connection_options
from unbait.stream.events.mapping import TopicMapping
from unbait.stream.log.interface import EventLog, LogUnavailable
from unbait.stream.log.kafka.access import ExternalTopic
from unbait.stream.log.kafka.log import KafkaLog

from .sample import RecordSample

_TIMEOUT_SECONDS = 30


def sample_file(
    sample: RecordSample,
    path: Path,
    record_count: int,
    mapping: TopicMapping | None,
    columns: ColumnOptions = (),
) -> None:
    """Add the first `record_count` records of the file at `path` to `sample`."""
    with open_input(path) as file:
        for location, record in islice(read_records(file, str(path), columns), record_count):
            sample.add_record(f"{path}, {location}", time.time(), record, mapping)


def sample_topic(sample: RecordSample, settings: Settings, topic: str, record_count: int) -> None:
    """Add the newest `record_count` records of `topic` to `sample`, without joining a consumer group."""
    log = KafkaLog(
        ExternalTopic(topic, build_kafka_connection_options(settings)), None, settings.kafka_client
    )
    with closing(log):
        sample_log(sample, log, record_count, settings.mappings_by_topic.get(topic))


def sample_log(
    sample: RecordSample, log: EventLog, record_count: int, mapping: TopicMapping | None = None
) -> None:
    """Add the newest `record_count` records of `log` to `sample`, equally many from each partition."""
    end_offsets, deadline = log.get_end_offsets(), time.monotonic() + _TIMEOUT_SECONDS
    offsets = {
        partition: max(end - max(record_count // len(end_offsets), 1), 0)
        for partition, end in end_offsets.items()
    }
    while log.get_lag(offsets) and any(offsets[partition] < end for partition, end in end_offsets.items()):
        if time.monotonic() > deadline:
            raise LogUnavailable(f"the sample did not arrive in {_TIMEOUT_SECONDS} seconds")
        for batch in log.read(offsets, 0.2):
            offsets[batch.partition] = batch.end
            for offset, arrival_time, record in batch.records:
                if offset < end_offsets.get(batch.partition, 0):
                    sample.add_record(f"{batch.partition}, offset {offset}", arrival_time, record, mapping)
