"""The parameters of the worlds of `unbait simulate`."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

FieldHints = Literal["words", "numbers", "headlines", "none"]


@dataclass(frozen=True)
class WorldConfig:
    """The field names are the names that `unbait simulate --set` accepts."""

    exposures: int = 200_000
    items: int = 750
    live: int = 150
    """The number of active items. Publishing an item hides the oldest."""
    users: int = 300
    topics: int = 8
    slots: int = 10
    hours: float = 72.0
    bait: float = 0.3
    """The share of items with a catchy headline."""
    tabloid: float = 0.0
    """The concentration of catchy headlines in half of the topics, from 0 to 1."""
    pull: float = 4.0
    """The factor by which the catchiest headline multiplies appeal."""
    appeal: float = 0.12
    """The base rate of appeal."""
    position_bias: float = 0.7
    """Position k is examined with probability k ** -position_bias."""
    taste: float = 0.6
    """The user-specific share of topic interest, from 0 to 1."""
    drift: float = 0.0
    """The share of items whose appeal has a step change, up or down, while they are active."""
    satisfaction: bool = True
    """Whether the site reports satisfaction. The simulator measures it in either case."""
    hints: FieldHints = "words"
    """Which fields correlate with pull and quality. With `headlines`, they correlate only with pull."""

    def __post_init__(self) -> None:
        self._check_unit_interval("bait", "tabloid", "taste", "drift")
        self._check_positive("exposures", "users", "topics", "hours", "pull", "appeal")
        if not 0 <= self.position_bias < np.inf:
            raise ValueError(f"position_bias must be non-negative and finite, got {self.position_bias}")
        if not 1 <= self.slots <= self.live <= self.items:
            raise ValueError(
                "expected 1 <= slots <= live <= items, "
                f"got slots={self.slots}, live={self.live}, items={self.items}"
            )
        if self.hints not in get_args(FieldHints):
            raise ValueError(f"hints must be one of {', '.join(get_args(FieldHints))}, got {self.hints!r}")

    def _check_unit_interval(self, *names: str) -> None:
        for name in names:
            if not 0 <= getattr(self, name) <= 1:
                raise ValueError(f"{name} must be between 0 and 1, got {getattr(self, name)}")

    def _check_positive(self, *names: str) -> None:
        for name in names:
            if not 0 < getattr(self, name) < np.inf:
                raise ValueError(f"{name} must be positive and finite, got {getattr(self, name)}")


@dataclass(frozen=True)
class SessionWorldConfig(WorldConfig):
    """A world with ageing items and sessions of several pages. The defaults describe a news site."""

    items: int = 600
    live: int = 600
    users: int = 500
    hours: float = 168.0
    appeal: float = 0.16
    spread: float = 0.4
    """The standard deviation of an item's log appeal that no field predicts, on top of the usual noise."""
    archive: float = 0.3
    """The share of items that are published before the first visit."""
    archive_hours: float = 72.0
    """The period over which those are published."""
    ageing_hours: float = 12.0
    """The age at which the median item has lost half of the appeal that it will lose."""
    residual: float = 0.03
    """The share of its initial appeal that an item never loses."""
    evergreen: float = 0.05
    """The share of items whose appeal is lower, and constant."""
    pages: int = 3
    """The mean number of lists in a session."""
    anonymous: float = 0.8
    """The share of sessions without a user id."""
    intent: float = 0.3
    """The share of a session's topic preference that goes to one topic, drawn for that session."""
    fatigue: float = 0.4
    """The share of appeal that an item loses each time that a visitor examines it and does not click."""
    reread: float = 0.1
    """The share of appeal that an item keeps for a visitor who has opened it."""
    phones: float = 0.65
    """The share of sessions on a phone, whose position curve is steeper than a desktop's."""
    search: float = 0.25
    """The share of sessions that start on an item's page, with a click that no list caused."""
    corrections: float = 0.15
    """The share of items whose title has a typo that is corrected, with no effect on appeal."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_unit_interval("spread", "archive", "residual", "evergreen", "anonymous", "intent")
        self._check_unit_interval("fatigue", "reread", "phones", "search", "corrections")
        self._check_positive("archive_hours", "ageing_hours", "pages")
        if self.drift:
            raise ValueError(f"drift must be 0 in a world with ageing_hours, got {self.drift}")
        if int(self.archive * self.items) < self.slots:
            raise ValueError(
                "expected archive * items >= slots, "
                f"got archive={self.archive}, items={self.items}, slots={self.slots}"
            )
