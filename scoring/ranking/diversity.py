"""Caps on how many items of one group a list may hold, and the propensities of a capped list."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from unbait.scoring.arrays import Floats, Ints

from .thompson_sampling import ThompsonSample

CapGroup = tuple[int, int]
"""The index of a cap, and a value of its field."""

PROPENSITY_SAMPLE_BUDGET = 160
"""Samples times positions, for one list's propensities."""


class DiversityCaps:
    """Each cap allows `limits[cap]` candidates with the same value of its field.

    `values` is by [cap, candidate], with 0 for no value. The `pinned` candidates count in every list.
    """

    def __init__(self, values: Ints, limits: Sequence[int], pinned: Iterable[int] = ()) -> None:
        self._values, self._limits = values.T.tolist(), limits
        self._pinned_counts = self._count_groups(pinned)

    def select_candidates(self, order: Iterable[int], n: int) -> list[int]:
        """Return the first `n` candidates in `order` that exceed no cap."""
        counts, selected = dict(self._pinned_counts), list[int]()
        for candidate in order:
            if len(selected) >= n:
                break
            groups = self._get_groups(candidate)
            if all(counts.get(group, 0) < self._limits[group[0]] for group in groups):
                selected.append(candidate)
                for group in groups:
                    counts[group] = counts.get(group, 0) + 1
        return selected

    def find_full_groups(self, selected: Iterable[int]) -> list[CapGroup]:
        """Return the groups that are at their limit with the `selected` and the pinned candidates."""
        counts = self._pinned_counts + self._count_groups(selected)
        return [group for group, count in counts.items() if count >= self._limits[group[0]]]

    def compute_propensities(self, sample: ThompsonSample) -> Floats:
        """Return the probability of each candidate in `sample.selected` at its position.

        In the list without it, a candidate takes position r if its value is between those at r − 1 and r,
        and the positions above leave its groups below their limits. That is a difference of its CDF.
        Averaging it over new samples and the served one makes its inverse an unbiased importance weight.
        """
        mean, stddev, selected = sample.mean, sample.stddev, sample.selected
        sample_count = max(PROPENSITY_SAMPLE_BUDGET // (len(selected) + 1), 1)
        bounds = np.zeros((2, sample_count, len(selected)))
        for sample_index, values in enumerate(sample.resample_values(sample_count, np.arange(len(mean)))):
            order = np.argsort(-values).tolist()
            capped_list = self.select_candidates(order, len(selected))
            for position, candidate in enumerate(selected.tolist()):
                others = capped_list[: position + 1]
                if candidate in others:
                    others = self.select_candidates(
                        (each for each in order if each != candidate), position + 1
                    )
                if len(self.select_candidates([*others[:position], candidate], position + 1)) > position:
                    upper = values[others[position - 1]] if position else np.inf
                    lower = values[others[position]] if others[position:] else -np.inf
                    bounds[:, sample_index, position] = upper, lower
        upper_cdf, lower_cdf = sample.compute_cdf(bounds, selected)
        propensities: Floats = np.clip((upper_cdf - lower_cdf).mean(axis=0), 1e-9, 1)
        return np.where(stddev[selected] > 0, propensities, 1.0)

    def _get_groups(self, candidate: int) -> list[CapGroup]:
        return [group for group in enumerate(self._values[candidate]) if group[1]]

    def _count_groups(self, candidates: Iterable[int]) -> Counter[CapGroup]:
        return Counter(group for candidate in candidates for group in self._get_groups(candidate))
