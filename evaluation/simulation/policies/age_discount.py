"""The strongest counter-only policy for a site whose items age: Thompson sampling with an age discount."""

from typing import NamedTuple, override

import numpy as np

from unbait.evaluation.simulation.policy import RankingPolicy
from unbait.evaluation.simulation.site import SimulatedSite
from unbait.evaluation.simulation.visits import START_TIME, Slates, VisitBatch, VisitResponses
from unbait.scoring.arrays import Floats, Ints

_CANDIDATES_PER_SLOT = 10
"""Only the items with the highest upper bounds are sampled, which saves most of an episode's time."""


class AgeDiscountSettings(NamedTuple):
    prior_successes: float = 2.0
    prior_mean_scale: float = 0.7
    """The prior mean, relative to the pooled rate."""
    stddev_scale: float = 0.25
    """The standard deviation of a sample, relative to the posterior's."""
    discount_hours: float = 24.0
    gravity: float = 1.5
    """The discount is (1 + age / discount_hours) ** -gravity."""
    forgetting_hours: float = 24.0
    """The half-life of the counts."""
    trial_discount: float = 1.0
    """An exposure's weight has the discount to this power: at 1, counts are judged by the age at exposure."""
    opened_factor: float = 1.0
    """Multiplies the score of an item that the visitor has opened. At 1, no list is personal."""
    skip_factor: float = 1.0
    """Multiplies the score once for each examined exposure to the visitor without a click."""


TUNED_SETTINGS = {
    "news": AgeDiscountSettings(1.4, 1, 0.22, 27, 0.65, 72, 0.7),
    "shop": AgeDiscountSettings(1.4, 1, 0.3, 24, 0.03, 1_000, 1),
}
TUNED_REPEAT_SETTINGS = {
    "news": AgeDiscountSettings(1.2, 1, 0.16, 27, 0.48, 72, 0.7, opened_factor=0.1, skip_factor=0.61),
    "shop": TUNED_SETTINGS["shop"]._replace(opened_factor=0.5, skip_factor=0.8),
}
"""By world, tuned on seeds below 100 with `benchmarks.quality.closed_loop_tuning`."""


class AgeDiscountPolicy(RankingPolicy):
    """Ranks by a Gamma-Poisson sample of each item's rate, times a discount for its age.

    It counts satisfied clicks if the site reports them, else clicks, against the true position curves.
    """

    def __init__(self, site: SimulatedSite, settings: AgeDiscountSettings) -> None:
        super().__init__(site)
        if site.catalog.published_times is None:
            raise ValueError("an age discount needs site.catalog.published_times, got None")
        self._published_times, self._settings = site.catalog.published_times, settings
        self._rng = np.random.default_rng([site.seed, 3])
        self._trials, self._successes = np.zeros((2, len(site.catalog)))
        self._last_time = START_TIME

    @override
    def select_slates(self, batch: VisitBatch) -> Slates:
        settings, items = self._settings, batch.active_items
        prior_mean = settings.prior_mean_scale * (self._successes.sum() + 0.1) / (self._trials.sum() + 1)
        shape = self._successes[items] + settings.prior_successes
        rate = self._trials[items] + settings.prior_successes / prior_mean
        scales = self._compute_discounts(batch, items) / rate
        upper_bounds = scales * (shape + 3 * settings.stddev_scale * np.sqrt(shape))
        candidates = np.argsort(-upper_bounds)[: _CANDIDATES_PER_SLOT * self.site.slot_count]
        items, size = items[candidates], (len(batch.users), len(candidates))
        scores = scales[candidates] * self._rng.standard_gamma(
            shape[candidates] / settings.stddev_scale**2, size
        )
        if batch.history:
            scores *= np.where(batch.history.is_opened[:, items], settings.opened_factor, 1)
            scores *= settings.skip_factor ** batch.history.skips[:, items]
        return Slates(items[np.argsort(-scores)[:, : self.site.slot_count]])

    @override
    def observe_responses(self, batch: VisitBatch, slates: Slates, responses: VisitResponses) -> None:
        settings, now = self._settings, float(batch.timestamps[0])
        decay = 0.5 ** ((now - self._last_time) / 3600 / settings.forgetting_hours)
        self._trials *= decay
        self._successes *= decay
        self._last_time = now
        weights = self._compute_discounts(batch, slates.items) ** settings.trial_discount
        if batch.history:
            weights *= settings.skip_factor ** np.take_along_axis(batch.history.skips, slates.items, axis=1)
        np.add.at(self._trials, slates.items, weights * self.site.get_examination(batch))
        rewards = responses.satisfied if self.site.tracking.sample_signal else responses.clicked
        np.add.at(self._successes, slates.items, rewards)

    def _compute_discounts(self, batch: VisitBatch, items: Ints) -> Floats:
        age_hours = (batch.timestamps[0] - self._published_times[items]) / 3600
        discounts: Floats = (1 + age_hours / self._settings.discount_hours) ** -self._settings.gravity
        return discounts
