"""A test of one item's headlines: a bandit that learns which has the most successes per exposure.

Each headline's rate has a Gamma posterior around the pooled rate of all of them, approximated as log-normal.
"""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from unbait.scoring.arrays import Floats, Records
from unbait.scoring.statistics.intervals import wilson_interval

SuccessMetric = Literal["satisfied", "clicks"]

ARM = np.dtype([("headline", "<u8"), ("exposures", "<i8"), ("clicks", "<i8"), ("satisfied", "<i8")])
"""One headline's counts."""

PRIOR_SUCCESSES = 8.0
"""The prior's shape: the rates of one story's headlines differ by about 1/√8, or 35%."""
THOMPSON_STDDEV_SCALE = 0.7
"""The standard deviation of a Thompson sample, as a share of the posterior's."""
_QUADRATURE_POINTS = np.linspace(-5, 5, 401)


def select_success_metric(clicks: int, satisfied: int) -> SuccessMetric:
    """Return the metric for a feed with these totals. Very rare satisfactions would decide no test."""
    return "satisfied" if satisfied > clicks / 200 else "clicks"


class HeadlineBandit:
    """The posteriors of `headlines`, given an ARM record for each. `leader` has the highest mean."""

    def __init__(self, headlines: Sequence[str], arms: Records, metric: SuccessMetric) -> None:
        self.headlines, self.arms, self.metric = headlines, arms, metric
        exposures = arms["exposures"].astype(float)
        successes = arms[metric].clip(0, exposures)
        pooled_rate = (successes.sum() + 0.5) / (exposures.sum() + 1)
        self._mean = np.log((PRIOR_SUCCESSES + successes) / (PRIOR_SUCCESSES / pooled_rate + exposures))
        self._stddev = np.sqrt((1 - pooled_rate) / (PRIOR_SUCCESSES + successes))
        self.leader = headlines[int(self._mean.argmax())]

    def select_headline(self, noise: Floats) -> str:
        """Select by Thompson sampling. `noise` has a standard normal number for each headline."""
        return self.headlines[int((self._mean + THOMPSON_STDDEV_SCALE * self._stddev * noise).argmax())]

    def compute_win_probabilities(self) -> Floats:
        """Return for each headline the posterior probability that its rate is the highest."""
        from scipy.special import ndtr  # Slow to import.

        values = self._mean[:, None] + self._stddev[:, None] * _QUADRATURE_POINTS
        cdf = ndtr((values[:, :, None] - self._mean) / self._stddev)
        is_other = ~np.eye(len(values), dtype=bool)[:, None]
        probabilities: Floats = cdf.prod(axis=2, where=is_other) @ np.exp(-(_QUADRATURE_POINTS**2) / 2)
        probabilities /= probabilities.sum()
        return probabilities

    def build_report(self) -> dict[str, Any]:
        """Return the test's state as the API reports it."""
        probabilities = self.compute_win_probabilities()
        exposures, successes = self.arms["exposures"], self.arms[self.metric].clip(0)
        lower, upper = wilson_interval(successes, exposures)
        has_rate = exposures >= np.maximum(successes, 1)
        return {
            "by": self.metric,
            "leader": self.leader,
            "confidence": float(probabilities[self._mean.argmax()]),
            "headlines": [
                {
                    "headline": headline,
                    **{name: int(self.arms[name][arm]) for name in ("exposures", "clicks", "satisfied")},
                    "rate": float(successes[arm] / exposures[arm]) if has_rate[arm] else None,
                    "wilson": {"lower": float(lower[arm]), "upper": float(upper[arm])},
                    "chance_best": float(probabilities[arm]),
                }
                for arm, headline in enumerate(self.headlines)
            ],
        }
