"""Between trainings, encodes new and edited items and users, and refreshes the mean item embedding."""

import time
from itertools import batched
from typing import TYPE_CHECKING

import numpy as np
from cachetools import LRUCache, cachedmethod

from unbait.scoring.facts import Fields, HeadlineVariant
from unbait.scoring.model import EmbeddingTable
from unbait.stream.events.hashing import hash_id, hash_ids
from unbait.stream.profiles.profile import Profile, decode_profile
from unbait.stream.repositories.models import embeddings, versions
from unbait.stream.storage.change_feed import StateUpdate
from unbait.stream.storage.checkpoint import Checkpoint
from unbait.stream.storage.keys import ITEMS, USERS
from unbait.stream.storage.lease import Lease
from unbait.stream.storage.store import Store

if TYPE_CHECKING:
    from unbait.models.features.encoder import EmbeddingEncoder

_BATCH_SIZE = 2000
_MIN_REFERENCE_DELAY_SECONDS = 2
_ITEMS_PER_REFERENCE_DELAY = 10_000


class EmbeddingUpdater:
    """Holds a copy of every profile, which also provides the fields for each training job."""

    def __init__(self, store: Store, lease: Lease, device: str) -> None:
        self._store, self._lease, self._device = store, lease, device
        self._profiles: dict[str, dict[bytes, Profile]] = {ITEMS: {}, USERS: {}}
        self._pending_ids: dict[str, set[bytes]] = {ITEMS: set(), USERS: set()}
        self._pending_baseline: tuple[int | None, int] | None = None
        """The served version and its encoded edit count, relative to which `_pending_ids` is valid."""
        self._encoder_cache: LRUCache[object, EmbeddingEncoder] = LRUCache(maxsize=1)
        self._reference_due_at: float | None = None

    def apply_update(self, update: StateUpdate) -> None:
        """Apply the changed profiles of `update`, and queue them for encoding."""
        if update.is_full_reload:
            self._profiles, self._pending_baseline = {ITEMS: {}, USERS: {}}, None
            self._encoder_cache.clear()
        for table, profiles in self._profiles.items():
            for id, row in update.rows.get(table, {}).items():
                if row is None or (profile := decode_profile(row)).tombstone:
                    profiles.pop(id, None)
                else:
                    profiles[id] = profile
                    self._pending_ids[table].add(id)

        # A promotion, a rollback or another trainer's update invalidates the queue.
        served = update.checkpoint.served_model
        if (baseline := (served.version, served.encoded_edit_count)) != self._pending_baseline:
            self._pending_baseline = baseline
            for table, profiles in self._profiles.items():
                self._pending_ids[table] = {
                    id for id, profile in profiles.items() if profile.version > served.encoded_edit_count
                }

    def get_fields(self, table: str) -> dict[int, Fields]:
        """Return the feature fields of each profile in `table` (ITEMS or USERS), by id hash."""
        return {hash_id(id.decode()): profile.get_features() for id, profile in self._profiles[table].items()}

    def get_item_profiles(self) -> dict[int, Profile]:
        """Return each item's profile, by id hash."""
        return {hash_id(id.decode()): profile for id, profile in self._profiles[ITEMS].items()}

    def get_variants(self) -> list[HeadlineVariant]:
        return [
            variant
            for id, profile in self._profiles[ITEMS].items()
            if profile.former_headlines or "headlines" in profile.fields
            for variant in profile.get_headline_variants(hash_id(id.decode()))
        ]

    def update_embeddings(self, checkpoint: Checkpoint) -> None:
        """Encode the queued profiles with the served model. `checkpoint` is that of the last update."""
        version, encoded_count = checkpoint.served_model.version, checkpoint.served_model.encoded_edit_count
        if version is None:
            return
        if encoded_count < (edit_count := checkpoint.profiles.edit_count):
            for table, encode_batch in ((ITEMS, self._encode_items), (USERS, self._encode_users)):
                ids = [id for id in self._pending_ids[table] if id in self._profiles[table]]
                for batch in batched(ids, _BATCH_SIZE, strict=False):
                    encode_batch(version, batch)
                self._pending_ids[table].clear()
            embeddings.advance_encoded_edit_count(
                self._store, self._lease, version, encoded_count, edit_count
            )
            self._pending_baseline = version, edit_count
        if self._reference_due_at is not None and time.monotonic() >= self._reference_due_at:
            self._refresh_reference(version)
            self._reference_due_at = None

    def _encode_items(self, version: int, ids: tuple[bytes, ...]) -> None:
        encoded = self._load_encoder(version).encode_items(self._select_fields(ITEMS, ids))
        self._reference_due_at = self._reference_due_at or time.monotonic() + self._get_reference_delay()
        embeddings.save_item_embeddings(self._store, self._lease, version, encoded)

    def _encode_users(self, version: int, ids: tuple[bytes, ...]) -> None:
        encoder, fields = self._load_encoder(version), self._select_fields(USERS, ids)

        def encode_users(existing_keys: list[int], stored: EmbeddingTable) -> EmbeddingTable:
            return encoder.encode_users({key: fields[key] for key in existing_keys}, stored)

        embeddings.update_user_embeddings(self._store, self._lease, version, ids, encode_users)

    def _select_fields(self, table: str, ids: tuple[bytes, ...]) -> dict[int, Fields]:
        keys, profiles = hash_ids([id.decode() for id in ids]).tolist(), self._profiles[table]
        return {key: profiles[id].get_features() for key, id in zip(keys, ids, strict=True)}

    def _get_reference_delay(self) -> float:
        """With more items, the mean costs more to compute and each edit changes it less."""
        return _MIN_REFERENCE_DELAY_SECONDS * max(1, len(self._profiles[ITEMS]) / _ITEMS_PER_REFERENCE_DELAY)

    def _refresh_reference(self, version: int) -> None:
        items = embeddings.load_embeddings(self._store, version, ITEMS)
        if len(items.keys):
            reference = items.values.mean(axis=0, dtype=np.float64).tolist()
            versions.save_reference(self._store, self._lease, version, reference)

    @cachedmethod(lambda self: self._encoder_cache)
    def _load_encoder(self, version: int) -> EmbeddingEncoder:
        # This imports torch, which an idle trainer does not need.
        from unbait.models.features.encoder import EmbeddingEncoder

        return EmbeddingEncoder.from_bytes(versions.load_encoder(self._store, version), self._device)
