"""Each item's terms of the score (score.py), with the model as the prior and the counters as the data.

`compute_posteriors` runs the steps in order. Arrays are by item unless noted. `columns` are the items' model
vectors by [column, item], and w is the satisfaction weight (satisfaction_weight.py).
"""

from typing import NamedTuple

import numpy as np

from unbait.scoring.arrays import Floats, Mask, Records
from unbait.scoring.counters import DEFAULT_POSITION_CURVE, LONG_TERM, PRE_REWRITE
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
    TRAINING_EXPOSURES,
    ModelArtifact,
)
from unbait.scoring.statistics.intervals import wilson_interval
from unbait.scoring.statistics.logistic import logit, sigmoid

from .calibration import FeedCalibration
from .change_detection import discount_before_change
from .decayed_counts import DecayedCounts
from .headline_bandit import PRIOR_SUCCESSES
from .satisfaction_weight import compute_satisfaction_scale
from .score import ALWAYS_SATISFIED_LOGIT, GATE_TERM, ITEM_TERM, SATISFACTION_TERM, compute_click_rate

POSTERIOR = np.dtype(
    [
        ("logits", "<f4", 3),  # Y_ui − c_u, Y_ue and Y_sat, for the average user
        ("log_click_correction", "<f4"),
        ("log_position_correction", "<f4"),  # the part of `log_click_correction` that is due to positions
        ("log_age_factor", "<f4"),
        ("click_rate", "<f4"),  # per examined exposure, with all of the pull and of the click correction
        ("neutral_rate", "<f4"),  # this and the next two are as in ClickPrior
        ("content_prior_factor", "<f4"),
        ("pull", "<f4"),
        ("stddev", "<f4"),  # of the log score
        ("log_sample_size_penalty", "<f4"),  # added to the log score when not exploring
    ]
)

UNTRAINED_MODEL = ModelArtifact(
    np.zeros(ITEM_FACTORS.start, np.float32), DEFAULT_POSITION_CURVE, click_variance=0.4
)
HEADLINE_ATTRIBUTION_RATE = 4.0
"""How fast the credit for unexplained clicks falls as an item's squared log pull exceeds `click_variance`."""
LOWER_BOUND_STDDEVS = 0.25
"""Standard deviations subtracted from the log score when not exploring."""


class ClickPrior(NamedTuple):
    """The model's prediction of clicks, before the item's own counts."""

    item_logit: Floats
    """Y_ui − c_u."""
    gate_logit: Floats
    headline_rate: Floats
    """The click rate with all of the item's own headline logit, under `gate_logit`."""
    neutral_rate: Floats
    """The click rate with the feed's average headline."""
    pull: Floats
    """The click rate with the item's own headline logit and gate, over `neutral_rate`."""
    removed_pull: Floats
    """The factor of `pull` that the score leaves out."""
    content_prior_factor: Floats
    """The factor for the headlines that such content usually has."""


class ClickPosterior(NamedTuple):
    """The Gamma posterior on observed over expected clicks, and the counts behind it."""

    log_residual: Floats
    """The log of the item's click rate over `headline_rate`."""
    log_position_correction: Floats
    shape: Floats
    expected_rate: Floats
    """The prior click rate among the users who saw the item."""
    rate: Floats
    """The posterior click rate among those users."""
    clicks: Floats
    examined: Floats
    exposures: Floats


class ResidualShares(NamedTuple):
    """The share of a negative and of a positive log residual that enters the score."""

    negative: Floats
    positive: Floats


class SatisfactionPosterior(NamedTuple):
    """Y_sat for the average user, and its contribution to the variance of the log score."""

    logit: Floats | float
    variance: Floats | float


