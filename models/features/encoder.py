"""Computes model vectors for new and edited items and users, between trainings."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import batched
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load, save

from unbait.models.device import choose_device
from unbait.scoring.arrays import Floats, Keys
from unbait.scoring.facts import Fields
from unbait.scoring.model import HEADLINE_LOGIT, MODEL_FORMAT, EmbeddingTable, to_storage_dtype

from .item_embedder import ItemEmbedder
from .vectorizer import FieldVectorizer

ENCODING_BATCH_SIZE = 20_000


@dataclass(frozen=True)
class FieldProjection:
    """A linear map from fields to vectors. `weights` is by [feature, column]."""

    vectorizer: FieldVectorizer
    weights: Floats

    def __call__(self, fields: Mapping[int, Fields]) -> Floats:
        """Return a row for each entry of `fields`, in order."""
        batches = batched(fields.values(), ENCODING_BATCH_SIZE, strict=False)
        return np.vstack(
            [self.weights[:0], *(self.vectorizer.transform(each) @ self.weights for each in batches)]
        )


@dataclass(frozen=True)
class EmbeddingEncoder:
    """The feature weights of a trained model. It holds no data about any one user."""

    item_projection: FieldProjection
    user_projection: FieldProjection
    item_residuals: EmbeddingTable
    """The part of each trained item's vector that its fields do not explain."""
    cold_start_vector: Floats
    """The residual for an item that was not in the training data."""
    embedder: ItemEmbedder | None = None
    """Gives the last columns of an item's vector. Format 1 has none."""

    def encode_items(self, fields: Mapping[int, Fields]) -> EmbeddingTable:
        """Return the vectors of the items in `fields`, which is by item key."""
        keys = _collect_keys(fields)
        residuals = self.item_residuals.get_rows(keys, self.cold_start_vector)
        if self.embedder:
            residuals = np.hstack([residuals, self.embedder.get_offsets(keys)])
        return EmbeddingTable(keys, self._full_item_projection(fields) + residuals)

    @cached_property
    def _full_item_projection(self) -> FieldProjection:
        """`item_projection` with the embedding's columns, so that fields are vectorized once."""
        vectorizer, weights = self.item_projection.vectorizer, self.item_projection.weights
        if self.embedder is None:
            return self.item_projection
        embedding_weights = self.embedder.build_weights(vectorizer, weights[:, HEADLINE_LOGIT])
        return FieldProjection(vectorizer, np.hstack([weights, embedding_weights]))

    def encode_users(self, fields: Mapping[int, Fields], known: EmbeddingTable) -> EmbeddingTable:
        """Replace the profile's part of each user's `known` vector, and keep the part learned from clicks."""
        keys = _collect_keys(fields)
        # Rounded now, so that a later edit subtracts exactly what this one adds.
        profile = to_storage_dtype(self.user_projection(fields))
        factors, old_profile = np.hsplit(known.get_rows(keys, np.zeros(2 * profile.shape[1])), 2)
        return EmbeddingTable(keys, np.hstack([factors - old_profile + profile, profile]))

    def to_bytes(self) -> bytes:
        """Serialize as safetensors."""
        arrays: dict[str, NDArray[Any]] = {
            "keys": self.item_residuals.keys,
            "own": to_storage_dtype(self.item_residuals.values),
            "new": self.cold_start_vector,
        }
        header: dict[str, Any] = {"format": MODEL_FORMAT}
        for entity, projection in (("item", self.item_projection), ("user", self.user_projection)):
            vectorizer = projection.vectorizer
            arrays[entity] = projection.weights
            header[entity] = {"text_encoder": vectorizer.text_encoder}
            for name, table in (("vocabulary", vectorizer.vocabulary), ("scales", vectorizer.scales)):
                header[entity][name] = list(table)
                arrays |= {f"{entity}.{name}.{index}": values for index, values in enumerate(table.values())}
        if self.embedder:
            header["embedder"] = list(self.embedder.feature_vectors)
            arrays |= self.embedder.to_arrays()
        arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
        return save({name: np.ascontiguousarray(values) for name, values in arrays.items()})

    @classmethod
    def from_bytes(cls, data: bytes, device: str) -> Self:
        """Deserialize the output of `to_bytes`. A sentence encoder, if there is one, runs on `device`."""
        arrays = load(data)
        header = json.loads(arrays["header"].tobytes())
        if header["format"] not in (1, MODEL_FORMAT):
            raise ValueError(
                f"the encoder has format {header['format']}, not 1 or {MODEL_FORMAT}: train again"
            )

        def load_projection(entity: str) -> FieldProjection:
            vocabulary, scales = (
                {
                    tuple(group): arrays[f"{entity}.{name}.{index}"]
                    for index, group in enumerate(header[entity][name])
                }
                for name in ("vocabulary", "scales")
            )
            text_encoder = header[entity]["text_encoder"]
            vectorizer = FieldVectorizer(text_encoder, str(choose_device(device)), vocabulary, scales)
            return FieldProjection(vectorizer, arrays[entity])

        residuals = EmbeddingTable(arrays["keys"], arrays["own"])
        embedder = ItemEmbedder.from_arrays(arrays, header["embedder"]) if "embedder" in header else None
        return cls(load_projection("item"), load_projection("user"), residuals, arrays["new"], embedder)


def _collect_keys(fields: Mapping[int, Fields]) -> Keys:
    return np.fromiter(fields, np.uint64, len(fields))
