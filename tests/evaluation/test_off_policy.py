import numpy as np
import pytest

from benchmarks.quality.offpolicy import TEST_SHARE, estimate_with_truth
from unbait.evaluation.off_policy import estimate_snips
from unbait.evaluation.simulation.sites.worlds import WorldConfig, build_world
from unbait.models.device import limit_threads


def estimate_single_position(is_match, propensities, rewards):
    """Treats every exposure as independent, and as shown at position 1."""
    count = len(is_match)
    return estimate_snips(
        is_match, propensities, rewards.astype(float), np.ones(count, int), np.arange(count)
    )


def test_estimate_is_unbiased_against_simulator_ground_truth():
    config = WorldConfig(exposures=15_000, items=12, live=12, users=60, slots=2, appeal=0.3)
    limit_threads(config.exposures)
    # The estimator must hold for any logging policy. This one learns in large batches, which is fast, and
    # trains once, at the split, which keeps it close to the target policy and the intervals narrow.
    sites = (build_world(config, seed, visits_per_batch=500) for seed in range(4))
    rows = [
        row
        for site in sites
        for row in estimate_with_truth(site, training_interval=int(config.exposures * (1 - TEST_SHARE)))
        if row["method"] == "unbait"
    ]
    truth, value, lower, upper = np.log(
        [[row[name] for row in rows] for name in ("truth", "value", "lower", "upper")]
    )
    precision = (2 * 1.96 / (upper - lower)) ** 2
    standard_error = precision.sum() ** -0.5
    assert standard_error < 0.08  # typically 0.04
    assert abs(np.average(value - truth, weights=precision)) < 4 * standard_error


def test_estimate_recovers_rate_of_rarely_shown_item():
    rng, exposure_count = np.random.default_rng(0), 4000
    propensities, rates = np.array([0.8, 0.15, 0.05]), np.array([0.05, 0.1, 0.3])
    estimates = []
    for _ in range(300):
        items = rng.choice(3, exposure_count, p=propensities)
        rewards = rng.random(exposure_count) < rates[items]
        estimates.append(estimate_single_position(items == 2, propensities[items], rewards))
    assert np.mean([estimate.value for estimate in estimates]) == pytest.approx(0.3, abs=0.01)
    assert np.mean([estimate.support for estimate in estimates]) == pytest.approx(1, abs=0.02)
    assert 0.92 <= np.mean([estimate.lower <= 0.3 <= estimate.upper for estimate in estimates]) <= 0.98


def test_interval_covers_truth_under_confounded_logging():
    """The log shows the target item mostly to high-rate users, so its raw rate is twice the true 0.16."""
    rng, exposure_count, is_covered = np.random.default_rng(0), 3000, []
    for _ in range(300):
        is_high_rate = rng.random(exposure_count) < 0.25
        propensities = np.where(is_high_rate, 0.6, 0.05)
        is_match = rng.random(exposure_count) < propensities
        rewards = rng.random(exposure_count) < np.where(is_high_rate, 0.4, 0.08)
        estimate = estimate_single_position(is_match, propensities, rewards)
        is_covered.append(estimate.lower <= 0.16 <= estimate.upper)
    assert 0.93 <= np.mean(is_covered) < 1
    assert estimate.upper - estimate.lower < 0.16


@pytest.mark.parametrize(
    ("match_count", "first_propensity", "expected"),
    [(1000, 1, True), (1000, 0.005, False), (500, 1, False)],
    ids=["uniform weights", "small effective size", "low support"],
)
def test_reliability_requires_support_and_effective_size(match_count, first_propensity, expected):
    # A weight of 200 leaves the support at 1.2, so each unreliable case fails exactly one condition.
    indexes, propensities = np.arange(1000), np.append(first_propensity, np.ones(999))
    assert estimate_single_position(indexes < match_count, propensities, indexes % 2).is_reliable == expected


def test_position_without_match_gives_no_estimate():
    is_match, positions = np.array([True, False]), np.array([1, 2])
    assert estimate_snips(is_match, np.ones(2), np.ones(2), positions, np.arange(2)) is None
