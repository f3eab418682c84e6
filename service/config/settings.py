"""Every setting, with its type, default and description. A test compares docs/settings.md with them."""

import json
import os
import re
from contextlib import suppress
from typing import Annotated, Any, Literal, Self, get_args, get_origin

import msgspec
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PlainValidator,
    SecretStr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from unbait.scoring.ranking.ranker import RankingOptions
from unbait.service.errors import UserError
from unbait.stream.counting.interaction_types import InteractionTypes
from unbait.stream.events.mapping import TopicMapping
from unbait.stream.events.normalization import normalize_keyword

HOUR, DAY, MB = 3600, 86_400, 1 << 20
_DEFAULT_TYPES = InteractionTypes()
_BROKER_ADDRESS = re.compile(r"([\w.-]+|\[[\da-fA-F:.]+])(:\d{1,5})?")


def _define(
    default: object, metavar: str, description: str, ge: float | None = None, le: float | None = None
) -> Any:
    """A field. `metavar` stands for its value in a command's help."""
    return Field(default, description=description, ge=ge, le=le, json_schema_extra={"metavar": metavar})


def _convert_mappings(value: object) -> tuple[TopicMapping, ...]:
    return msgspec.convert(value, tuple[TopicMapping, ...], strict=False)


class Settings(BaseModel):
    """Validated settings. `loader.load_settings` builds them from flags, variables and files."""

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    # The service
    host: str = _define(
        "127.0.0.1", "HOST", "Address to listen on. A non-loopback address requires API keys."
    )
    port: int = _define(8080, "PORT", "Port to listen on.", 0, 65_535)
    role: Literal["all", "api", "consumer", "trainer"] = _define(
        "all", "ROLE", "Component to run: all, api, consumer or trainer."
    )
    data_dir: str = _define("unbait-data", "DIRECTORY", "Data directory of the managed Redis.")
    redis: SecretStr | None = _define(None, "URL", "URL of a Redis to use instead of the managed one.")
    redis_maxmemory_policy: (
        Literal["noeviction", "volatile-lru", "volatile-lfu", "volatile-random", "volatile-ttl"] | None
    ) = _define(
        None, "POLICY", "The `maxmemory-policy` of a Redis that hides it: noeviction or a volatile one."
    )
    prefix: str = _define("unbait", "PREFIX", "Prefix of every Redis key.")
    log_level: Literal["debug", "info", "warning", "error"] = _define(
        "info", "LEVEL", "debug, info, warning or error."
    )

    # Kafka
    kafka: str | None = _define(
        None, "HOST:PORT,…", "Brokers, as HOST:PORT. Without them the log is a Redis Stream."
    )
    topic: str = _define("unbait-events", "TOPIC", "Topic of events.")
    group: str = _define("unbait", "GROUP", "Consumer group, which divides the partitions among consumers.")
    ranking_topic: str = _define(
        "unbait-rankings", "TOPIC", "Compacted topic that rankings are published to."
    )
    kafka_client: Literal["kafka-python", "confluent"] = _define(
        "kafka-python",
        "LIBRARY",
        "The library that reads Kafka. `confluent` is faster and needs the `fast` extra.",
    )
    decoders: int = _define(
        2, "COUNT", "Maximum number of processes that decode a consumer's backlog.", 0, 16
    )
    mapping: Annotated[tuple[TopicMapping, ...], PlainValidator(_convert_mappings)] = _define(
        (), "", "Rules that read your own topics as events. Only in the TOML file."
    )

    # Kafka's TLS and SASL
    kafka_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] | None = _define(
        None,
        "PROTOCOL",
        "PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL. Without it, a login or a certificate means TLS.",
    )
    kafka_ca_file: str | None = _define(
        None, "FILE", "PEM file of the brokers' certificate authorities. Without it, the system's."
    )
    kafka_cert_file: str | None = _define(None, "FILE", "PEM file of the client's certificate.")
    kafka_key_file: str | None = _define(None, "FILE", "PEM file of that certificate's key.")
    kafka_key_password: SecretStr | None = _define(
        None, "PASSWORD", "Password of that key, if it is encrypted."
    )
    kafka_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = _define(
        "PLAIN", "MECHANISM", "PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512."
    )
    kafka_username: str | None = _define(None, "NAME", "SASL user name.")
    kafka_password: SecretStr | None = _define(None, "PASSWORD", "SASL password.")

    # Access
    read_keys: tuple[SecretStr, ...] = _define(
        (), "KEY,…", "API keys that may read rankings, status and metrics."
    )
    write_keys: tuple[SecretStr, ...] = _define((), "KEY,…", "API keys that may send events.")
    admin_keys: tuple[SecretStr, ...] = _define((), "KEY,…", "API keys that may call every route.")
    allow_origins: tuple[str, ...] = _define((), "ORIGIN,…", "Origins that may make cross-origin requests.")
    allow_hosts: tuple[str, ...] = _define(
        (), "HOST,…", "Host names, besides localhost, that a service without keys accepts."
    )

    # Commands that call the service
    url: str | None = _define(None, "URL", "The service's URL. Without it, `host` and `port` give it.")
    api_key: SecretStr | None = _define(None, "KEY", "The API key that commands send.")

    # Counting
    click_types: tuple[str, ...] = _define(
        _DEFAULT_TYPES.clicks, "TYPE,…", "Interaction types that count as clicks."
    )
    satisfaction_types: tuple[str, ...] = _define(
        _DEFAULT_TYPES.satisfactions, "TYPE,…", "Interaction types that count as satisfaction."
    )
    cancel_types: tuple[str, ...] = _define(
        _DEFAULT_TYPES.cancellations, "TYPE,…", "Interaction types that cancel satisfaction."
    )
    dwell_seconds: float = _define(
        _DEFAULT_TYPES.dwell_seconds, "SECONDS", "Minimum dwell time that counts as satisfaction.", 0
    )
    window_hours: float = _define(24, "HOURS", "Length of the deduplication window.", 0.001, 10_000)
    window_keys: int = _define(
        16_000_000, "COUNT", "Maximum number of keys in the deduplication window.", 1000, 10**9
    )
    max_feeds: int = _define(
        100,
        "COUNT",
        "Maximum number of feeds. Events for one more are rejected; deleting a feed frees a slot.",
        1,
    )
    max_users: int = _define(
        1_000_000,
        "COUNT",
        "Maximum number of user profiles, and of trained user vectors. The oldest are evicted.",
        1,
    )
    visits_mb: int = _define(
        384, "MB", "Size of visitors' histories in Redis: recent exposures, clicks and joined sessions.", 32
    )
    idle_days: float = _define(
        90, "DAYS", "Idle time that evicts a hidden, expired or undescribed item. Its takedown is kept.", 0
    )
    retention_days: float = _define(7, "DAYS", "Retention of records in the embedded log and in rejects.", 0)
    log_keep_mb: int = _define(64, "MB", "Size of the counted records that the embedded log retains.", 0)
    log_backlog_mb: int = _define(
        256, "MB", "Size of the embedded log's backlog above which writes get 429.", 1
    )

    # Ranking
    half_life_hours: float = _define(
        RankingOptions().half_life / HOUR,
        "HOURS",
        "Half-life of the counts, in event time, until a training finds a better one.",
        0.01,
        1e6,
    )
    holdout: float = _define(
        0, "FRACTION", "Fraction of users who get the Wilson order, to measure the lift.", 0, 0.5
    )
    publish_size: int = _define(1000, "COUNT", "Items in each sorted set and topic record.", 1, 100_000)

    # Training
    train_every: float = _define(600, "SECONDS", "Seconds between trainings; 0 trains only on request.", 0)
    history_facts: int = _define(
        2_000_000, "COUNT", "Newest exposures, clicks and satisfactions retained for training.", 1
    )
    archive_rows: int = _define(
        1_000_000, "COUNT", "Rows that summarize older facts for training; 0 keeps none.", 0, 10_000_000
    )
    archive_days: float = _define(60, "DAYS", "Event time that the archive covers, at most.", 0)
    device: str = _define("auto", "DEVICE", "auto (CUDA where present), cpu, cuda or cuda:N.")
    exposure_fields: tuple[str, ...] = _define(
        (), "FIELD,…", "Additional item fields that are visible before the click."
    )
    content_fields: tuple[str, ...] = _define(
        (), "FIELD,…", "Item fields to treat as content, whatever their name."
    )
    text_encoder: str | None = _define(
        None, "MODEL", "Sentence encoder, by name or directory. Needs the `text` extra."
    )
    keep_models: int = _define(5, "COUNT", "Model versions retained for a rollback.", 1, 100)

    @field_validator("*", mode="before")
    @classmethod
    def _normalize_value(cls, value: object, info: ValidationInfo) -> object:
        """Accept `a,b` for a list, `1e6` for an integer, a path for a string, and a choice in any case."""
        name = str(info.field_name)
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        if isinstance(value, bool) and is_numeric(name):
            raise ValueError("Input should be a number")
        if not isinstance(value, str):
            return value
        if isinstance(cls.model_fields[name].default, tuple):
            return [element.strip() for element in re.split("[,\n]", value) if element.strip()]
        if is_numeric(name) and "e" in value.lower():
            with suppress(ValueError):
                return float(value)
        return _list_choices(cls.model_fields[name].annotation).get(normalize_keyword(value), value)

    @model_validator(mode="after")
    def _check_kafka_settings(self) -> Self:
        has_login, protocol = bool(self.kafka_username), self.security_protocol
        brokers = self.kafka.split(",") if self.kafka else []
        if not all(_BROKER_ADDRESS.fullmatch(broker.strip()) for broker in brokers):
            raise ValueError("`kafka` must be HOST:PORT, or a comma-separated list of them, without a scheme")
        if has_login != bool(self.kafka_password):
            raise ValueError("kafka_username and kafka_password must be set together")
        if self.kafka_key_file and not self.kafka_cert_file:
            raise ValueError("kafka_key_file requires kafka_cert_file")
        if has_login != ("SASL" in protocol):
            raise ValueError("kafka_username and a kafka_protocol with SASL must be set together")
        if self._has_certificates and "SSL" not in protocol:
            raise ValueError(f"kafka_protocol {protocol} would leave the certificates unused")
        return self

    @model_validator(mode="after")
    def _check_mapped_topics(self) -> Self:
        topics = [topic for mapping in self.mapping for topic in mapping.topics]
        for topic in topics:
            if topics.count(topic) > 1:
                raise ValueError(f"`mapping` names the topic {topic} twice: put its rules in one mapping")
            if topic in (self.topic, self.ranking_topic):
                raise ValueError(f"`mapping` reads {topic}, so `topic` and `ranking_topic` need other names")
        return self

    def __replace__(self, **changes: object) -> Self:
        """Supports `copy.replace`. Unlike pydantic's own method, it validates `changes`."""
        return self.model_validate(dict(self) | changes)

    def encode_with_secrets(self) -> bytes:
        """One line of JSON with the secrets in clear text, for a worker's standard input only."""
        return json.dumps(msgspec.to_builtins(dict(self), enc_hook=reveal_secret)).encode()

    @classmethod
    def decode_with_secrets(cls, line: bytes) -> Self:
        """Decode the JSON `line` that a worker reads from stdin, with its secrets in plain text."""
        return cls.model_validate(json.loads(line))

    @property
    def mappings_by_topic(self) -> dict[str, TopicMapping]:
        return {topic: mapping for mapping in self.mapping for topic in mapping.topics}

    def get_mapping(self, topic: str) -> TopicMapping:
        """Raises UserError if no mapping reads `topic`."""
        if topic not in self.mappings_by_topic:
            raise UserError(f"no `mapping` names the topic {topic}: give the --config that does")
        return self.mappings_by_topic[topic]

    @property
    def _has_certificates(self) -> bool:
        return bool(self.kafka_ca_file or self.kafka_cert_file)

    @property
    def security_protocol(self) -> str:
        """A password is sent unencrypted only if `kafka_protocol` says so explicitly."""
        implied = "SASL_SSL" if self.kafka_username else "SSL" if self._has_certificates else "PLAINTEXT"
        return self.kafka_protocol or implied

    @property
    def interaction_types(self) -> InteractionTypes:
        return InteractionTypes(
            self.click_types, self.satisfaction_types, self.cancel_types, self.dwell_seconds
        )

    @property
    def ranking_options(self) -> RankingOptions:
        return RankingOptions(half_life=self.half_life_hours * HOUR)

    @property
    def has_keys(self) -> bool:
        return bool(self.read_keys or self.write_keys or self.admin_keys)

    @property
    def service_url(self) -> str:
        """The base URL at which commands call the service."""
        if self.url:
            return self.url if "://" in self.url else f"http://{self.url}"
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return f"http://{f'[{host}]' if ':' in host else host}:{self.port}"

    @property
    def redacted_service_url(self) -> str:
        """`service_url` without a user name or password, for messages."""
        return re.sub("://.*@", "://", self.service_url)


