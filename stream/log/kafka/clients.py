"""Creates kafka-python clients that never make a broker create a topic."""

from collections.abc import Mapping
from typing import Any

from kafka import KafkaConsumer, KafkaProducer

_AUTO_CREATE_OPTION = "allow_auto_create_topics"
"""kafka-python 3.0 accepts this option, but does not pass it to the object that requests metadata."""


def create_consumer(options: Mapping[str, Any]) -> Any:
    """Create a KafkaConsumer from `options` that never auto-creates a topic."""
    consumer = KafkaConsumer(**options)
    consumer._cluster.config[_AUTO_CREATE_OPTION] = False
    return consumer


def create_producer(options: Mapping[str, Any]) -> Any:
    """Create a KafkaProducer from `options` that never auto-creates a topic."""
    producer = KafkaProducer(**options)
    producer._metadata.config[_AUTO_CREATE_OPTION] = False
    return producer
