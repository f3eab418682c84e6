"""The state that one training passes to the next, so that the next need fit only the new events."""

import io
from dataclasses import dataclass, replace
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from unbait.models.data.dataset import DatasetSummary
from unbait.models.features.item_embedder import ItemEmbedder
from unbait.models.features.vectorizer import FeatureGroup, FieldVectorizer
from unbait.models.network.state import NetworkState
from unbait.scoring.arrays import Floats, Ints, Keys, Records
from unbait.scoring.model import find_key_indexes

from .content_prior import ContentPriorCorrection
from .restart_policy import TrainingLineage

WARM_START_FORMAT = 1

type Vocabulary = dict[FeatureGroup, Keys]


@dataclass(frozen=True)
class WarmStart:
    """Arrays by item follow `dataset.item_keys`, and arrays by feature follow `item_vocabulary`."""

    lineage: TrainingLineage
    dataset: DatasetSummary
    network: NetworkState
    personalization: float
    item_vocabulary: Vocabulary
    user_vectorizer: FieldVectorizer
    user_field_names: frozenset[str]
    item_totals: Floats
    """By [item, field of `ItemTotals`]."""
    first_times: Floats
    """By item, the time of its first outcome."""
    content_prior: ContentPriorCorrection | None
    popularity_prior: Floats
    embedder: ItemEmbedder
    end_times: dict[int, float]
    """Of the headline variants, by their item keys."""
    users: Records
    """A row of evidence for each user, whose key is in the field `user` (user_memory.py)."""

    def rename_items(self, keys: Keys) -> Self:
        """Return the state with these new `keys` for its items. Items that get one key are merged."""
        distinct, rows = np.unique(keys, return_inverse=True)
        return self._move_items(distinct, rows)

    def reindex(self, item_keys: Keys, vocabulary: Vocabulary) -> Self:
        """Return the state for the sorted `item_keys`, which include its own, and for `vocabulary`.

        Features are matched by their group and key. New items and features get zeros.
        """
        sources, start = dict[FeatureGroup, Ints](), 0
        for group, keys in self.item_vocabulary.items():
            indexes = find_key_indexes(keys, vocabulary.get(group, keys[:0]))
            sources[group], start = np.where(indexes < 0, -1, start + indexes), start + len(keys)
        source = np.concatenate(
            [sources.get(group, np.full(len(keys), -1)) for group, keys in vocabulary.items()]
        )

        def select_features(values: Floats) -> Floats:
            selected = values[source]
            selected[source < 0] = 0
            return selected

        moved = self._move_items(item_keys, np.searchsorted(item_keys, self.dataset.item_keys))
        prior = moved.content_prior
        return replace(
            moved,
            network=replace(moved.network, feature_weights=select_features(self.network.feature_weights)),
            item_vocabulary=vocabulary,
            content_prior=prior and prior._replace(weights=select_features(prior.weights)),
        )

    def to_bytes(self) -> bytes:
        """Serialize all but the rows of `users`, so the result holds no data about any one user."""
        state = replace(self, users=self.users[:0])
        return bytes([WARM_START_FORMAT]) + msgspec.msgpack.encode(state, enc_hook=_encode_array)

    @classmethod
    def from_bytes(cls, data: bytes, user_rows: bytes) -> Self:
        """Deserialize the output of `to_bytes`, and the bytes of the rows of `users` in any order."""
        if data[:1] != bytes([WARM_START_FORMAT]):
            raise ValueError(f"the warm-start state is not in format {WARM_START_FORMAT}")
        try:
            state = msgspec.msgpack.decode(memoryview(data)[1:], type=cls, dec_hook=_decode_array)
        except msgspec.DecodeError as error:
            raise ValueError(f"the warm-start state is corrupt: {error}") from error
        return replace(state, users=np.frombuffer(user_rows, state.users.dtype))

    def _move_items(self, item_keys: Keys, rows: Ints) -> Self:
        """Add each item's values to its entry of `rows`, which index `item_keys`."""
        distinct_rows, first = np.unique(rows, return_index=True)
        merged = np.delete(np.arange(len(rows)), first)

        def move(values: Floats, combine: np.ufunc = np.add, default: float = 0) -> Floats:
            moved = np.full((len(item_keys), *values.shape[1:]), default, values.dtype)
            moved[distinct_rows] = values[first]
            combine.at(moved, rows[merged], values[merged])
            return moved

        prior = self.content_prior
        return replace(
            self,
            dataset=replace(self.dataset, item_keys=item_keys),
            network=replace(self.network, item_evidence=move(self.network.item_evidence)),
            item_totals=move(self.item_totals),
            popularity_prior=move(self.popularity_prior),
            first_times=move(self.first_times, np.minimum, np.inf),
            content_prior=prior and prior._replace(residuals=move(prior.residuals)),
        )


def _encode_array(values: NDArray[Any]) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, values, allow_pickle=False)
    return buffer.getvalue()


def _decode_array(_: type, data: bytes) -> Any:
    return np.load(io.BytesIO(data), allow_pickle=False)
