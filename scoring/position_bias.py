"""The position curve: the examination weight of an exposure in each band of positions."""

import numpy as np

from .arrays import Floats, Ints
from .counters import BAND_START_POSITIONS

BAND_COUNT = len(BAND_START_POSITIONS)


def normalize_position_curve(curve: Floats, exposures: Floats | Ints) -> Floats:
    """Rescale `curve` to a mean of 1 over `exposures`, which are by band. An unknown position weighs 1."""
    positioned_count = exposures[1:].sum()
    mean_weight = curve[1:] @ exposures[1:] / positioned_count if positioned_count > 0 else curve[1]
    return np.concatenate([[1.0], curve[1:] / mean_weight])
