"""The counter-only policies that unbait is compared with, and an oracle.

They get two advantages that no real site has: the true position curve, where it helps them, and every
satisfaction without delay.
"""

from itertools import product
from typing import Literal, override

import numpy as np

from unbait.evaluation.simulation.policy import RankingPolicy
from unbait.evaluation.simulation.site import SimulatedSite
from unbait.evaluation.simulation.visits import Slates, VisitBatch, VisitResponses
from unbait.scoring import wilson_interval
from unbait.scoring.arrays import Floats

from .age_discount import TUNED_REPEAT_SETTINGS, TUNED_SETTINGS, AgeDiscountPolicy

RewardSignal = Literal["clicks", "satisfied"]

STDDEV_SCALES = {"Thompson": 1.0, "narrow Thompson": 0.25}
"""Standard Thompson sampling over-explores many short-lived items. unbait scales its noise down, so the
baselines may too."""
PRIOR_SUCCESSES = (1, 3, 10)
PRIOR_MEAN_SCALES = (1, 0.5)
DRIFT_HALF_LIFE_BATCHES = 25


class SuccessRatePolicy(RankingPolicy):
    """Ranks by successes per exposure, with unexposed items first."""

    def __init__(self, site: SimulatedSite, signal: RewardSignal) -> None:
        super().__init__(site)
        self._signal = signal
        self._rng = np.random.default_rng([site.seed, 3])
        self._trials, self._successes = np.zeros((2, len(site.catalog)))

    def compute_scores(self, batch: VisitBatch, successes: Floats, trials: Floats) -> Floats:
        """Score the active items from their counts, shape [item]. Returns shape [item] or [visit, item]."""
        return (successes + 1e-9) / (trials + 1e-9)

    @override
    def select_slates(self, batch: VisitBatch) -> Slates:
        items = batch.active_items
        scores = self.compute_scores(batch, self._successes[items], self._trials[items])
        tie_breakers = self._rng.random((len(batch.users), len(items))) * 1e-12
        return Slates(items[np.argsort(-(scores + tie_breakers))[:, : self.site.slot_count]])

    @override
    def observe_responses(self, batch: VisitBatch, slates: Slates, responses: VisitResponses) -> None:
        rewards = responses.clicked if self._signal == "clicks" else responses.satisfied
        np.add.at(self._trials, slates.items, self._get_exposure_weights(batch, slates))
        np.add.at(self._successes, slates.items, rewards)

    def _get_exposure_weights(self, batch: VisitBatch, slates: Slates) -> Floats:
        return np.ones(slates.items.shape)


class WilsonPolicy(SuccessRatePolicy):
    """Ranks by the lower bound of the Wilson interval."""

    @override
    def compute_scores(self, batch: VisitBatch, successes: Floats, trials: Floats) -> Floats:
        """Return the Wilson lower bound of `successes` over `trials`, with shape [items]."""
        lower: Floats = wilson_interval(successes, trials).lower
        return lower


class ThompsonPolicy(SuccessRatePolicy):
    """Beta-Bernoulli Thompson sampling on position-weighted counts.

    The prior has `prior_successes` pseudo-successes, and a mean of `prior_mean_scale` times the pooled rate.
    A sample has `stddev_scale` times the posterior's standard deviation. Counts halve every
    `half_life_batches`.
    """

    def __init__(
        self,
        site: SimulatedSite,
        signal: RewardSignal,
        stddev_scale: float,
        prior_successes: float,
        prior_mean_scale: float,
        half_life_batches: float,
    ) -> None:
        super().__init__(site, signal)
        self._variance_scale = stddev_scale**2
        self._prior_successes, self._prior_mean_scale = prior_successes, prior_mean_scale
        self._decay = 0.5 ** (1 / half_life_batches)

    @override
    def compute_scores(self, batch: VisitBatch, successes: Floats, trials: Floats) -> Floats:
        """Sample the Beta posterior of `successes` over `trials`, with shape [visits, items]."""
        pooled_rate = (self._successes.sum() + 0.1) / (self._trials.sum() + 1)
        prior_mean = self._prior_mean_scale * min(pooled_rate, 0.9)
        alpha = successes + self._prior_successes
        beta = np.maximum(trials - successes, 0) + self._prior_successes * (1 / prior_mean - 1)
        shape = len(batch.users), len(trials)
        return self._rng.beta(alpha / self._variance_scale, beta / self._variance_scale, shape)

    @override
    def observe_responses(self, batch: VisitBatch, slates: Slates, responses: VisitResponses) -> None:
        self._trials *= self._decay
        self._successes *= self._decay
        super().observe_responses(batch, slates, responses)

    @override
    def _get_exposure_weights(self, batch: VisitBatch, slates: Slates) -> Floats:
        return self.site.get_examination(batch)


class OraclePolicy(SuccessRatePolicy):
    """Ranks by each user's true probability of a satisfied click."""

    @override
    def compute_scores(self, batch: VisitBatch, successes: Floats, trials: Floats) -> Floats:
        """Return the true rate of satisfied clicks for `batch`, with shape [visits, items]."""
        click, satisfaction = self.site.visitor_model.compute_probabilities(batch, batch.active_items)
        return click * satisfaction


def build_baseline_policies(site: SimulatedSite) -> dict[str, list[RankingPolicy]]:
    """Return, by name, each baseline for `site` with one policy for each hyperparameter setting."""
    half_lives = (np.inf, DRIFT_HALF_LIFE_BATCHES) if site.has_drift else (np.inf,)
    settings = list(product(PRIOR_SUCCESSES, PRIOR_MEAN_SCALES, half_lives))
    signals: list[RewardSignal] = ["clicks", "satisfied"] if site.tracking.sample_signal else ["clicks"]
    policies: dict[str, list[RankingPolicy]] = {"click rate": [SuccessRatePolicy(site, "clicks")]}
    for signal in signals:
        policies[f"Wilson on {signal}"] = [WilsonPolicy(site, signal)]
        if site.catalog.published_times is not None:
            continue  # The sampler with an age discount generalises these, whose grid takes a minute to run.
        for name, stddev_scale in STDDEV_SCALES.items():
            policies[f"{name} on {signal}"] = [
                ThompsonPolicy(site, signal, stddev_scale, *setting) for setting in settings
            ]
    if site.catalog.published_times is not None:
        for name, tuned in (("age", TUNED_SETTINGS), ("age and repeats", TUNED_REPEAT_SETTINGS)):
            policies[f"Thompson with {name}"] = [AgeDiscountPolicy(site, each) for each in tuned.values()]
    policies["oracle"] = [OraclePolicy(site, "satisfied")]
    return policies