def compute_posteriors(feed: FeedCalibration, counts: DecayedCounts, vectors: Floats) -> Records:
    """Return a POSTERIOR record for each item, given its `counts` and its row of `vectors`."""
    columns = np.ascontiguousarray(vectors[:, : ITEM_FACTORS.start].T)
    weight = feed.weigh_satisfaction(counts)
    expired_share = compute_expired_share(counts.exposures[LONG_TERM], columns[TRAINING_EXPOSURES])

    prior = compute_click_prior(feed, columns, weight)
    clicks = compute_click_posterior(feed, columns, counts, prior.headline_rate, expired_share)
    shares = compute_residual_shares(feed, prior.pull, weight)
    satisfaction = compute_satisfaction_posterior(feed, columns, counts, weight, expired_share)
    upper_variance, lower_variance = compute_click_variances(feed, clicks, shares, prior.removed_pull)
    low_count_penalty = shares.negative * compute_low_count_penalty(
        clicks.rate / prior.removed_pull,
        clicks.clicks / prior.removed_pull,
        clicks.examined,
        clicks.exposures,
    )

    posteriors = np.zeros(len(vectors), POSTERIOR)
    logits = posteriors["logits"].T
    logits[ITEM_TERM], logits[GATE_TERM] = prior.item_logit, prior.gate_logit
    logits[SATISFACTION_TERM] = satisfaction.logit
    share = np.where(clicks.log_residual > 0, shares.positive, shares.negative)
    posteriors["log_click_correction"] = (
        share * clicks.log_residual
        if feed.has_exposures
        else compute_log_popularity(
            feed.forget_counts(counts.clicks[LONG_TERM], counts.clicks), feed.max_clicks, prior.pull
        )
    )
    posteriors["log_position_correction"] = share * clicks.log_position_correction
    posteriors["click_rate"] = prior.headline_rate * np.exp(clicks.log_residual)
    posteriors["log_age_factor"] = np.log(counts.age_factor)
    posteriors["neutral_rate"], posteriors["pull"] = prior.neutral_rate, prior.pull
    posteriors["content_prior_factor"] = prior.content_prior_factor
    posteriors["stddev"] = np.sqrt(np.maximum(upper_variance + satisfaction.variance, 1e-6))
    lower_stddev = np.sqrt(lower_variance + satisfaction.variance)
    posteriors["log_sample_size_penalty"] = low_count_penalty - LOWER_BOUND_STDDEVS * lower_stddev
    return posteriors


def center_item_factors(feed: FeedCalibration, vectors: Floats) -> Floats:
    """Return what multiplies a user's factors in Y_ui − c_u, Y_ue and Y_sat, by [item, term, factor]."""
    model = feed.model
    factors = vectors[:, model.factor_columns].reshape(len(vectors), 3, model.rank).copy()
    factors[:, ITEM_TERM] -= model.reference[ITEM_FACTORS][: model.rank]
    factors[:, GATE_TERM] *= model.effect == "total"
    factors[:, SATISFACTION_TERM] *= feed.reports_satisfaction
    return factors


def compute_expired_share(exposures: Floats, training_exposures: Floats) -> Floats:
    """Return e = 1 − min(`exposures` / `training_exposures`, 1): how much training data has decayed away.

    The counters hold the events that the model was trained on. To count them once, the model's residuals get
    the weight e.
    """
    return 1 - np.minimum(exposures / np.maximum(training_exposures, 1e-9), 1)


def compute_click_prior(feed: FeedCalibration, columns: Floats, weight: Floats) -> ClickPrior:
    """Move the item's headline logit h and gate logit g towards the feed's means h̄ and ḡ.

    Y_ui = h̄ + k·(h − h̄) + content,  with k = w + (1 − w)·kept_pull
    Y_ue = ḡ + w·(g − ḡ),  or ḡ for the natural effect

    The gate also scales the content logit. Counts are judged under the gate that the score uses, so clicks
    that only the item's own gate explains become a residual, and are not lost.
    """
    model, intercept = feed.model, feed.click_intercept
    headline, content, gate = columns[HEADLINE_LOGIT], columns[CONTENT_LOGIT], columns[GATE_LOGIT]
    mean_headline, mean_gate = feed.mean_headline_logit, feed.mean_gate_logit
    own_logit, gate_logit = (
        headline + content,
        mean_gate + weight * (model.effect == "total") * (gate - mean_gate),
    )
    factual_rate = compute_click_rate(intercept, own_logit, gate)
    corrected_rate = neutral_rate = compute_click_rate(intercept, mean_headline + content, mean_gate)
    if model.kept_pull and not feed.reports_satisfaction:
        content_prior = columns[SATISFACTION_LOGIT] - model.reference[SATISFACTION_LOGIT]
        content = content + content_prior * model.content_prior_scale
        corrected_rate = compute_click_rate(intercept, mean_headline + content, mean_gate)
    pull, kept_share = factual_rate / neutral_rate, weight + (1 - weight) * model.kept_pull
    return ClickPrior(
        item_logit=mean_headline + kept_share * (headline - mean_headline) + content - feed.reference_logit,
        gate_logit=gate_logit,
        headline_rate=compute_click_rate(feed.offset, own_logit - feed.reference_logit, gate_logit),
        neutral_rate=neutral_rate,
        pull=pull,
        removed_pull=pull ** (1 - kept_share),
        content_prior_factor=corrected_rate / neutral_rate,
    )


