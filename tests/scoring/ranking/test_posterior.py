"""Each step of `compute_posteriors` against its equation, on one item."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, logit

from unbait.scoring import wilson_interval
from unbait.scoring.counters import HORIZON_COUNT, LONG_TERM
from unbait.scoring.model import (
    AUDIENCE_CLICK_BIAS,
    AUDIENCE_SATISFACTION_BIAS,
    CLICK_RESIDUAL,
    CONTENT_LOGIT,
    GATE_LOGIT,
    HEADLINE_LOGIT,
    ITEM_FACTORS,
    SATISFACTION_LOGIT,
    SATISFACTION_RESIDUAL,
)
from unbait.scoring.ranking.calibration import FeedCalibration
from unbait.scoring.ranking.decayed_counts import DecayedCounts
from unbait.scoring.ranking.posterior import (
    UNTRAINED_MODEL,
    ResidualShares,
    center_item_factors,
    compute_click_posterior,
    compute_click_prior,
    compute_click_variances,
    compute_expired_share,
    compute_log_popularity,
    compute_low_count_penalty,
    compute_residual_shares,
    compute_satisfaction_posterior,
    update_gamma_across_rewrite,
)

ZERO, ONE = np.zeros(1), np.ones(1)


def make_feed(reports_satisfaction=True, **model_fields):
    """Return a feed with base rates of 0.1 and 0.5, a Gamma prior of shape 4 and a Beta prior of 8 trials."""
    return FeedCalibration(
        model=replace(UNTRAINED_MODEL, click_variance=0.25, **model_fields),
        has_exposures=True,
        reports_satisfaction=reports_satisfaction,
        head_weight=1,
        click_intercept=logit(0.1),
        satisfaction_intercept=0,
        mean_headline_logit=0,
        mean_gate_logit=0,
        content_share=0.6,
        max_clicks=0,
        click_trend=np.ones(HORIZON_COUNT),
        satisfaction_trend=np.ones(HORIZON_COUNT),
    )


def make_columns(values):
    columns = np.zeros((ITEM_FACTORS.start, 1))
    columns[list(values), 0] = list(values.values())
    return columns


def make_counts(examined=0, exposures=0, clicks=0, satisfied=0, settled=0, predates_onset=False):
    sums = np.zeros((5, HORIZON_COUNT, 1))
    sums[:, LONG_TERM, 0] = examined, exposures, clicks, satisfied, settled
    return DecayedCounts(*sums, np.array([predates_onset]), np.array([satisfied]), np.ones(1), np.ones(1))


def test_expired_share_rises_as_training_exposures_decay():
    assert compute_expired_share(np.array([0, 25, 100, 400]), np.full(4, 100)).tolist() == [1, 0.75, 0, 0]


@pytest.mark.parametrize(
    ("weight", "model_fields", "kept_share", "gate_logit"),
    [
        (0, {}, 0, 0),
        (1, {}, 1, 1),
        (1, {"effect": "natural"}, 1, 0),
        (0.5, {"kept_pull": 0.4}, 0.7, 0.5),
    ],
)
def test_click_prior_keeps_headline_in_proportion_to_satisfaction_weight(
    weight, model_fields, kept_share, gate_logit
):
    columns = make_columns({HEADLINE_LOGIT: 2, CONTENT_LOGIT: 0.6, GATE_LOGIT: 1})
    prior = compute_click_prior(make_feed(**model_fields), columns, np.array([weight]))
    pull = expit(logit(0.1) + 2.6 * expit(1)) / expit(logit(0.1) + 0.6 / 2)
    assert prior.item_logit == pytest.approx(0.6 + 2 * kept_share)
    assert prior.gate_logit == pytest.approx(gate_logit)
    assert prior.pull == pytest.approx(pull)
    assert prior.removed_pull == pytest.approx(pull ** (1 - kept_share))
    assert prior.content_prior_factor == 1


def test_click_prior_adds_content_prior_without_satisfaction():
    feed = make_feed(reports_satisfaction=False, kept_pull=0.4, content_prior_scale=2)
    prior = compute_click_prior(feed, make_columns({SATISFACTION_LOGIT: -0.5}), ZERO)
    assert prior.item_logit == pytest.approx(-1)
    assert prior.content_prior_factor == pytest.approx(expit(logit(0.1) - 1 / 2) / 0.1)


def test_click_posterior_is_observed_over_expected_with_prior():
    counts = make_counts(examined=100, exposures=200, clicks=31)
    posterior = compute_click_posterior(make_feed(), make_columns({}), counts, 0.1 * ONE, ZERO)
    assert np.exp(posterior.log_residual) == pytest.approx((4 + 31) / (4 + 10))
    assert np.exp(posterior.log_position_correction) == pytest.approx((4 + 20) / (4 + 10))
    assert posterior.rate == pytest.approx(0.25)


def test_click_posterior_uses_expired_share_of_model_residual():
    columns = make_columns({CLICK_RESIDUAL: 0.8})
    posterior = compute_click_posterior(make_feed(), columns, make_counts(), 0.1 * ONE, 0.25 * ONE)
    assert posterior.log_residual == pytest.approx(0.2)


def test_clicks_that_audience_bias_explains_leave_no_residual():
    columns = make_columns({AUDIENCE_CLICK_BIAS: np.log(2)})
    counts = make_counts(examined=100, exposures=100, clicks=20)
    posterior = compute_click_posterior(make_feed(), columns, counts, 0.1 * ONE, ZERO)
    assert posterior.log_residual == pytest.approx(0)


def test_rewrite_keeps_old_mean_with_weight_of_about_eight_clicks():
    old_observed, old_expected = 796 * ONE, 396 * ONE
    shape, rate = update_gamma_across_rewrite(4, old_observed, old_expected, old_observed, old_expected)
    assert shape / rate == pytest.approx(2) and shape == pytest.approx(8, abs=0.1)
    updated = update_gamma_across_rewrite(4, old_observed + 5, old_expected + 20, old_observed, old_expected)
    assert np.concatenate(updated) == pytest.approx([shape[0] + 5, rate[0] + 20])


def test_high_pull_reduces_share_of_positive_residual_only():
    shares = compute_residual_shares(make_feed(), np.array([0.5, 1, np.exp(0.5)]), np.zeros(3))
    assert shares.negative == pytest.approx([0.6, 0.6, 0.6])
    assert shares.positive == pytest.approx([0.6, 0.6, 0.6 / 5])
    without_headline_effects = replace(make_feed(), content_share=1)
    assert compute_residual_shares(without_headline_effects, 2 * ONE, ZERO).positive == pytest.approx(1)
    assert np.concatenate(compute_residual_shares(make_feed(), 3 * ONE, ONE)).tolist() == [1, 1]


@pytest.mark.parametrize(("weight", "scale"), [(1, 1), (0.25, 0.5)])
def test_satisfaction_posterior_is_beta_mean(weight, scale):
    counts = make_counts(satisfied=2, settled=22)
    posterior = compute_satisfaction_posterior(make_feed(), make_columns({}), counts, weight * ONE, ZERO)
    assert posterior.logit == pytest.approx(scale * logit((4 + 2) / (8 + 22)))
    assert posterior.variance == pytest.approx(weight * 0.8 / (0.2 * 31))


@pytest.mark.parametrize(("predates_onset", "expected"), [(False, 0.5), (True, 1.5)])
def test_item_that_predates_onset_uses_whole_model_residual(predates_onset, expected):
    columns = make_columns(
        {SATISFACTION_LOGIT: 0.5, SATISFACTION_RESIDUAL: 1, AUDIENCE_SATISFACTION_BIAS: 0.3}
    )
    counts = make_counts(predates_onset=predates_onset)
    assert compute_satisfaction_posterior(make_feed(), columns, counts, ONE, ZERO).logit == pytest.approx(
        expected
    )


def test_satisfaction_is_certain_if_feed_reports_none():
    feed = make_feed(reports_satisfaction=False)
    posterior = compute_satisfaction_posterior(feed, make_columns({}), make_counts(settled=50), ZERO, ZERO)
    assert (expit(posterior.logit), posterior.variance) == pytest.approx((1, 0))


def test_removed_pull_widens_lower_variance_only():
    counts = make_counts(examined=100, exposures=100, clicks=12)
    posterior = compute_click_posterior(make_feed(), make_columns({}), counts, 0.1 * ONE, ZERO)
    upper, lower = compute_click_variances(make_feed(), posterior, ResidualShares(ONE, ONE / 2), 3 * ONE)
    assert upper == pytest.approx(0.25 * 0.9 / (4 + 12))
    assert lower == pytest.approx(0.9 / (4 + 12 / 3))


@pytest.mark.parametrize(
    ("clicks", "exposures", "weight"),
    [(0, 50, 1), (0, 30, 0.5), (0, 20, 0), (3.5, 500, 1 / np.e), (8, 500, 0)],
)
def test_low_count_penalty_moves_rate_towards_wilson_lower_bound(clicks, exposures, weight):
    penalty = compute_low_count_penalty(0.1 * ONE, clicks * ONE, exposures * ONE, exposures * ONE)
    assert penalty == pytest.approx(weight * np.log(wilson_interval(clicks + 0.2, exposures).lower / 0.1))


def test_popularity_is_relative_clicks_over_pull():
    log_popularity = compute_log_popularity(np.array([99, 49, 49]), 99, np.array([1, 1, 2]))
    assert np.exp(log_popularity) == pytest.approx([1, 0.5, 0.25])


@pytest.mark.parametrize(
    ("effect", "reports_satisfaction", "expected"),
    [("total", True, [2, 4, 5]), ("natural", False, [2, 0, 0])],
)
def test_item_factors_are_centered_and_unused_terms_are_zero(effect, reports_satisfaction, expected):
    reference, vector = np.zeros((2, ITEM_FACTORS.start + 3))
    reference[ITEM_FACTORS], vector[ITEM_FACTORS] = 1, [3, 4, 5]
    feed = make_feed(reports_satisfaction, effect=effect, reference=reference)
    assert center_item_factors(feed, vector[None]).ravel().tolist() == expected
