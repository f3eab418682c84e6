"""Compares models on held-out events, with the calibration, posterior and formula that would serve them.

The training examples take the role of the live counters. With enough satisfactions, the loss is the Poisson
deviance of satisfied clicks. Otherwise it is that of clicks, and every model gets the same headline pull, so
that none gains by predicting the headline. Plain click accuracy rewards clickbait, and is never used.

On clicks alone, the served score deliberately departs from the clicks: it removes pull, and discounts what no
field explains. Clicks cannot evaluate those steps, so they are turned off here.
"""

from dataclasses import dataclass, replace

import numpy as np

from unbait.models.data.dataset import InteractionDataset, TrainingExamples
from unbait.scoring.arrays import Floats, Records
from unbait.scoring.counters import HORIZON_COUNT, LONG_TERM
from unbait.scoring.model import (
    AUDIENCE_CLICK_BIAS,
    AUDIENCE_SATISFACTION_BIAS,
    GATE_LOGIT,
    HEADLINE_LOGIT,
    ModelArtifact,
)
from unbait.scoring.ranking.calibration import FeedCalibration, calibrate_feed
from unbait.scoring.ranking.decayed_counts import DecayedCounts
from unbait.scoring.ranking.posterior import center_item_factors, compute_posteriors
from unbait.scoring.ranking.satisfaction_weight import weigh_satisfaction_head
from unbait.scoring.ranking.score import (
    ALWAYS_SATISFIED_LOGIT,
    GATE_TERM,
    ITEM_TERM,
    SATISFACTION_TERM,
    apply_gate,
    compute_click_rate,
    compute_log_score,
)
from unbait.scoring.statistics.logistic import logit, sigmoid

MAX_VALIDATION_EXAMPLES = 200_000
NEGLIGIBLE_RATE_ERROR = 0.02
"""A relative error this large in every rate counts as one standard error, however large the sample."""
USER_PRIOR_SUCCESSES = 4.0
_AUDIENCE_COLUMNS = [AUDIENCE_CLICK_BIAS, AUDIENCE_SATISFACTION_BIAS]
PAIRWISE_CLICK_VARIANCE = 1 / 8
"""Without exposures all models share this prior. An item is sampled as a negative even before it is
published, so their losses would otherwise mostly reflect how far each trusts those negatives."""


@dataclass(frozen=True)
class DevianceComparison:
    """How much better a candidate model is than a baseline."""

    gain: float
    """The decrease in deviance per exposure."""
    z: float
    """The gain in standard errors, with each item as one observation."""


class ModelValidator:
    """Scores the `validation` examples, given the `training` examples before them.

    `pull_model` supplies the headline pull that all models share where the loss is on clicks.
    """

    def __init__(
        self,
        dataset: InteractionDataset,
        training: TrainingExamples,
        validation: TrainingExamples,
        pull_model: ModelArtifact,
    ) -> None:
        self._dataset = dataset
        training, validation = _add_user_rates(training, validation, len(dataset.user_keys))
        self._training, self.examples = _subsample_examples(training), _subsample_examples(validation)
        self._counts = _sum_by_item(training, len(dataset.item_keys))
        head_weight = weigh_satisfaction_head(float(training.satisfied.sum()))
        self.uses_satisfaction = head_weight > 0.5 and bool(validation.satisfied.any())
        self._successes = self.examples.satisfied if self.uses_satisfaction else self.examples.clicks
        vectors = pull_model.items.get_rows(dataset.item_keys, pull_model.reference)
        self._shared_pull = apply_gate(vectors[:, HEADLINE_LOGIT], vectors[:, GATE_LOGIT])

    def compute_item_losses(self, model: ModelArtifact) -> Floats:
        """Return half of each item's Poisson deviance under `model`, up to a constant."""
        examples, successes = self.examples, self._successes
        # The offsets hold each example's feed, positions, age, repeats and user.
        predicted = examples.exposures * sigmoid(examples.offset) * np.exp(self.compute_log_scores(model))
        if self.uses_satisfaction:
            predicted *= sigmoid(examples.satisfaction_offset)
        predicted *= (successes.sum() + 1e-9) / predicted.sum()
        losses = predicted - successes * np.log(predicted)
        return np.bincount(examples.item, losses, len(self._dataset.item_keys)).astype(float)

    def compute_log_scores(self, model: ModelArtifact) -> Floats:
        """Return the log score of each of `examples`, before age, the visit, exploration or a lower bound."""
        click_variance = PAIRWISE_CLICK_VARIANCE if self._dataset.clicks_only else model.click_variance
        model = replace(model, kept_pull=0.0, feed_effects={}, click_variance=click_variance)
        vectors = model.items.get_rows(self._dataset.item_keys, model.reference)
        if not self.uses_satisfaction:
            vectors[:, GATE_LOGIT] = model.reference[GATE_LOGIT]
            vectors[:, HEADLINE_LOGIT] = self._shared_pull / sigmoid(model.reference[GATE_LOGIT])
        users = model.users.get_rows(self._dataset.user_keys, np.zeros(2 * model.rank))[:, : model.rank]

        # The offsets allow for layouts, repeats and users' rates, so only tastes are left in the audience.
        vectors[:, _AUDIENCE_COLUMNS] = 0
        feed, posteriors = self._compute_posteriors(model, vectors)
        factors = center_item_factors(feed, vectors)
        vectors[:, _AUDIENCE_COLUMNS] = self._compute_audience_biases(feed, posteriors, factors, users)
        feed, posteriors = self._compute_posteriors(model, vectors)

        logits = _compute_logits(posteriors, factors, users, self.examples)
        if not self.uses_satisfaction:
            logits[SATISFACTION_TERM] = ALWAYS_SATISFIED_LOGIT
        log_correction = posteriors["log_click_correction"][self.examples.item]
        return compute_log_score(feed.offset, logits, log_correction)

    def compare_losses(self, candidate: Floats, baseline: Floats) -> DevianceComparison:
        """Compare `candidate` with `baseline`, which are results of `compute_item_losses`."""
        gains = 2 * (baseline - candidate)[np.unique(self.examples.item)]
        negligible_deviance = 1 + NEGLIGIBLE_RATE_ERROR**2 * self._successes.sum()
        z = gains.sum() / np.sqrt(gains.var() * len(gains) + negligible_deviance**2)
        return DevianceComparison(float(gains.sum() / self.examples.exposures.sum()), float(z))

    def _compute_posteriors(self, model: ModelArtifact, vectors: Floats) -> tuple[FeedCalibration, Records]:
        feed = calibrate_feed(model, self._counts, vectors, vectors, has_exposures=True)
        if not self.uses_satisfaction:
            feed = replace(feed, head_weight=1.0)
        return feed, compute_posteriors(feed, self._counts, vectors)

    def _compute_audience_biases(
        self, feed: FeedCalibration, posteriors: Records, factors: Floats, users: Floats
    ) -> Floats:
        """Return `_AUDIENCE_COLUMNS` by item, from the mean logits of its training users."""
        training, average = self._training, posteriors["logits"].T
        deviations = _compute_logits(posteriors, factors, users, training) - average[:, training.item]
        shifts = np.zeros_like(average)
        for term, trials in enumerate((training.exposures, training.exposures, training.settled)):
            trial_sums = np.bincount(training.item, trials, len(posteriors)) + 1e-9
            shifts[term] = np.bincount(training.item, trials * deviations[term], len(posteriors)) / trial_sums
        personal_rate, average_rate = (
            compute_click_rate(feed.offset, logits[ITEM_TERM], logits[GATE_TERM])
            for logits in (average + shifts, average)
        )
        click_bias: Floats = np.log(personal_rate / average_rate)
        return np.column_stack([click_bias, shifts[SATISFACTION_TERM]])


