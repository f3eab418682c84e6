import numpy as np
import polars as pl
import pytest

from unbait.models import CounterfactualRecommender

ITEM_COUNT, USER_COUNT, EXPOSURE_COUNT = 24, 30, 6_000


@pytest.fixture(scope="session")
def items():
    """Odd ids are clickbait. Ids from 12 are in the second section. Ids 24 and 25 are never shown."""
    ids = np.arange(ITEM_COUNT + 2)
    titles = np.where(ids % 2, "You won't believe this", "A report on this")
    return pl.DataFrame({"item": ids, "title": titles, "section": np.where(ids < 12, "sport", "science")})


@pytest.fixture(scope="session")
def interactions():
    """Even users prefer the first section. `true_rate` is the probability of `clicked`."""
    rng = np.random.default_rng(0)
    user, item = (rng.integers(count, size=EXPOSURE_COUNT) for count in (USER_COUNT, ITEM_COUNT))
    true_rate = (0.08 + 0.12 * (item % 2)) * (1 + 2 * (user % 2 == item // 12))
    clicked = rng.random(EXPOSURE_COUNT) < true_rate
    satisfied = clicked & (rng.random(EXPOSURE_COUNT) < np.where(item % 2, 0.1, 0.8))
    return pl.DataFrame(
        {"user": user, "item": item, "clicked": clicked, "satisfied": satisfied, "true_rate": true_rate}
    )


@pytest.fixture(scope="session")
def model(interactions, items):
    return CounterfactualRecommender("cpu").fit(interactions, items)
