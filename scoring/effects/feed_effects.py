"""What a training learns about one feed, apart from its items and users."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from unbait.scoring.arrays import Floats, Ints
from unbait.scoring.counters import DEFAULT_POSITION_CURVE, get_position_bands

from .age import FLAT_AGE_WEIGHTS
from .repeats import DEFAULT_REPEAT_FACTORS


@dataclass(frozen=True)
class FeedEffects:
    """The defaults are those of a feed that no training has seen."""

    position_curve: Floats = field(default_factory=lambda: DEFAULT_POSITION_CURVE)
    """The examination weight of each band of positions, over all of the feed's layouts."""
    layout_curves: dict[int, Floats] = field(default_factory=dict)
    """The same for each common layout, by its key, on the same scale."""
    age_weights: Floats = field(default_factory=lambda: FLAT_AGE_WEIGHTS)
    """The age curve (age.py). Its mean over the training exposures is 1."""
    repeat_factors: Floats = field(default_factory=lambda: DEFAULT_REPEAT_FACTORS)
    """By repeat level (repeats.py)."""
    lifetime_weight: float = 0.0
    """The share of the counters' decay that is undone, because old events still predict new ones."""
    recent_weight: float = 0.0
    """The share by which click counts move to the RECENT horizon, because old events predict poorly."""

    @cached_property
    def has_ageing(self) -> bool:
        return bool(self.age_weights[1:].any())

    def weigh_positions(self, positions: Ints, layouts: Ints) -> Floats:
        """Return the examination weight of each exposure, given its position and its layout key."""
        bands = get_position_bands(positions)
        weights = self.position_curve[bands]
        for layout, curve in self.layout_curves.items():
            weights = np.where(layouts == layout, curve[bands], weights)
        return weights

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        """Decode the result of `dataclasses.asdict`, after a round trip through JSON."""
        values: dict[str, Any] = {
            name: np.array(value, np.float32) if isinstance(value, list) else value
            for name, value in stored.items()
        }
        curves = stored["layout_curves"].items()
        values["layout_curves"] = {int(layout): np.array(curve, np.float32) for layout, curve in curves}
        return cls(**values)
