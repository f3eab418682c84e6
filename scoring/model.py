"""A trained model as numpy arrays: all that serving needs, without torch."""

import json
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np

from .arrays import Floats, Ints, Keys
from .effects.feed_effects import FeedEffects
from .visit_model import VisitModel

MODEL_FORMAT = 2
_STORAGE_DTYPE = np.dtype("<f2")  # Three significant digits are far finer than the estimation error.
_HEADER_KEYS = {
    "click_variance": "click_spread",
    "satisfaction_variance": "liking_spread",
    "content_prior_scale": "guess_scale",
    "satisfaction_onset": "rated_since",
    "feeds_without_satisfaction": "silent_feeds",
}
"""The fields of `ModelArtifact` that have another name in a stored header."""

# The columns of an item's vector. The first four are computed from its fields, for the average user.
HEADLINE_LOGIT = 0  # the part of Y_ui that comes from exposure features
CONTENT_LOGIT = 1  # the part of Y_ui that comes from content features
GATE_LOGIT = 2  # Y_ue
SATISFACTION_LOGIT = 3  # satisfaction given a click
CLICK_RESIDUAL, SATISFACTION_RESIDUAL = 4, 5  # the part of its training data that its fields do not explain
AUDIENCE_CLICK_BIAS, AUDIENCE_SATISFACTION_BIAS = 6, 7  # the users who saw it, against the average user
TRAINING_EXPOSURES = 8  # the size of its training data
ITEM_FACTORS = slice(9, None)  # what multiplies a user's factors in Y_ui, Y_ue and satisfaction
# A final model's vectors end with the item's embedding: see `factor_columns` and `embedding_columns`.

DEFAULT_SATISFACTION_VARIANCE = 0.5

CausalEffect = Literal["total", "natural"]
CAUSAL_EFFECTS: tuple[CausalEffect, ...] = ("total", "natural")


@dataclass(frozen=True)
class EmbeddingTable:
    """One row of float32 `values` for each of `keys`."""

    keys: Keys = field(default_factory=lambda: np.zeros(0, np.uint64))
    values: Floats = field(default_factory=lambda: np.zeros((0, 0), np.float32))

    def get_rows(self, keys: Keys, default: Floats) -> Floats:
        """Return the rows of `keys`, with the vector `default` for each missing key."""
        indexes = find_key_indexes(self.keys, keys)
        rows = np.tile(default.astype(np.float32), (len(keys), 1))
        if len(self.keys):
            rows[indexes >= 0] = self.values[indexes[indexes >= 0]]
        return rows


def to_storage_dtype(values: Floats) -> Floats:
    """Convert to float16. Only TRAINING_EXPOSURES can exceed its range, and clipping that is harmless."""
    max_value = np.finfo(_STORAGE_DTYPE).max
    return np.clip(values, -max_value, max_value).astype(_STORAGE_DTYPE)


def decode_stored_vector(data: bytes) -> Floats:
    """Return the float16 values in `data` as float32."""
    return np.frombuffer(data, _STORAGE_DTYPE).astype(np.float32)


def find_key_indexes(known: Keys, keys: Keys) -> Ints:
    """Return the index of each of `keys` in `known`, or −1."""
    if not len(known):
        return np.full(len(keys), -1)
    order = np.argsort(known, kind="stable")
    indexes = order[np.minimum(np.searchsorted(known, keys, sorter=order), len(known) - 1)]
    return np.where(known[indexes] == keys, indexes, -1)


