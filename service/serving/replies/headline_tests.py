"""Headline tests in replies: the variant that a request gets, and a test's results."""

from collections.abc import Sequence
from statistics import NormalDist

import msgspec
import numpy as np

from unbait.scoring.arrays import Floats
from unbait.scoring.ranking.headline_bandit import HeadlineBandit, SuccessMetric
from unbait.service.serving.state.serving_state import ServingState
from unbait.stream.events.hashing import hash_id

from .intervals import WilsonBounds

_STANDARD_NORMAL = NormalDist()


class HeadlineArmResult(msgspec.Struct):
    """One headline's counts, its success rate per exposure, and the probability that it is the best."""

    headline: str
    exposures: int
    clicks: int
    satisfied: int
    rate: float | None
    wilson: WilsonBounds
    chance_best: float


class HeadlineTestResult(msgspec.Struct, kw_only=True):
    """A headline test. `by` is its success metric; `confidence` is the `chance_best` of its `leader`."""

    by: SuccessMetric
    leader: str
    confidence: float
    headlines: list[HeadlineArmResult]


def build_headline_test_result(state: ServingState, feed: str, row: int) -> HeadlineTestResult | None:
    """Returns the results in `feed` of the test of the item in `row`, or None if it has no test."""
    test = state.get_headline_test(feed, row)
    return msgspec.convert(test.build_report(), HeadlineTestResult) if test else None


def select_headline(test: HeadlineBandit, user: str, rng: np.random.Generator | None) -> str:
    """Returns a Thompson sample of the test's headlines, or its leader if `rng` is None."""
    if rng is None:
        return test.leader
    return test.select_headline(_sample_noise(user, test.headlines, rng))


def _sample_noise(user: str, headlines: Sequence[str], rng: np.random.Generator) -> Floats:
    """Returns a standard normal value for each headline, fixed per `user` so that their variant is stable."""
    if not user:
        return rng.standard_normal(len(headlines))
    quantiles = (((hash_id(f"{user}\n{headline}") >> 12) + 0.5) / 2**52 for headline in headlines)
    return np.array(list(map(_STANDARD_NORMAL.inv_cdf, quantiles)))