def compute_click_posterior(
    feed: FeedCalibration,
    columns: Floats,
    counts: DecayedCounts,
    headline_rate: Floats,
    expired_share: Floats,
) -> ClickPosterior:
    """Update a Gamma(a, a) prior on observed over expected clicks, with a = 1 / click_variance.

    log_residual = e·model_residual + log((a + clicks) / (a + examined·expected_rate))
    expected_rate = headline_rate · exp(e·model_residual + audience_bias)
    """
    prior_shape = 1 / feed.model.click_variance
    model_residual, audience_bias = expired_share * columns[CLICK_RESIDUAL], columns[AUDIENCE_CLICK_BIAS]
    expected_rate = headline_rate * np.exp(model_residual + audience_bias)
    clicks, examined = discount_before_change(counts.clicks, counts.examined, feed.click_trend)
    clicks, examined = (
        feed.forget_counts(clicks, counts.clicks),
        feed.forget_counts(examined, counts.examined),
    )
    exposures = examined * (counts.exposures[LONG_TERM] + 1e-9) / (counts.examined[LONG_TERM] + 1e-9)
    # What was removed is the oldest data, so it comes out of the pre-rewrite counts.
    old_clicks = np.maximum(counts.clicks[PRE_REWRITE] - (counts.clicks[LONG_TERM] - clicks), 0)
    old_examined = np.maximum(counts.examined[PRE_REWRITE] - (counts.examined[LONG_TERM] - examined), 0)
    shape, gamma_rate = update_gamma_across_rewrite(
        prior_shape, clicks, examined * expected_rate, old_clicks, old_examined * expected_rate
    )
    log_residual = model_residual + np.log(shape / gamma_rate)
    unpositioned = exposures * counts.mean_age_factor
    position_ratio = (prior_shape + unpositioned * expected_rate) / (prior_shape + examined * expected_rate)
    return ClickPosterior(
        log_residual=log_residual,
        log_position_correction=np.log(position_ratio),
        shape=shape,
        expected_rate=expected_rate,
        rate=headline_rate * np.exp(log_residual + audience_bias),
        clicks=clicks,
        examined=examined,
        exposures=exposures,
    )


def update_gamma_across_rewrite(
    prior_shape: float, observed: Floats, expected: Floats, old_observed: Floats, old_expected: Floats
) -> tuple[Floats, Floats]:
    """Return the Gamma posterior's shape and rate, where the `old_` clicks were under an earlier headline.

        shape = r·(a + old_observed) + new_observed,  with r = 1 / (1 + max(old_observed, old_expected) / 8)
        rate  = r·(a + old_expected) + new_expected

    So the old posterior keeps its mean, and gains the variance between two headlines of one story.
    """
    retained = 1 / (1 + np.maximum(old_observed, old_expected) / PRIOR_SUCCESSES)
    return (
        retained * (prior_shape + old_observed) + np.maximum(observed - old_observed, 0),
        retained * (prior_shape + old_expected) + np.maximum(expected - old_expected, 0),
    )


def compute_residual_shares(feed: FeedCalibration, pull: Floats, weight: Floats) -> ResidualShares:
    """Attribute unexplained clicks to content, except as far as headlines drive clicks in this feed.

        negative = w + (1 − w)·content_share
        positive = w + (1 − w)·content_share / (1 + 4·log²(max(pull, 1)) / click_variance)

    Where the model predicts a high pull, an underestimated pull is the likeliest cause of extra clicks.
    The 4 falls to 0 as the headlines' share of the variance falls from a tenth, where pull is mostly noise.
    """
    prior_shape = 1 / feed.model.click_variance
    attribution_rate = HEADLINE_ATTRIBUTION_RATE * min(10 * (1 - feed.content_share), 1) * prior_shape
    headline_odds = attribution_rate * np.log(np.maximum(pull, 1)) ** 2
    content_share = (1 - weight) * feed.content_share
    return ResidualShares(weight + content_share, weight + content_share / (1 + headline_odds))