FLAG_SETTINGS = tuple(name for name in Settings.model_fields if name != "mapping")
"""The settings that have a command-line flag."""


def reveal_secret(secret: SecretStr | None) -> str:
    """The clear text of `secret`, or "" if it is not set."""
    return secret.get_secret_value() if secret else ""


def is_numeric(name: str) -> bool:
    """Whether the setting `name` is an int or a float."""
    return Settings.model_fields[name].annotation in (int, float)


def get_metavar(name: str) -> str:
    """Return the placeholder that the help shows for the value of the setting `name`."""
    extra = Settings.model_fields[name].json_schema_extra
    return str(extra["metavar"]) if isinstance(extra, dict) else ""


def format_default(name: str) -> str:
    """The default of the setting `name` as a flag's value, or "" if it has none."""
    value = Settings.model_fields[name].default
    if isinstance(value, tuple):
        return ",".join(value)
    return f"{value:g}" if isinstance(value, float) else str("" if value is None else value)


def _list_choices(annotation: object) -> dict[str, str]:
    """The values of the `Literal` in `annotation`, each by its lower-case form."""
    if get_origin(annotation) is Literal:
        return {str(choice).lower(): choice for choice in get_args(annotation)}
    return {key: choice for inner in get_args(annotation) for key, choice in _list_choices(inner).items()}
