"""The ground truth of a world with sessions: ageing, the intent of a session, and repeats."""

from typing import override

import numpy as np

from unbait.evaluation.simulation.visits import START_TIME, VisitBatch
from unbait.scoring.arrays import Floats, Ints

from .world_config import SessionWorldConfig
from .world_model import WorldVisitorModel

_AGEING_EXPONENT = 0.8
"""Below 1, the decay is a stretched exponential: fast at first, with a long tail."""
_TOPIC_AGEING_SPREAD, _ITEM_AGEING_SPREAD = 0.4, 0.5
"""The standard deviations of the log half-life, between topics and within a topic."""
_EVERGREEN_APPEAL = 0.4
"""Relative to a new item that will age."""
_DAILY_AMPLITUDE, _PEAK_HOUR = 0.7, 15


def compute_daily_quantiles(start: float, end: float, quantiles: Floats) -> Floats:
    """Return `quantiles` of the times from `start` to `end`, under a density that peaks each afternoon."""
    grid = np.linspace(start, end, 100_000)
    density = 1 + _DAILY_AMPLITUDE * np.cos(2 * np.pi * (grid / 3600 - _PEAK_HOUR) / 24)
    cumulative = np.cumsum(density) - density[0]
    times: Floats = np.interp(quantiles, cumulative / cumulative[-1], grid)
    return times


class SessionVisitorModel(WorldVisitorModel):
    """An anonymous session has the long-term preferences of a random user, and a history of its own."""

    def __init__(self, config: SessionWorldConfig, rng: np.random.Generator) -> None:
        super().__init__(config, rng)
        self._session_config, item_count = config, config.items
        self._appeal_noise *= rng.lognormal(0, config.spread, item_count)
        self.published_times = _sample_published_times(config, rng)
        topic_factors = rng.lognormal(0, _TOPIC_AGEING_SPREAD, config.topics)[self.topic]
        item_factors = rng.lognormal(0, _ITEM_AGEING_SPREAD, item_count)
        self._half_lives = config.ageing_hours * 3600 * topic_factors * item_factors
        self.is_evergreen = rng.random(item_count) < config.evergreen

        session_count = -(-config.exposures // (config.slots * config.pages))
        self.is_signed_in = rng.random(session_count) >= config.anonymous
        activity = rng.lognormal(0, 0.7, config.users)
        self.session_users = np.where(
            self.is_signed_in,
            rng.choice(config.users, session_count, p=activity / activity.sum()),
            rng.integers(config.users, size=session_count),
        )
        preferences = self._user_preferences[self.session_users]
        intents = rng.multinomial(1, preferences)
        self.session_topics: Ints = intents.argmax(axis=1)
        self._session_preferences: Floats = (1 - config.intent) * preferences + config.intent * intents

    def compute_age_factors(self, now: float, items: Ints) -> Floats:
        """Return the appeal of `items` at the time `now`, relative to that of a new item."""
        residual = self._session_config.residual
        relative_age = np.maximum(now - self.published_times[items], 0) / self._half_lives[items]
        factors = residual + (1 - residual) * 0.5 ** (relative_age**_AGEING_EXPONENT)
        return np.where(self.is_evergreen[items], _EVERGREEN_APPEAL, factors)

    @override
    def _get_topic_preferences(self, batch: VisitBatch) -> Floats:
        if batch.sessions is None:
            return super()._get_topic_preferences(batch)
        return self._session_preferences[batch.sessions.indexes]

    @override
    def _compute_dynamic_factors(self, batch: VisitBatch, items: Ints) -> Floats:
        config, factors = self._session_config, self.compute_age_factors(batch.timestamps[0], items)
        if batch.history is None:
            return factors
        cells = np.arange(len(batch.users))[:, None], items
        fatigue_factors = (1 - config.fatigue) ** batch.history.skips[cells]
        product: Floats = (
            factors * fatigue_factors * np.where(batch.history.is_opened[cells], config.reread, 1)
        )
        return product


def _sample_published_times(config: SessionWorldConfig, rng: np.random.Generator) -> Floats:
    archive_count = int(config.archive * config.items)
    archive_start, end = START_TIME - config.archive_hours * 3600, START_TIME + config.hours * 3600
    archive_times = compute_daily_quantiles(archive_start, START_TIME, rng.random(archive_count))
    later_times = compute_daily_quantiles(START_TIME, end, rng.random(config.items - archive_count))
    return np.sort(np.concatenate([archive_times, later_times])).round()