def compute_satisfaction_posterior(
    feed: FeedCalibration, columns: Floats, counts: DecayedCounts, weight: Floats, expired_share: Floats
) -> SatisfactionPosterior:
    """Update a Beta prior with the head's mean p and s = 1 / (satisfaction_variance·p·(1 − p)) trials.

    mean = (s·p + satisfied) / (s + settled)
    Y_sat = logit(p) + min(2w, 1)·(logit(mean) − logit(p)) − audience_bias
    """
    if not feed.reports_satisfaction:
        return SatisfactionPosterior(ALWAYS_SATISFIED_LOGIT, 0.0)
    satisfied, settled = discount_before_change(counts.satisfied, counts.settled, feed.satisfaction_trend)
    # Training separates the clicks before the onset from those after it, which the long-term sums cannot.
    model_residual = np.where(counts.predates_onset, 1, expired_share) * columns[SATISFACTION_RESIDUAL]
    audience_bias = columns[AUDIENCE_SATISFACTION_BIAS]
    prior = sigmoid(
        feed.satisfaction_intercept + columns[SATISFACTION_LOGIT] + model_residual + audience_bias
    )
    prior_trials = 1 / (feed.model.satisfaction_variance * prior * (1 - prior) + 1e-9)
    mean = (prior_trials * prior + satisfied) / (prior_trials + settled)
    prior_logit = logit(prior)
    return SatisfactionPosterior(
        logit=prior_logit + compute_satisfaction_scale(weight) * (logit(mean) - prior_logit) - audience_bias,
        variance=weight * np.minimum((1 - mean) / (mean * (prior_trials + settled + 1)), 4),
    )


def compute_click_variances(
    feed: FeedCalibration, posterior: ClickPosterior, shares: ResidualShares, removed_pull: Floats
) -> tuple[Floats, Floats]:
    """Return the variance of the log click correction: for exploration, and for the lower bound.

        upper = positive² · (1 − expected_rate) / shape
        lower = negative² · (1 − expected_rate) / shape · (a + clicks) / (a + clicks / removed_pull)

    The last factor keeps clicks that the score leaves out from tightening the lower bound.
    """
    prior_shape, clicks = 1 / feed.model.click_variance, posterior.clicks
    miss_rate = 1 - posterior.expected_rate.clip(0, 0.9)
    upper = shares.positive**2 * miss_rate / posterior.shape
    lower = shares.negative**2 * miss_rate * (prior_shape + clicks) / (prior_shape + clicks / removed_pull)
    return upper, lower / posterior.shape


def compute_low_count_penalty(rate: Floats, clicks: Floats, examined: Floats, exposures: Floats) -> Floats:
    """Return the log of a discount for an item with over 20 `exposures` and under 8 `clicks`.

        penalty = min(exposures / 20 − 1, 1) · exp(−(clicks / 3.5)²) · log(min(Wilson lower bound / rate, 1))

    Its `rate` would otherwise be mostly the prior's. This ranks 1 of 50 below 100 of 10,000 in any feed.
    """
    penalty = np.zeros_like(rate)
    is_low: Mask = (exposures > 20) & (clicks < 8) & (clicks + 0.2 < examined)
    lower_bound = wilson_interval(clicks[is_low] + 0.2, examined[is_low]).lower
    weight = np.minimum(exposures[is_low] / 20 - 1, 1) * np.exp(-((clicks[is_low] / 3.5) ** 2))
    penalty[is_low] = weight * np.log(np.clip(lower_bound / rate[is_low], 1e-9, 1))
    return penalty


def compute_log_popularity(clicks: Floats, max_clicks: float, pull: Floats) -> Floats:
    """Return log((1 + clicks) / (1 + max_clicks) / pull), the click correction without exposures."""
    return np.log((1 + clicks) / (1 + max_clicks) / pull)