@dataclass
class ModelArtifact:
    """The result of a training. Times are event times, in seconds."""

    reference: Floats
    """The mean item vector. It gives c_u, and is the default for an item with no vector."""
    position_curve: Floats
    """The examination weight of each band of positions, over all feeds."""
    effect: CausalEffect = "total"
    click_variance: float = 0.25
    """The variance of an item's log click rate around what its fields predict."""
    satisfaction_variance: float = DEFAULT_SATISFACTION_VARIANCE
    """The same for the logit of satisfaction."""
    kept_pull: float = 0.0
    """The share of a headline's pull that a feed with only clicks keeps in the score. Above 0,
    SATISFACTION_LOGIT includes the content prior, which offsets it."""
    content_prior_scale: float = 1.0
    """Converts the content prior to the units of Y_ui."""
    satisfaction_delay: float = 30.0
    """Mean seconds from a click to its satisfaction."""
    satisfaction_onset: float = 0.0
    """When a feed that was already running began to report satisfaction, or 0. See `for_feed`."""
    onsets: dict[int, float] = field(default_factory=dict)
    """That time by feed key. For a feed that has reported no satisfaction, the time of its last click."""
    feeds_without_satisfaction: list[int] = field(default_factory=list)
    """The keys of the feeds in which no training has found satisfaction."""
    feed_effects: dict[int, FeedEffects] = field(default_factory=dict)
    """By feed key. See `effects`."""
    feed: int = 0
    """The key that `for_feed` selected."""
    visits: VisitModel = field(default_factory=VisitModel)
    embedding_size: int = 0
    """The number of embedding columns in an item's vector. Format 1 has none."""
    trained_until: float = 0.0
    items: EmbeddingTable = field(default_factory=EmbeddingTable)
    users: EmbeddingTable = field(default_factory=EmbeddingTable)
    """Each row holds a user's factors, followed by the part of them that comes from the user's profile."""

    @property
    def rank(self) -> int:
        """The number of factors of a user."""
        return (len(self.reference) - ITEM_FACTORS.start - self.embedding_size) // 3

    @property
    def factor_columns(self) -> slice:
        """The columns of an item's vector that multiply a user's factors."""
        return slice(ITEM_FACTORS.start, ITEM_FACTORS.start + 3 * self.rank)

    @property
    def embedding_columns(self) -> slice:
        """The columns of an item's vector that multiply the preference vector of a visit or a context."""
        return slice(self.factor_columns.stop, None)

    @cached_property
    def effects(self) -> FeedEffects:
        """The effects of the feed that `for_feed` selected. An untrained feed has only `position_curve`."""
        return self.feed_effects.get(self.feed) or FeedEffects(self.position_curve)

    def for_feed(self, feed: int) -> Self:
        """Return a copy with the `effects` and `satisfaction_onset` of the feed key `feed`."""
        return replace(self, feed=feed, satisfaction_onset=self.onsets.get(feed, self.satisfaction_onset))

    def encode_header(self) -> bytes:
        """Return every field but `items` and `users`, as JSON."""
        names = [each.name for each in fields(self) if each.name not in ("items", "users")]
        values = {_HEADER_KEYS.get(name, name): getattr(self, name) for name in names}
        values["feed_effects"] = {feed: asdict(effects) for feed, effects in self.feed_effects.items()}
        values["visits"] = self.visits.to_json()
        return json.dumps({"format": MODEL_FORMAT, **values}, default=lambda array: array.tolist()).encode()

    @classmethod
    def from_header(cls, header: bytes) -> Self:
        """Decode the output of `encode_header`, in format 1 or 2. `items` and `users` are empty."""
        stored: dict[str, Any] = json.loads(header)
        if (version := stored.pop("format", None)) not in (1, MODEL_FORMAT):
            raise ValueError(
                f"the model has format {version}, but this version reads 1 and {MODEL_FORMAT}: train again"
            )
        field_names = {key: name for name, key in _HEADER_KEYS.items()}
        values = {field_names.get(key, key): value for key, value in stored.items()}
        for name in ("reference", "position_curve"):
            values[name] = np.array(values[name], np.float32)
        values["onsets"] = {int(feed): time for feed, time in values.get("onsets", {}).items()}
        stored_effects = values.get("feed_effects", {}).items()
        values["feed_effects"] = {
            int(feed): FeedEffects.from_json(effects) for feed, effects in stored_effects
        }
        if "visits" in values:
            values["visits"] = VisitModel.from_json(values["visits"])
        return cls(**values)
