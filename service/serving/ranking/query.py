"""The input and the output of the ranking pipeline."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from unbait.scoring.arrays import Floats, Ints, Keys, Records
from unbait.scoring.personalization.personalization import Personalization
from unbait.scoring.ranking.thompson_sampling import PropensitySource
from unbait.stream.events.hashing import hash_ids
from unbait.stream.repositories.editorial.overrides import NO_RULES, FeedRules

RankingOrder = Literal["score", "wilson", "ctr"]

MAX_LOGGED_ITEMS = 100
"""Propensities are computed and logged for this many positions of a list."""


@dataclass(slots=True)
class RankingQuery:
    feed: str
    now: float
    """The Unix time at which expiry is evaluated."""
    n: int | None = None
    """The maximum length of the list, or None for no limit."""
    user: str = ""
    by: RankingOrder = "score"
    rng: np.random.Generator | None = None
    """The generator for Thompson sampling. None disables exploration."""
    rules: FeedRules = NO_RULES
    clicked_keys: Keys | None = None
    """The id hashes of the user's clicked items, which are filtered out."""
    cursor_keys: Keys | None = None
    """The truncated id hashes of the items on earlier pages, which are filtered out."""
    excluded_keys: Keys | None = None
    """The id hashes of the items that the caller excludes."""
    related_item: str = ""
    """The id of the item whose reader the list is for. It is filtered out."""
    history: Records | None = None
    """The visitor's VISIT_FACT rows, oldest first."""
    context_keys: Keys | None = None
    """The pair keys of the request's context."""
    layout: int = 0
    """The layout key of the request's context, or 0."""

    @property
    def needs_reranking(self) -> bool:
        return bool(self.rules.pins or self.rules.boosts or self.rules.caps)

    @property
    def has_filters(self) -> bool:
        return (
            bool(self.rules.filters)
            or self.rules.max_age_hours is not None
            or self.cursor_keys is not None
            or self.collect_removed_keys() is not None
        )

    def collect_removed_keys(self) -> Keys | None:
        """Returns the id hashes of the clicked, excluded and related items, or None if there are none."""
        related_keys = hash_ids([self.related_item]) if self.related_item else None
        parts = [keys for keys in (self.clicked_keys, self.excluded_keys, related_keys) if keys is not None]
        return np.concatenate(parts) if parts else None


@dataclass(slots=True)
class RankedList:
    """Items in serving order. Each array has one element for each of `item_ids`."""

    item_ids: list[str]
    rows: Ints
    """Catalog rows; −1 for an unknown item."""
    scores: Floats
    propensity_source: PropensitySource
    override_factors: Floats | None = None
    """The factor by which a boost or a pin changed each score. None means 1 for all."""
    personalization: Personalization | None = None
    """The factors of the request that `scores` include."""
