"""The logistic function and its inverse, without overflow. Each takes a numpy array or scalar."""

from typing import Any

import numpy as np

# Every request calls `reciprocal_sigmoid`, and numpy takes longer to convert a Python number than to add it.
_MAX_EXPONENT, _ONE = np.array(30, np.float32), np.array(1, np.float32)


def sigmoid(x: Any) -> Any:
    """Return σ(x) = 1 / (1 + e⁻ˣ)."""
    return 1 / reciprocal_sigmoid(x)


def reciprocal_sigmoid(x: Any) -> Any:
    """Return 1 / σ(x) = 1 + e⁻ˣ, with x clipped below at −30."""
    reciprocal = np.exp(np.minimum(-x, _MAX_EXPONENT))
    reciprocal += _ONE
    return reciprocal


def logit(p: Any) -> Any:
    """Return log(p / (1 − p)), which is finite at 0 and at 1."""
    return np.log(np.maximum(p, 1e-12) / np.maximum(1 - p, 1e-6))
