"""The sample size that estimates a rate to a given margin of error."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from unbait.scoring.arrays import Floats, unwrap_scalar

from .intervals import compute_z_score

RELATIVE_MARGIN = 0.2
MIN_EXPOSURES = 30


def min_sample_size(rate: ArrayLike, margin: ArrayLike, confidence: float = 0.95) -> Any:
    """Return z²·p(1−p) / `margin`², rounded up, with p = `rate`: an int for scalar input, else an array.

    >>> min_sample_size(0.15, 0.03)
    545
    """
    p, margin = np.asarray(rate, dtype=float), np.asarray(margin, dtype=float)
    if not (is_valid := (p >= 0) & (p <= 1)).all():
        raise ValueError(f"rate must be between 0 and 1, not {p[~is_valid][0]:g}")
    if not (is_valid := margin > 0).all():
        raise ValueError(f"margin must be above 0, not {margin[~is_valid][0]:g}")
    size = _compute_sample_size(p, margin, confidence)
    if (size >= 2.0**63).any():
        raise ValueError(f"margin={margin.min():g} is too small: the sample size does not fit in 64 bits")
    return unwrap_scalar(size.astype(np.int64))


def compute_required_exposures(rate: Floats) -> Floats:
    """Return the exposures that estimate each `rate` to within RELATIVE_MARGIN of itself; NaN if it is 0."""
    has_rate = rate > 0
    p = np.where(has_rate, np.maximum(rate, 1e-15), 1.0)
    required: Floats = np.maximum(_compute_sample_size(p, p * RELATIVE_MARGIN, 0.95), MIN_EXPOSURES)
    return np.where(has_rate, required, np.nan)


def _compute_sample_size(rate: Floats, margin: Floats, confidence: float) -> Floats:
    return np.ceil(compute_z_score(confidence) ** 2 * rate * (1 - rate) / margin**2)
