"""The age curve: the factor by which an item's age multiplies its click rate.

    f(age) = w₀ + Σ wₖ · 2^(−age / hₖ),  with hₖ = AGE_HALF_LIVES and all w ≥ 0

Such a mixture can be flat, exponential or a power law. Because it is linear in exponentials, the counters can
sum each term as exposures arrive (counters.py), and a later curve or publication time still applies to them.
"""

import numpy as np

from unbait.scoring.arrays import Floats
from unbait.scoring.counters import AGE_HALF_LIVES, compute_age_terms

FLAT_AGE_WEIGHTS: Floats = np.eye(1 + len(AGE_HALF_LIVES), dtype=np.float32)[0]


def compute_age_factors(weights: Floats, ages: Floats, mean_terms: Floats | float = 1.0) -> Floats:
    """Return f at `ages`, in seconds, for the `weights` w.

    With `mean_terms` by [..., term, item], return the mean of f over exposures that begin at `ages`.
    """
    factors: Floats = weights[0] + weights[1:] @ (compute_age_terms(ages) * mean_terms)
    return factors


def bound_publication_times(published: Floats, first_event_times: Floats) -> Floats:
    """Return the earlier of each pair of times, where 0 means unknown.

    For the score, an item is never younger than its first event. So a preview, or a `published` that is moved
    forward, cannot make clicks from one age count at another.
    """
    is_known = (published != 0) & ((published < first_event_times) | (first_event_times == 0))
    return np.where(is_known, published, first_event_times)
