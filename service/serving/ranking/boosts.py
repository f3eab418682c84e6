"""Applies editors' boosts: a factor on an item's score."""

from collections.abc import Mapping, Sequence

import numpy as np

from unbait.scoring.arrays import Floats, Ints


def get_boost_factors(boosts: Mapping[str, float], item_ids: Sequence[str]) -> Floats:
    """Returns the factor in `boosts` for each of `item_ids`, or 1 if it has none."""
    return np.array([boosts.get(item_id, 1.0) for item_id in item_ids])


def sort_by_boosted_score(order: Ints, boosted_scores: Floats) -> list[int]:
    """Sorts the candidate indexes in `order` by descending `boosted_scores`. Ties keep their order."""
    indexes: list[int] = order[np.argsort(-boosted_scores[order], kind="stable")].tolist()
    return indexes