def _add_user_rates(
    training: TrainingExamples, validation: TrainingExamples, user_count: int
) -> list[TrainingExamples]:
    """Return both with each user's overall rates in `training` added to the offsets.

    Those rates change no order. Left out, they would reward counters that absorb an item's regular audience.
    """

    def estimate_lifts(successes: Floats, trials: Floats, offset: Floats) -> Floats:
        observed = np.bincount(training.user, successes, user_count)
        expected = np.bincount(training.user, trials * sigmoid(offset), user_count)
        lifts: Floats = (USER_PRIOR_SUCCESSES + observed) / (USER_PRIOR_SUCCESSES + expected)
        return lifts

    def apply_lifts(offset: Floats, lifts: Floats) -> Floats:
        rates: Floats = np.minimum(sigmoid(offset) * lifts, 0.99)
        logits: Floats = logit(rates)
        return logits

    click_lifts = estimate_lifts(training.clicks, training.exposures, training.offset)
    satisfaction_lifts = estimate_lifts(training.satisfied, training.settled, training.satisfaction_offset)
    return [
        replace(
            each,
            offset=apply_lifts(each.offset, click_lifts[each.user]),
            satisfaction_offset=apply_lifts(each.satisfaction_offset, satisfaction_lifts[each.user]),
        )
        for each in (training, validation)
    ]


def _compute_logits(
    posteriors: Records, factors: Floats, users: Floats, examples: TrainingExamples
) -> Floats:
    """Return the logits of `compute_log_score`, with shape [3, examples]."""
    logits: Floats = np.einsum("ntk,nk->tn", factors[examples.item], users[examples.user])
    logits += posteriors["logits"][examples.item].T
    return logits


def _sum_by_item(examples: TrainingExamples, item_count: int) -> DecayedCounts:
    """Return `examples` as the counts of one feed, without decay."""
    columns = (
        _weigh_trials(examples.exposures, examples.offset),
        examples.exposures,
        examples.clicks,
        examples.satisfied,
        _weigh_trials(examples.settled, examples.satisfaction_offset),
    )
    sums = np.zeros((len(columns), HORIZON_COUNT, item_count), np.float32)
    sums[:, LONG_TERM] = [np.bincount(examples.item, values, item_count) for values in columns]
    examined, exposures, clicks, satisfied, settled = sums
    ones = np.ones(item_count, np.float32)
    settled = np.maximum(settled, satisfied)
    return DecayedCounts(
        examined, exposures, clicks, satisfied, settled, ones == 0, satisfied[LONG_TERM], ones, ones
    )


def _weigh_trials(trials: Floats, offset: Floats) -> Floats:
    """Return `trials` in proportion to σ(`offset`), with the same total."""
    weighted: Floats = trials * sigmoid(offset)
    return weighted * (float(trials.sum()) / max(float(weighted.sum()), 1e-30))


def _subsample_examples(examples: TrainingExamples) -> TrainingExamples:
    """Keep about MAX_VALIDATION_EXAMPLES rows, two at a time, so that a click keeps its negative."""
    stride = len(examples) // MAX_VALIDATION_EXAMPLES + 1
    return examples.select_rows(np.arange(len(examples)) // 2 % stride == 0)
