"""The probability that each item of a re-ranked list had of its position, for off-policy evaluation."""

import numpy as np

from unbait.scoring.arrays import Floats, Ints, Mask
from unbait.scoring.ranking.diversity import DiversityCaps
from unbait.scoring.ranking.thompson_sampling import ThompsonSample

from .query import MAX_LOGGED_ITEMS

_PINNED_LOG_SHIFT = -1e4
"""Added to a pinned candidate's log score, so that it competes with no other."""


def compute_reranked_propensities(
    sample: ThompsonSample | None,
    boost_factors: Floats,
    is_unpinned: Mask,
    listed_indexes: Ints,
    caps: DiversityCaps | None,
) -> Floats:
    """Returns a propensity for each of `listed_indexes`, which index `sample` and the two arrays.

    A pinned item's is 1. The other candidates compete among themselves for the remaining positions.
    """
    propensities = np.ones(len(listed_indexes))
    positions = np.flatnonzero(is_unpinned[listed_indexes][:MAX_LOGGED_ITEMS])
    if sample is not None and len(positions):
        shift = np.where(is_unpinned, np.log(boost_factors), _PINNED_LOG_SHIFT).astype(np.float32)
        sample = sample._replace(
            mean=sample.mean + shift, value=sample.value + shift, selected=listed_indexes[positions]
        )
        propensities[positions] = caps.compute_propensities(sample) if caps else sample.compute_propensities()
    return propensities
