"""A list ordered by a Thompson sample, and its propensities: the probability of each item at its position."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from unbait.scoring.arrays import Floats, Ints

from .gaussian_pool import sample_standard_normal

HEAD_SAMPLE_COUNT, TAIL_SAMPLE_COUNT, HEAD_LENGTH = 16, 4, 10
"""Positions after HEAD_LENGTH are rarely examined, so their propensities use fewer samples."""
CUTOFF_STDDEVS = 4
"""A candidate that is more standard deviations than this from the list is left out of the estimate."""


class TrialLifts(NamedTuple):
    """Independently, each of the candidates `indexes` has its shift added, with its probability."""

    indexes: Ints
    probabilities: Floats
    shifts: Floats


class ThompsonSample(NamedTuple):
    """One sample of every candidate's log score: `value` ~ Normal(`mean`, `stddev`), plus any `lifts`."""

    mean: Floats
    stddev: Floats
    value: Floats
    selected: Ints
    """The indexes of the served candidates, in order."""
    lifts: TrialLifts | None = None

    def compute_propensities(self) -> Floats:
        """Return the probability of each `selected` candidate at its position, or 1 if its `stddev` is 0.

        Given the other candidates' values, that probability is a difference of its CDF. Averaging it over
        new samples and the served one makes its inverse an unbiased importance weight.
        """
        if not (n := len(self.selected)):
            return np.ones(0)
        mean, stddev = self.mean[self.selected], self.stddev[self.selected]
        could_enter = self.mean + CUTOFF_STDDEVS * self.stddev >= (mean - CUTOFF_STDDEVS * stddev).min()
        if self.lifts:
            could_enter[self.lifts.indexes] = True
        could_enter[self.selected] = False
        values = self.resample_values(
            HEAD_SAMPLE_COUNT, np.concatenate([self.selected, could_enter.nonzero()[0]])
        )
        # Each sample's highest values in descending order, between the sentinels +inf and −inf.
        top = np.full((HEAD_SAMPLE_COUNT, n + 2), -np.inf, np.float32)
        top[:, 0], top[:, 1 : values.shape[1] + 1] = np.inf, np.sort(values)[:, : -n - 2 : -1]

        def estimate_positions(sample_count: int, start: int, stop: int) -> Floats:
            # The values above and below each position, with the item's own value removed from the order.
            window = np.array([top[:sample_count, start + step : stop + step] for step in range(3)])
            bounds = np.where(window[:2] > values[:sample_count, start:stop], window[:2], window[1:])
            upper_cdf, lower_cdf = self.compute_cdf(bounds, self.selected[start:stop])
            probabilities: Floats = (upper_cdf - lower_cdf).sum(axis=0) / sample_count
            return probabilities

        propensities = estimate_positions(HEAD_SAMPLE_COUNT, 0, min(n, HEAD_LENGTH))
        if n > HEAD_LENGTH:
            propensities = np.concatenate(
                [propensities, estimate_positions(TAIL_SAMPLE_COUNT, HEAD_LENGTH, n)]
            )
        return np.where(stddev > 0, np.maximum(propensities, 1e-9), 1.0)

    def resample_values(self, sample_count: int, candidates: Ints) -> Floats:
        """Return the values of `candidates` by [sample, candidate]. The first sample is the served one."""
        seed = int(self.value.view(np.uint32)[self.selected[0]])
        noise = sample_standard_normal(sample_count * len(candidates), seed)
        values: Floats = noise.reshape(sample_count, -1) * self.stddev[candidates]
        values += self.mean[candidates]
        if self.lifts:
            probabilities, shifts = self._get_lifts(self.lifts, candidates)
            columns = probabilities.nonzero()[0]
            draws = np.random.default_rng(seed).random((sample_count, len(columns)))
            values[:, columns] += shifts[columns] * (draws < probabilities[columns])
        values[0] = self.value[candidates]
        return values

    def compute_cdf(self, bounds: Floats, candidates: Ints) -> Floats:
        """Return the probability that the value of each of `candidates` is below `bounds`.

        `bounds` is by [..., candidate].
        """
        from scipy.special import ndtr  # Slow to import, and only needed when served lists are logged.

        stddev = np.maximum(self.stddev[candidates], 1e-9)
        z = (bounds - self.mean[candidates]) / stddev
        cdf: Floats = ndtr(z, dtype=float)
        if self.lifts:
            probabilities, shifts = self._get_lifts(self.lifts, candidates)
            cdf += probabilities * (ndtr(z - shifts / stddev, dtype=float) - cdf)
        return cdf

    def _get_lifts(self, lifts: TrialLifts, candidates: Ints) -> Floats:
        """Return the probabilities and the shifts of `candidates`, with 0 for one that is not on trial."""
        dense = np.zeros((2, len(self.mean)), np.float32)
        dense[:, lifts.indexes] = lifts.probabilities, lifts.shifts
        return dense.take(candidates, axis=1)


PropensitySource = ThompsonSample | Callable[[], Floats]
"""Computes a list's propensities on demand. A `ThompsonSample` can also be serialized until then."""


class ScoredOrder(NamedTuple):
    """Indexes in descending order of their `scores`. `sample` is None without exploration."""

    order: Ints
    scores: Floats
    sample: ThompsonSample | None = None

    def compute_propensities(self) -> Floats:
        """Return the probability of each entry at its position, which is 1 without exploration."""
        return np.ones(len(self.order)) if self.sample is None else self.sample.compute_propensities()

    @property
    def propensity_source(self) -> PropensitySource:
        return self.sample or self.compute_propensities
