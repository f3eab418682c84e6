"""The baseline of a replay: each item's exponentially decayed rate, for a grid of settings at once."""

import numpy as np

from unbait.scoring.arrays import Floats, Ints, Records, ensure_capacity
from unbait.scoring.facts import CLICK, EXPOSURE, SATISFACTION

HALF_LIFE_HOURS = (0.25, 1, 3, 6, 12, 24, 72, 168, 720, np.inf)
PRIOR_EXPOSURES = (1, 10, 100, 1000)
"""A rate is shrunk towards the feed's mean, as if the item had this many more exposures at that mean."""

_HALF_LIVES = np.array(HALF_LIFE_HOURS) * 3600
_KINDS = (EXPOSURE, CLICK, SATISFACTION)


class DecayedRates:
    """Holds sums by [item row, kind, half-life], each as of the last time that its row was updated."""

    def __init__(self) -> None:
        self._sums: Floats = np.zeros((1, len(_KINDS), len(_HALF_LIVES)))
        self._times: Floats = np.zeros(1)
        self._feed_sums: Floats = np.zeros((len(_KINDS), len(_HALF_LIVES)))
        self._now = 0.0

    def add_facts(self, rows: Ints, facts: Records) -> None:
        """Add each of `facts` to the item in `rows`. Adjustments and reading times are ignored."""
        is_counted = facts["kind"] <= SATISFACTION
        if not is_counted.any():
            return
        rows, facts = rows[is_counted], facts[is_counted]
        now = max(self._now, float(facts["time"].max()))
        self._sums, self._times = (
            ensure_capacity(each, int(rows.max()) + 1) for each in (self._sums, self._times)
        )
        changed_rows, row_indexes = np.unique(rows, return_inverse=True)
        added = np.zeros((len(changed_rows), *self._feed_sums.shape))
        weights = facts["amount"][:, None] * _compute_decay(now - facts["time"])
        np.add.at(added, (row_indexes, facts["kind"]), weights)
        self._feed_sums = self._feed_sums * _compute_decay(np.array(now - self._now)) + added.sum(axis=0)
        self._now = now
        self._sums[changed_rows] = self._get_sums(changed_rows) + added
        self._times[changed_rows] = now

    def compute_rates(self, rows: Ints, kind: int) -> Floats:
        """Return the facts of `kind` per exposure by [half-life, prior, item]. Row −1 is an unknown item."""
        is_known = (rows >= 0) & (rows < len(self._sums))
        sums = self._get_sums(rows * is_known).T[:, None] * is_known
        means = self._feed_sums[kind] / np.maximum(self._feed_sums[EXPOSURE], 1e-300)
        priors = np.array(PRIOR_EXPOSURES)[:, None]
        rates: Floats = (sums[:, :, kind] + priors * means[:, None, None]) / (sums[:, :, EXPOSURE] + priors)
        return rates

    def _get_sums(self, rows: Ints) -> Floats:
        decay = _compute_decay(self._now - self._times[rows])
        sums: Floats = self._sums[rows] * decay[:, None]
        return sums


def _compute_decay(ages: Floats) -> Floats:
    """Return the weight of each of `ages`, in seconds, with the half-life as a new last axis."""
    decay: Floats = np.exp2(np.maximum(-ages[..., None] / _HALF_LIVES, -500))
    return decay
