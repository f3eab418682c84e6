"""Standard normal numbers as slices of a precomputed pool, which is much faster than generating them."""

from functools import cache

import numpy as np

from unbait.scoring.arrays import Floats

MIN_POOL_BITS = 20


def sample_standard_normal(size: int, seed: int) -> Floats:
    """Return a read-only slice of `size` float32 values, at an offset that the random `seed` selects."""
    pool = _create_pool(max(size.bit_length() + 1, MIN_POOL_BITS))
    start = seed % (len(pool) - size)
    return pool[start : start + size]


@cache
def _create_pool(bits: int) -> Floats:
    pool = np.random.default_rng(0).standard_normal(1 << bits, np.float32)
    pool.flags.writeable = False
    return pool
