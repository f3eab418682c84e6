"""The served model, with its user vectors and its item vectors indexed by catalog row."""

from collections.abc import Mapping
from itertools import batched

import numpy as np

from unbait.scoring.arrays import Floats, Ints, ensure_capacity
from unbait.scoring.model import ITEM_FACTORS, decode_stored_vector
from unbait.scoring.personalization.hashed_embedding import embed_fields
from unbait.scoring.retrieval.personal_vectors import PersonalVectors
from unbait.stream.events.hashing import decode_keys, hash_id
from unbait.stream.repositories.models.embeddings import decode_vectors
from unbait.stream.repositories.models.versions import ModelVersion
from unbait.stream.storage.change_feed import StateUpdate, TableRows
from unbait.stream.storage.keys import ITEMS, USERS, get_vectors_table

from .catalog import ItemCatalog

_VECTORS_PER_PAGE = 16_384
"""Vectors are decoded this many at a time, which bounds the memory for loading a model."""


class ServedModel:
    def __init__(self, version: ModelVersion) -> None:
        self.version, self.model = version, version.to_model()
        self._item_vectors = np.zeros((0, ITEM_FACTORS.start), np.float32)
        """The columns before the factors. The others are in a `PersonalVectors`."""
        self._item_keys = np.zeros(0, np.uint64)
        """The item that each row's vector belongs to. It differs from the catalog's once a row is reused."""
        self._encoded_user_vectors: dict[int, bytes] = {}

    def update_vectors(
        self, rows_by_table: Mapping[str, TableRows], catalog: ItemCatalog, personal_vectors: PersonalVectors
    ) -> Ints:
        """Applies this version's tables in `rows_by_table`, and returns the rows whose vectors changed."""
        users = rows_by_table.get(get_vectors_table(self.version.version, USERS), {})
        for key, encoded_vector in zip(decode_keys(users).tolist(), users.values(), strict=True):
            if encoded_vector is None:
                self._encoded_user_vectors.pop(key, None)
            else:
                self._encoded_user_vectors[key] = encoded_vector

        self._item_vectors = ensure_capacity(self._item_vectors, len(catalog))
        self._item_keys = ensure_capacity(self._item_keys, len(catalog))
        personal_vectors.reserve_rows(len(catalog))
        stored = rows_by_table.get(get_vectors_table(self.version.version, ITEMS), {})
        changed_rows: list[Ints] = [np.zeros(0, np.intp)]
        for page in batched(stored.items(), _VECTORS_PER_PAGE, strict=False):
            items = decode_vectors(dict(page))
            rows = catalog.get_rows(items.keys)
            if (is_known := rows >= 0).any():
                rows, vectors = rows[is_known], items.values[is_known]
                self._item_vectors[rows] = vectors[:, : ITEM_FACTORS.start]
                self._item_keys[rows] = items.keys[is_known]
                personal_vectors.update_rows(rows, vectors)
                changed_rows.append(rows)
        return np.concatenate(changed_rows)

    def update_version(self, version: ModelVersion) -> None:
        """Replaces the record of the same `version`, whose reference vector was recomputed."""
        self.version, self.model = version, version.to_model()

    def get_item_vectors(self, rows: Ints, catalog: ItemCatalog) -> Floats:
        """Returns the columns before the factors, by row. An item without a vector gets the reference's."""
        vectors = self._item_vectors[rows]
        vectors[self._item_keys[rows] != catalog.keys[rows]] = self.model.reference[: ITEM_FACTORS.start]
        return vectors

    def get_user_vector(self, user: str) -> Floats | None:
        """Returns the vector for the id `user`, or None if the model has none."""
        encoded_vector = self._encoded_user_vectors.get(hash_id(user))
        return None if encoded_vector is None else decode_stored_vector(encoded_vector)


def update_item_vectors(
    personal_vectors: PersonalVectors,
    model: ServedModel | None,
    update: StateUpdate,
    catalog: ItemCatalog,
    edited_rows: Ints,
) -> Ints:
    """Applies the vectors in `update`, and returns their rows.

    Where `model` has no embeddings, those of `edited_rows` are computed from their fields.
    """
    if not (model and model.model.embedding_size):
        personal_vectors.reserve_rows(len(catalog))
        for start in range(0, len(edited_rows), _VECTORS_PER_PAGE):
            rows = edited_rows[start : start + _VECTORS_PER_PAGE]
            profiles = map(catalog.profiles.get, rows.tolist())
            fields = [profile.get_features() if profile else {} for profile in profiles]
            personal_vectors.update_rows(rows, None, embed_fields(fields))
    return model.update_vectors(update.rows, catalog, personal_vectors) if model else edited_rows
