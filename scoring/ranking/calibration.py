"""Fits a model to one feed: the base rates and averages that all of its items' posteriors share."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from unbait.scoring.arrays import Floats
from unbait.scoring.counters import LONG_TERM, RECENT
from unbait.scoring.model import (
    AUDIENCE_CLICK_BIAS,
    AUDIENCE_SATISFACTION_BIAS,
    CONTENT_LOGIT,
    GATE_LOGIT,
    HEADLINE_LOGIT,
    SATISFACTION_LOGIT,
    ModelArtifact,
)
from unbait.scoring.statistics.logistic import logit, sigmoid

from .change_detection import compute_rate_trend
from .decayed_counts import MAX_SAMPLE_ITEMS, DecayedCounts
from .satisfaction_weight import compute_satisfaction_weight, weigh_satisfaction_head
from .score import apply_gate

DEFAULT_CLICK_RATE, DEFAULT_SATISFACTION_RATE = 0.05, 0.5
"""The base rates of a feed with no events. Each has the weight of one trial."""


@dataclass(frozen=True)
class FeedCalibration:
    """The parameters that the items of one feed share, under one `model`."""

    model: ModelArtifact
    has_exposures: bool
    reports_satisfaction: bool
    head_weight: float
    """The weight of the satisfaction head, from 0 to 1."""
    click_intercept: np.float32
    satisfaction_intercept: np.float32
    mean_headline_logit: np.floating[Any]
    mean_gate_logit: np.floating[Any]
    content_share: float
    """The share of the variance in clicks between items that is not due to their headlines."""
    max_clicks: float
    click_trend: Floats
    satisfaction_trend: Floats

    @property
    def reference_logit(self) -> np.float32:
        """c_u for the average user."""
        reference: np.float32 = self.model.reference[HEADLINE_LOGIT] + self.model.reference[CONTENT_LOGIT]
        return reference

    @property
    def offset(self) -> np.float32:
        """The click logit of the reference item, to which the score adds Y_CR."""
        return np.float32(self.click_intercept + apply_gate(self.reference_logit, self.mean_gate_logit))

    def forget_counts(self, long_term: Floats, sums: Floats) -> Floats:
        """Move `long_term` counts towards the recent ones of `sums`, which are by [horizon, item]."""
        older: Floats = np.maximum(long_term - sums[RECENT], 0)
        return long_term - self.model.effects.recent_weight * older

    def weigh_satisfaction(self, counts: DecayedCounts) -> Floats:
        """Return the satisfaction weight of each item in `counts`."""
        expected = counts.settled[LONG_TERM] * sigmoid(self.satisfaction_intercept)
        return compute_satisfaction_weight(self.head_weight, expected * self.reports_satisfaction)


def calibrate_feed(
    model: ModelArtifact,
    counts: DecayedCounts,
    vectors: Floats,
    catalog_vectors: Floats,
    has_exposures: bool,
    stride: int = 1,
) -> FeedCalibration:
    """Fit `model` to the `counts` and `vectors` of every `stride`-th item that has events.

    `catalog_vectors` are those of all the feed's items. Vectors are by [item, column].
    """
    catalog = catalog_vectors[:: len(catalog_vectors) // MAX_SAMPLE_ITEMS + 1]
    catalog = catalog if len(catalog) else model.reference[None]
    mean_gate_logit = catalog[:, GATE_LOGIT].mean()
    headline_variance, content_variance = (
        catalog[:, [HEADLINE_LOGIT, CONTENT_LOGIT]].var(axis=0) * sigmoid(mean_gate_logit) ** 2
    )
    other_variance = content_variance + model.click_variance
    satisfied_total = stride * float(counts.reported_satisfied.sum(dtype=float))
    clicks = counts.clicks * has_exposures
    return FeedCalibration(
        model=model,
        has_exposures=has_exposures,
        reports_satisfaction=satisfied_total > 1e-3,
        head_weight=weigh_satisfaction_head(satisfied_total),
        click_intercept=fit_intercept(
            clicks[LONG_TERM],
            counts.examined[LONG_TERM] * np.exp(vectors[:, AUDIENCE_CLICK_BIAS]),
            apply_gate(vectors[:, HEADLINE_LOGIT] + vectors[:, CONTENT_LOGIT], vectors[:, GATE_LOGIT]),
            model.click_variance,
            DEFAULT_CLICK_RATE,
        ),
        satisfaction_intercept=fit_intercept(
            counts.satisfied[LONG_TERM],
            counts.settled[LONG_TERM],
            vectors[:, SATISFACTION_LOGIT] + vectors[:, AUDIENCE_SATISFACTION_BIAS],
            model.satisfaction_variance,
            DEFAULT_SATISFACTION_RATE,
        ),
        mean_headline_logit=catalog[:, HEADLINE_LOGIT].mean(),
        mean_gate_logit=mean_gate_logit,
        content_share=float(other_variance / (other_variance + headline_variance)),
        max_clicks=float(counts.clicks[LONG_TERM].max(initial=0)),
        click_trend=compute_rate_trend(clicks, counts.examined),
        satisfaction_trend=compute_rate_trend(counts.satisfied, counts.settled),
    )


def fit_intercept(
    successes: Floats, trials: Floats, logits: Floats, variance: float, default_rate: float
) -> np.float32:
    """Return the b for which σ(b + `logits`) fits the items' `successes` and `trials`.

    Each item's logit has a random effect of this `variance`, which bounds its weight. So the fit follows the
    typical item, and not the one with the most trials.
    """
    pooled_rate = (successes.sum(dtype=float) + default_rate) / (trials.sum(dtype=float) + 1)
    intercept = float(logit(np.float64(pooled_rate))) - (float(logits.mean()) if len(logits) else 0)
    for _ in range(4):
        rate = sigmoid(np.float32(intercept) + logits)
        weight = 1 / (1 + variance * trials * rate * (1 - rate))
        intercept += np.log((weight @ successes + default_rate) / (weight @ (trials * rate) + default_rate))
    return np.float32(min(max(intercept, -20), 4))
