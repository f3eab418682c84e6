"""The one-sample t-test, from summary statistics."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from unbait.scoring.arrays import unwrap_scalar


class TTest(NamedTuple):
    """The result of `t_test`: floats for scalar input, and arrays for array input."""

    statistic: Any
    pvalue: Any


def t_test(mean: ArrayLike, sd: ArrayLike, n: ArrayLike, reference: ArrayLike) -> TTest:
    """Return t = (`mean` − `reference`) / (`sd`/√`n`), and its two-sided p-value on n − 1 degrees of freedom.

    As in scipy, the result is NaN for fewer than two observations, and where `sd` is 0 and the mean
    equals the reference.

    >>> [round(value, 4) for value in t_test(3.42, 0.40, 35, 3.30)]
    [1.7748, 0.0849]
    """
    from scipy.special import stdtr  # Takes longer to import than all the rest of `unbait rank`.

    sd, n = np.asarray(sd, dtype=float), np.asarray(n, dtype=float)
    for name, values in (("sd", sd), ("n", n)):
        if (is_negative := values < 0).any():
            raise ValueError(f"{name} must be at least 0, not {values[is_negative][0]:g}")
    with np.errstate(divide="ignore", invalid="ignore"):
        difference = np.asarray(mean, dtype=float) - np.asarray(reference, dtype=float)
        statistic = np.where(n >= 2, difference / (sd / np.sqrt(n)), np.nan)
    return TTest(unwrap_scalar(statistic), unwrap_scalar(np.asarray(2 * stdtr(n - 1, -np.abs(statistic)))))
