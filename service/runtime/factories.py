"""Builds the store, the event log and the counting options from the settings."""

import sys
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from ssl import SSLError

from unbait.service.config.settings import DAY, HOUR, MB, Settings, reveal_secret
from unbait.service.errors import UserError
from unbait.stream.consumer.committer import CountingOptions
from unbait.stream.log.interface import EventLog
from unbait.stream.log.joined_log import JoinedLog
from unbait.stream.log.kafka.access import DiagnosingTopic, ExternalTopic, create_tls_context
from unbait.stream.log.kafka.log import KafkaLog
from unbait.stream.log.kafka.topic import KafkaTopic
from unbait.stream.log.mapped_log import MappedLog
from unbait.stream.log.redis_log import RedisLog
from unbait.stream.repositories.installation import get_installation_id
from unbait.stream.storage.store import Store


def build_worker_invocation(role: str, settings: Settings) -> tuple[list[str], bytes]:
    """Return the command that starts a worker with `role`, and its standard input, which holds secrets."""
    command = [sys.executable, "-P", "-m", "unbait.service.processes.worker", role]
    return command, settings.encode_with_secrets() + b"\n"


def open_store(settings: Settings) -> Store:
    """Create the store for the `redis` and `prefix` of `settings`."""
    try:
        return Store.from_url(reveal_secret(settings.redis), settings.prefix)
    except ValueError:  # Its message could contain the password.
        raise UserError("the `redis` setting must be a URL such as redis://localhost:6379/0") from None


def open_log(settings: Settings, store: Store) -> EventLog:
    """Return the Kafka log if the `kafka` setting is present, and otherwise the embedded log in `store`."""
    if settings.kafka:
        return open_kafka_log(settings, store)
    if settings.mapping:
        raise UserError("`mapping` reads Kafka topics: set `kafka` too")
    return RedisLog(
        store,
        retention_bytes=settings.log_keep_mb * MB,
        retention_seconds=settings.retention_days * DAY,
        max_backlog_bytes=settings.log_backlog_mb * MB,
    )


def open_kafka_log(settings: Settings, store: Store | None = None) -> EventLog:
    """Return the event topic, joined with the mapped topics. `store` provides the installation id.

    Each topic has a separate consumer group, so that it rebalances independently.
    """
    client, group = settings.kafka_client, settings.group
    if client == "confluent" and not find_spec("confluent_kafka"):
        raise UserError("kafka_client `confluent` needs its library: pip install 'unbait[fast]'")
    get_id: Callable[[], bytes] = partial(get_installation_id, store) if store else bytes
    event_log = KafkaLog(open_topic(settings, settings.topic), group, client, get_id)
    mapped_logs = []
    for name, mapping in settings.mappings_by_topic.items():
        topic = ExternalTopic(name, build_kafka_connection_options(settings))
        mapped_logs.append(
            MappedLog(KafkaLog(topic, group and f"{group}.{name}", client, get_id), name, mapping)
        )
    return JoinedLog(event_log, *mapped_logs) if mapped_logs else event_log


def open_topic(settings: Settings, name: str, configs: dict[str, str] | None = None) -> KafkaTopic:
    """`configs` apply only if the topic has to be created."""
    return DiagnosingTopic(name, build_kafka_connection_options(settings), configs)


def build_kafka_connection_options(settings: Settings) -> dict[str, str]:
    """Return the options for every Kafka client, with kafka-python's names."""
    options = {
        "bootstrap_servers": (settings.kafka or "").replace(" ", ""),
        "security_protocol": settings.security_protocol,
        "sasl_mechanism": settings.kafka_username and settings.kafka_mechanism,
        "sasl_plain_username": settings.kafka_username,
        "sasl_plain_password": reveal_secret(settings.kafka_password),
        "ssl_cafile": settings.kafka_ca_file,
        "ssl_certfile": settings.kafka_cert_file,
        "ssl_keyfile": settings.kafka_key_file,
        "ssl_password": reveal_secret(settings.kafka_key_password),
    }
    connection = {name: value for name, value in options.items() if value}
    if "SSL" in settings.security_protocol:
        _check_certificates(settings, connection)
    return connection


def build_counting_options(settings: Settings) -> CountingOptions:
    """Select the counting options from `settings`, with durations in seconds."""
    return CountingOptions(
        half_life=settings.ranking_options.half_life,
        interaction_types=settings.interaction_types,
        window_seconds=settings.window_hours * HOUR,
        max_window_keys=settings.window_keys,
        max_history_facts=settings.history_facts,
        max_feeds=settings.max_feeds,
        visit_store_bytes=settings.visits_mb * MB,
    )


def _check_certificates(settings: Settings, connection: dict[str, str]) -> None:
    for name in ("kafka_ca_file", "kafka_cert_file", "kafka_key_file"):
        try:
            if path := getattr(settings, name):
                Path(path).read_bytes()
        except OSError as error:
            raise UserError(f"{name}: cannot read {path}: {error.strerror}") from None
    for options, message in (
        ({"ssl_cafile": settings.kafka_ca_file}, "kafka_ca_file must hold certificates in PEM"),
        (
            connection,
            "kafka_cert_file and kafka_key_file must be a pair in PEM that kafka_key_password decrypts",
        ),
    ):
        try:
            create_tls_context(options)
        except SSLError:
            raise UserError(message) from None
