"""The Wilson score interval for a rate."""

from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from unbait.scoring.arrays import unwrap_scalar


class Interval(NamedTuple):
    """The bounds of a confidence interval: floats for scalar input, and arrays for array input."""

    lower: Any
    upper: Any


def compute_z_score(confidence: float) -> float:
    """Return the normal quantile for a two-sided interval at this `confidence`."""
    if not 0 < confidence < 1:
        raise ValueError(f"confidence must be between 0 and 1, as in 0.95, not {confidence}")
    return -NormalDist().inv_cdf((1 - confidence) / 2)


def wilson_interval(clicks: ArrayLike, exposures: ArrayLike, confidence: float = 0.95) -> Interval:
    """Return (p + z²/2n ± z·√(p(1−p)/n + z²/4n²)) / (1 + z²/n), with n = `exposures` and p = `clicks` / n.

    This is Wilson's interval (1927). Counts may be fractional, as effective sample sizes are. With no
    exposures, or more clicks than exposures, the rate is unknown and the interval is [0, 1].

    >>> [round(bound, 6) for bound in wilson_interval(18, 120)]
    [0.097038, 0.224675]
    """
    k, n = np.asarray(clicks, dtype=float), np.asarray(exposures, dtype=float)
    for name, counts in (("clicks", k), ("exposures", n)):
        if not (is_valid := np.isfinite(counts) & (counts >= 0)).all():
            raise ValueError(f"{name} must be finite and at least 0, not {counts[~is_valid][0]:g}")
    z = compute_z_score(confidence)
    has_rate = (n > 0) & (k <= n)
    k, n = np.where(has_rate, k, 0), np.where(has_rate, n, 1)
    center = k + z * z / 2
    half_width = z * np.sqrt(k * (n - k) / n + z * z / 4)
    lower = np.where(k > 0, np.maximum(center - half_width, 0) / (n + z * z), 0.0)
    upper = np.where(has_rate & (k < n), np.minimum((center + half_width) / (n + z * z), 1), 1.0)
    return Interval(unwrap_scalar(lower), unwrap_scalar(upper))
