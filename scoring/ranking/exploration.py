"""Draws the Thompson sample of one request, with the lifts of the new items that are on trial."""

import numpy as np

from unbait.scoring.arrays import Floats, select_top_indexes

from .gaussian_pool import sample_standard_normal
from .item_terms import IS_NEW, STDDEV, CandidateBatch
from .thompson_sampling import ThompsonSample
from .trials import TrialQueue

OPTIMISM_STDDEVS = 1.5
"""A sample's mean is this many of its standard deviations too high, to explore uncertain items early."""
MAX_EXPLORED_NEW_ITEMS = 200
"""While m items are due for a trial, and m is larger, a new item's sample has (this / m)² of its standard
deviation. Otherwise the highest of thousands of samples would fill every list."""
REACHABLE_STDDEVS = 2
"""Retrieval assumes that a sample can exceed its mean by this many of its standard deviations."""
_MIN_STDDEV_SCALE = 0.02
"""Keeps samples distinct in float32, which the propensities require."""


class Explorer:
    """`exploration` and `trial_share` are as in `RankingOptions`. `previous` has the trials so far."""

    def __init__(
        self,
        exploration: float,
        trial_share: float,
        satisfaction_weight: float,
        clock: float,
        previous: Explorer | None,
    ) -> None:
        self._stddev_share = np.float32(exploration)
        self._trial_share = trial_share if exploration else 0.0
        # With clicks alone, exploration mostly measures a headline's pull, which the score leaves out.
        self._optimism = np.float32(OPTIMISM_STDDEVS * satisfaction_weight)
        self.upper_stddevs = float(exploration * (self._optimism + REACHABLE_STDDEVS))
        """How far a sample can exceed the log score, in standard deviations of the posterior."""
        self.trials: TrialQueue = TrialQueue(clock, previous.trials if previous else None)

    def draw_sample(
        self, batch: CandidateBatch, log_scores: Floats, n: int, list_length: int, rng: np.random.Generator
    ) -> ThompsonSample:
        """Sample around `log_scores`, and select `n` candidates, of which `list_length` will be served."""
        stddev = batch.columns[STDDEV] * self._stddev_share
        if (due_count := self.trials.due_count) > MAX_EXPLORED_NEW_ITEMS:
            scale = max((MAX_EXPLORED_NEW_ITEMS / due_count) ** 2, _MIN_STDDEV_SCALE)
            stddev *= 1 - batch.columns[IS_NEW] * (1 - scale)
        mean = log_scores + self._optimism * stddev
        value = mean + stddev * sample_standard_normal(len(mean), rng.bit_generator.random_raw())
        if lifts := self.trials.plan_lifts(batch.rows, mean, stddev, list_length, self._trial_share):
            is_lifted = rng.random(len(lifts.indexes)) < lifts.probabilities
            if len(lifted := lifts.indexes[is_lifted]):
                value[lifted] += lifts.shifts[is_lifted]
                self.trials.count_lifts(batch.rows[lifted])
        return ThompsonSample(mean, stddev, value, select_top_indexes(value, n), lifts)
