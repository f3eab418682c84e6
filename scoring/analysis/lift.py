"""The ranking's lift over the holdout, with its confidence interval."""

from typing import Any

import numpy as np

from unbait.scoring.arrays import Floats, Records
from unbait.scoring.facts import CLICK, EXPOSURE, SATISFACTION

from .holdout_sums import HoldoutSums, sum_by_unit

MIN_USERS_PER_ARM = 5


def estimate_lift(sums: HoldoutSums, confidence: float = 0.95) -> dict[str, Any] | None:
    """Return the ranked arm's rate over the holdout's, less 1, with its interval and each arm's counts.

    The result is None until each arm has MIN_USERS_PER_ARM users and a success. A user's events are not
    independent, so the interval treats each user, or each group of users, as one observation.
    """
    from scipy.special import stdtrit  # Slow to import.

    units = sum_by_unit(sums)
    success_kind = SATISFACTION if units["counts"][:, SATISFACTION].any() else CLICK
    exposures, successes = units["counts"][:, EXPOSURE], units["counts"][:, success_kind]
    in_holdout = units["is_held_out"]
    arms = {"ranked": ~in_holdout & (exposures > 0), "holdout": in_holdout & (exposures > 0)}
    if any(arm.sum() < MIN_USERS_PER_ARM or successes[arm].sum() <= 0 for arm in arms.values()):
        return None
    (ranked_rate, ranked_variance), (holdout_rate, holdout_variance) = (
        _estimate_rate(successes[arm], exposures[arm]) for arm in arms.values()
    )
    degrees_of_freedom = min(arm.sum() for arm in arms.values()) - 1
    quantile = stdtrit(degrees_of_freedom, (1 + confidence) / 2)
    ratio, log_margin = (
        ranked_rate / holdout_rate,
        float(quantile * np.sqrt(ranked_variance + holdout_variance)),
    )
    return {
        "measure": "satisfied clicks per exposure" if success_kind == SATISFACTION else "clicks per exposure",
        "lift": ratio - 1,
        "lower": ratio * float(np.exp(-log_margin)) - 1,
        "upper": ratio * float(np.exp(log_margin)) - 1,
        **{
            name: {
                "users": _estimate_user_count(units[arm], sums.sample_share),
                "exposures": int(exposures[arm].sum()),
                "rate": rate,
            }
            for (name, arm), rate in zip(arms.items(), (ranked_rate, holdout_rate), strict=True)
        },
    }


def _estimate_rate(successes: Floats, exposures: Floats) -> tuple[float, float]:
    """Return the pooled rate over units, and the variance of its logarithm by the delta method."""
    rate = successes.sum() / exposures.sum()
    residuals = (successes - rate * exposures) / successes.sum()
    return float(rate), float(residuals @ residuals * len(residuals) / (len(residuals) - 1))


def _estimate_user_count(units: Records, sample_share: float) -> int:
    """Exact while `sample_share` is 1."""
    return max(round(np.count_nonzero(units["user"]) / sample_share), len(units))
