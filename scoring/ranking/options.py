"""The settings of a `FeedRanker`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class RankingOptions:
    """Raises ValueError for a value out of range."""

    half_life: float = 7 * 86_400.0
    """Seconds of event time after which an event counts half."""
    exploration: float = 0.4
    """The standard deviation of a Thompson sample, as a share of the posterior's. 0 also ends trials."""
    shortlist: int = 2_000
    """A request scores every candidate if there are at most this many, and otherwise searches an index."""
    trial_share: float = 0.03
    """While any item is on trial, the expected number of lifts for each of a list's first ten positions."""

    def __post_init__(self) -> None:
        if not self.half_life > 0:
            raise ValueError(f"half_life must be above 0, not {self.half_life}")
        if not self.exploration >= 0:
            raise ValueError(f"exploration must be at least 0, not {self.exploration}")
        if not self.shortlist > 0:
            raise ValueError(f"shortlist must be above 0, not {self.shortlist}")
        if not 0 <= self.trial_share <= 0.1:
            raise ValueError(f"trial_share must be from 0 to 0.1, not {self.trial_share}")
