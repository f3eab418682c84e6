"""Maps an item's features and id to its embedding, the space of the visit model (scoring/visit_model.py)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from unbait.scoring.arrays import Floats, Keys
from unbait.scoring.model import EmbeddingTable, find_key_indexes, to_storage_dtype
from unbait.scoring.personalization.hashed_embedding import compute_sign_vectors
from unbait.scoring.visit_model import EMBEDDING_SIZE

from .vectorizer import FeatureGroup, FieldVectorizer


@dataclass(frozen=True)
class ItemEmbedder:
    """embedding = Σ feature · its vector + the item's own vector − mean − headline logit · `headline_slopes`

    Vectors are stored by key, not by column, so they also apply to the vocabulary of a later training.
    """

    feature_vectors: dict[FeatureGroup, EmbeddingTable]
    item_vectors: EmbeddingTable
    """What co-clicks add to each item's fields."""
    mean: Floats
    headline_slopes: Floats

    def build_weights(self, vectorizer: FieldVectorizer, headline_weights: Floats) -> Floats:
        """Return the weights by [feature of `vectorizer`, dimension]. `headline_weights` is by feature.

        A new feature of a known group gets a hashed vector with the group's typical norm.
        """
        weights = np.outer(-headline_weights, self.headline_slopes).astype(np.float32)
        start = 0
        for group, keys in vectorizer.vocabulary.items():
            if table := self.feature_vectors.get(group):
                indexes = find_key_indexes(table.keys, keys)
                vectors = table.values[indexes].astype(np.float32)
                typical_norm = np.median(np.linalg.norm(table.values.astype(np.float32), axis=1))
                vectors[indexes < 0] = typical_norm * compute_sign_vectors(keys[indexes < 0])
                weights[start : start + len(keys)] += vectors
            start += len(keys)
        return weights

    def get_offsets(self, item_keys: Keys) -> Floats:
        """Return the part of each item's embedding that does not depend on its features."""
        return self.item_vectors.get_rows(item_keys, np.zeros(EMBEDDING_SIZE)) - self.mean

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        """Return everything but the names of the groups, for safetensors."""
        arrays: dict[str, NDArray[Any]] = {
            "embedder.mean": self.mean,
            "embedder.slopes": self.headline_slopes,
        }
        for index, table in enumerate([self.item_vectors, *self.feature_vectors.values()]):
            arrays[f"embedder.keys.{index}"] = table.keys
            arrays[f"embedder.values.{index}"] = to_storage_dtype(table.values)
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]], groups: Sequence[Sequence[str]]) -> Self:
        """Decode the result of `to_arrays`. `groups` are the keys of `feature_vectors`."""
        item_vectors, *tables = (
            EmbeddingTable(arrays[f"embedder.keys.{index}"], arrays[f"embedder.values.{index}"])
            for index in range(1 + len(groups))
        )
        feature_vectors = {(name, kind): table for (name, kind), table in zip(groups, tables, strict=True)}
        return cls(feature_vectors, item_vectors, arrays["embedder.mean"], arrays["embedder.slopes"])
