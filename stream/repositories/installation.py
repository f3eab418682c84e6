"""The installation id, which distinguishes installations that share a Kafka consumer group."""

import secrets

from unbait.stream.storage.keys import INSTALLATION_ID
from unbait.stream.storage.store import Store


def get_installation_id(store: Store) -> bytes:
    """Created on first use. Backups omit it, so a restored copy is a different installation."""
    key, candidate = store.make_key(INSTALLATION_ID), secrets.token_hex(8).encode()
    store.redis.set(key, candidate, nx=True)
    return store.redis.get(key) or candidate
