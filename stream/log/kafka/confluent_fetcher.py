"""Fetches with confluent-kafka, whose C library unpacks records several times as fast."""

import logging
from collections import defaultdict
from collections.abc import Mapping
from itertools import filterfalse, groupby
from typing import Any, cast

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from .fetcher import (
    MAX_FETCH_BYTES,
    MAX_FETCH_RECORDS,
    MAX_FETCH_WAIT_MS,
    MAX_PARTITION_FETCH_BYTES,
    FetchResult,
    InvalidPosition,
)
from .topic import KafkaTopic, to_log_unavailable

_OPTION_NAMES = {
    "bootstrap_servers": "bootstrap.servers",
    "reconnect_backoff_max_ms": "reconnect.backoff.max.ms",
    "security_protocol": "security.protocol",
    "sasl_mechanism": "sasl.mechanism",
    "sasl_plain_username": "sasl.username",
    "sasl_plain_password": "sasl.password",
    "ssl_cafile": "ssl.ca.location",
    "ssl_certfile": "ssl.certificate.location",
    "ssl_keyfile": "ssl.key.location",
    "ssl_password": "ssl.key.password",
}
_INVALID_POSITION_CODES = (
    KafkaError._AUTO_OFFSET_RESET,
    KafkaError.OFFSET_OUT_OF_RANGE,
    KafkaError._LOG_TRUNCATION,
)
_CHUNK_SIZE = 1000
"""Messages are unpacked in chunks of this size, while they are still in the CPU cache."""


class ConfluentFetcher:
    """Offsets come only from consumed messages: after a seek, `position()` still returns the old one."""

    def __init__(self, topic: KafkaTopic, group: str) -> None:
        self._topic = topic
        options = {
            "group.id": group,  # Required, although this consumer never joins the group.
            "isolation.level": "read_committed",
            "enable.auto.commit": False,
            "auto.offset.reset": "error",
            "enable.partition.eof": True,  # Reports the offset after trailing transaction markers.
            "check.crcs": True,
            "max.partition.fetch.bytes": MAX_PARTITION_FETCH_BYTES,
            "fetch.max.bytes": MAX_FETCH_BYTES,
            "fetch.wait.max.ms": MAX_FETCH_WAIT_MS,
            "queued.min.messages": MAX_FETCH_RECORDS,
            "fetch.queue.backoff.ms": 5,
            "logger": logging.getLogger("kafka"),
        }
        connection_options = {
            _OPTION_NAMES[name]: value
            for name, value in topic.connection.items()
            if name in _OPTION_NAMES and value
        }
        try:
            self._consumer = Consumer(options | connection_options)
        except KafkaException as error:
            raise to_log_unavailable(topic, error) from error

    def seek(self, offsets: Mapping[int, int]) -> None:
        self._consumer.assign([TopicPartition(self._topic.name, *start) for start in offsets.items()])

    def fetch(self, timeout: float) -> dict[int, FetchResult]:
        fetched: defaultdict[int, FetchResult] = defaultdict(FetchResult)
        try:
            # Blocking on a whole chunk would last until it was full, or until the timeout.
            messages: list[Any] = self._consumer.consume(1, timeout)
            for _ in range(MAX_FETCH_RECORDS // _CHUNK_SIZE):
                messages += self._consumer.consume(_CHUNK_SIZE, 0)
                if not messages:
                    break
                self._unpack_messages(messages, fetched)
                messages.clear()
        except KafkaException as error:
            raise to_log_unavailable(self._topic, error) from error
        return fetched

    def close(self) -> None:
        self._consumer.close()

    def _unpack_messages(self, messages: list[Any], fetched: defaultdict[int, FetchResult]) -> None:
        errors = list(filter(Message.error, messages))
        for message in errors:
            code = message.error().code()
            if code == KafkaError._PARTITION_EOF:
                result = fetched[message.partition()]
                result.end = max(result.end, message.offset())
            elif code in _INVALID_POSITION_CODES:
                raise InvalidPosition
            elif code != KafkaError.GROUP_AUTHORIZATION_FAILED:  # The client looks up its unused group.
                raise KafkaException(message.error())
        for partition, group in groupby(
            filterfalse(Message.error, messages) if errors else messages, Message.partition
        ):
            result, records = fetched[cast(int, partition)], list(group)
            result.values += map(Message.value, records)
            result.timestamps += [timestamp for _, timestamp in map(Message.timestamp, records)]
            result.offsets += [message.offset() for message in records]
            result.end, epoch = max(result.end, result.offsets[-1] + 1), records[-1].leader_epoch()
            result.leader_epoch = -1 if epoch is None else epoch
