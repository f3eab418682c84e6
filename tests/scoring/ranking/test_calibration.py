import numpy as np
import pytest
from scipy.special import expit

from unbait.scoring.ranking.calibration import fit_intercept


def test_intercept_is_recovered_from_expected_counts():
    logits, trials = np.linspace(-1, 1, 21), np.full(21, 10_000.0)
    assert fit_intercept(trials * expit(logits - 3), trials, logits, 0.25, 0.05) == pytest.approx(
        -3, abs=0.01
    )


def test_item_with_most_trials_does_not_dominate_intercept():
    successes, trials = np.array([500_000.0] + [100] * 50), np.array([1e6] + [1000] * 50)
    assert expit(fit_intercept(successes, trials, np.zeros(51), 0.25, 0.05)) == pytest.approx(0.1, abs=0.015)


def test_feed_without_events_gets_default_rate():
    assert expit(fit_intercept(*np.zeros((3, 0)), 0.25, 0.05)) == pytest.approx(0.05)
