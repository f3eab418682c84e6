"""What a simulated site's pages report about a click."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

MEAN_LIKE_DELAY_SECONDS = 45.0


class SatisfactionSignal(NamedTuple):
    """The `interaction` event that follows a click."""

    interaction_type: str
    delay_seconds: float
    """From the click to this event."""
    dwell_seconds: float | None = None


SignalSampler = Callable[[bool, np.random.Generator], SatisfactionSignal | None]
"""Samples the signal that follows a click, given whether the click satisfied."""


def sample_like(is_satisfied: bool, rng: np.random.Generator) -> SatisfactionSignal | None:
    """Follow a satisfied click with a `like`, after an exponentially distributed delay."""
    return SatisfactionSignal("like", rng.exponential(MEAN_LIKE_DELAY_SECONDS)) if is_satisfied else None


@dataclass(frozen=True)
class TrackingConfig:
    sample_signal: SignalSampler | None = sample_like
    """None for a site that reports only exposures and clicks."""
    click_delay_seconds: float = 0.0
    """From an exposure to its click."""
    has_timestamps: bool = True
    """If false, the service timestamps each event on arrival."""
