"""The arrays that a network is fitted to."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from typing import Self

from unbait.scoring.arrays import Floats, Ints, Mask


@dataclass(frozen=True)
class TrainingExamples:
    """Parallel arrays with one entry for each example. `user` and `item` are indexes into the dataset."""

    user: Ints
    item: Ints
    exposures: Floats
    clicks: Floats
    satisfied: Floats
    settled: Floats
    """Clicks, each weighted by the probability that its satisfaction would have arrived by now."""
    offset: Floats
    """The logit of the click rate that the feed and its effects alone predict."""
    satisfaction_offset: Floats
    """The logit of the feed's satisfaction per click."""
    sample_negatives: Callable[[int], Ints] | None = None
    """Set for BPR pairs, where each click is followed by its negative. Returns an epoch's negative items."""
    feed_rates: dict[int, tuple[float, float]] = field(default_factory=dict)
    """By feed key, the click rate and the satisfaction rate behind the offsets."""

    def __len__(self) -> int:
        return len(self.user)

    def select_rows(self, rows: Ints | Mask) -> Self:
        """Return a copy with only these `rows`."""
        names = [each.name for each in fields(self) if each.name not in ("sample_negatives", "feed_rates")]
        return replace(self, **{name: getattr(self, name)[rows] for name in names})
