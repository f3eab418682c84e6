"""Assigns a row to each item, and holds the item properties that all feeds share."""

from collections.abc import Iterable, Mapping

import numpy as np

from unbait.models.features.encoder import EmbeddingEncoder
from unbait.scoring.arrays import Floats, Ints, Keys, Mask, ensure_capacity
from unbait.scoring.model import ModelArtifact
from unbait.scoring.personalization.hashed_embedding import embed_fields
from unbait.scoring.ranking.posterior import UNTRAINED_MODEL
from unbait.scoring.retrieval.personal_vectors import PersonalVectors
from unbait.stream.counting.aggregator import extract_features
from unbait.stream.profiles.profile import Profile


class InMemoryCatalog:
    """Rows are in order of first occurrence, and are never reused. `profiles` is by item key."""

    def __init__(self, profiles: Mapping[int, Profile]) -> None:
        self.keys: Keys = np.zeros(0, np.uint64)
        self.expiry_times: Floats = np.zeros(0)
        self.published_times: Floats = np.zeros(0)
        """An item's `published` field, else the time of its earliest event; infinity if it has neither."""
        self.personal_vectors = PersonalVectors(UNTRAINED_MODEL)
        self._has_stated_time: Mask = np.zeros(0, bool)
        self._profiles = profiles
        self._rows: dict[int, int] = {}
        self._restricted_rows: dict[int, Profile] = {}
        """The items that have a `feeds` field."""
        self._encoder: EmbeddingEncoder | None = None
        self._vectors: Floats = np.zeros((0, len(UNTRAINED_MODEL.reference)), np.float32)
        self._model = UNTRAINED_MODEL

    def __len__(self) -> int:
        return len(self.keys)

    def find_rows(self, keys: Keys) -> Ints:
        """Return the row of each of `keys`, or −1 for an unknown item."""
        return np.array([self._rows.get(key, -1) for key in keys.tolist()], np.intp)

    def register_items(self, keys: Keys) -> Ints:
        """Return the row of each of `keys`, which are distinct, after appending rows for the unknown ones."""
        rows = self.find_rows(keys)
        if len(new_keys := keys[rows < 0]):
            rows[rows < 0] = new_rows = np.arange(len(self), len(self) + len(new_keys))
            self._rows.update(zip(new_keys.tolist(), new_rows.tolist(), strict=True))
            self.keys = np.append(self.keys, new_keys)
            self.expiry_times = np.append(self.expiry_times, np.full(len(new_keys), np.inf))
            self.published_times = np.append(self.published_times, np.full(len(new_keys), np.inf))
            self._has_stated_time = np.append(self._has_stated_time, np.zeros(len(new_keys), bool))
            self._vectors = ensure_capacity(self._vectors, len(self))
            self._vectors[new_rows] = self._model.reference
            self.personal_vectors.reserve_rows(len(self))
        return rows

    def update_profiles(self, edited_keys: Iterable[int]) -> Ints:
        """Reload the profiles of `edited_keys`, encode them with the served model, and return their rows."""
        profiles = {key: self._profiles[key] for key in edited_keys}
        rows = self.register_items(np.fromiter(profiles, np.uint64, len(profiles)))
        for row, profile in zip(rows.tolist(), profiles.values(), strict=True):
            self.expiry_times[row] = profile.expiry_time
            self._has_stated_time[row] = bool(stated_time := profile.stated_published_time)
            self.published_times[row] = stated_time or min(profile.published_time, self.published_times[row])
            if "feeds" in profile.fields or row in self._restricted_rows:
                self._restricted_rows[row] = profile
        if self._encoder:
            self._vectors[rows] = self._encoder.encode_items(extract_features(profiles)).values
        self._update_personal_vectors(rows)
        return rows

    def record_fact_times(self, rows: Ints, oldest_times: Floats) -> None:
        """Date the items in `rows` no later than their `oldest_times` in one feed, where 0 means no facts."""
        is_earlier = (oldest_times > 0) & (oldest_times < self.published_times[rows])
        is_earlier &= ~self._has_stated_time[rows]
        self.published_times[rows[is_earlier]] = oldest_times[is_earlier]

    def get_published_times(self, rows: Ints) -> Floats:
        """Return the publication times of `rows`, with 0 where it is unknown."""
        return np.nan_to_num(self.published_times[rows], posinf=0)

    def install_model(self, model: ModelArtifact, encoder: EmbeddingEncoder) -> None:
        """Replace every item's vector with the one in `model`."""
        self._model, self._encoder, self.personal_vectors = model, encoder, PersonalVectors(model)
        self._vectors = model.items.get_rows(self.keys, model.reference)
        self._update_personal_vectors(np.arange(len(self)))

    def get_vectors(self, rows: Ints) -> Floats | None:
        """Return the model vectors by [row, column], or None without a model."""
        return self._vectors[rows] if self._encoder else None

    def get_eligibility_mask(self, feed: str, now: float) -> Mask:
        """Return, for each row, whether `feed` may serve it at the Unix time `now`."""
        is_eligible: Mask = self.expiry_times > now
        for row, profile in self._restricted_rows.items():
            is_eligible[row] &= profile.is_in_feed(feed)
        return is_eligible

    def _update_personal_vectors(self, rows: Ints) -> None:
        embeddings = None
        if not self._model.embedding_size:
            profiles = (self._profiles.get(key) for key in self.keys[rows].tolist())
            embeddings = embed_fields([profile.get_features() if profile else {} for profile in profiles])
        self.personal_vectors.update_rows(rows, self.get_vectors(rows), embeddings)
