"""The settings of a training."""

from dataclasses import dataclass

from unbait.scoring.ranking.ranker import RankingOptions

EXPOSURE_FIELDS = ("title", "headline", "teaser", "thumbnail", "thumbnail_embedding")


@dataclass(frozen=True)
class TrainingOptions:
    """The settings of a training."""

    device: str = "auto"
    exposure_fields: tuple[str, ...] = ()
    """Fields that a user sees before the click, besides EXPOSURE_FIELDS."""
    content_fields: tuple[str, ...] = ()
    """Fields to treat as content, although their names are in EXPOSURE_FIELDS."""
    text_encoder: str | None = None
    rank: int = 12
    """The number of factors of a user."""
    seed: int = 0
    max_users: int = 1_000_000
    """Absent users keep their vectors up to this total. Sessions go first, then the least recent users."""
    half_life: float = RankingOptions.half_life
    """Of the counters that the model will be served with, in seconds."""

    def __post_init__(self) -> None:
        if overlap := set(self.exposure_fields) & set(self.content_fields):
            raise ValueError(f"{min(overlap)!r} is listed both in exposure_fields and in content_fields")
        if self.rank < 1:
            raise ValueError(f"rank must be at least 1, not {self.rank}")
