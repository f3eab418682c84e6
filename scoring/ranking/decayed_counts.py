"""Converts a feed's counters to the decayed, position-weighted counts that the score uses."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from unbait.scoring.arrays import Floats, Ints, Mask, Records
from unbait.scoring.counters import (
    AGED_HORIZONS,
    CLICKS,
    DECAYED_COLUMN_COUNT,
    EXPOSURES,
    LIFETIME,
    LONG_TERM,
    PRE_REWRITE,
    RECENT,
    SATISFIED,
    SHORT_TERM,
    SHORT_TERM_HALF_LIFE,
    SQUARED,
    STATED_CLICKS,
    STATED_EXPOSURES,
    STATED_SATISFIED,
    UNLINKED_CLICKS,
    UNLINKED_EXPOSURES,
    UNLINKED_SATISFIED,
    UNRATED,
    compute_decayed_sums,
    compute_mean_age_terms,
    get_first_times,
    get_horizon_half_lives,
)
from unbait.scoring.effects.age import bound_publication_times, compute_age_factors
from unbait.scoring.effects.feed_effects import FeedEffects
from unbait.scoring.linkage import (
    admit_plausible,
    admit_unlinked,
    measure_linkage,
    weigh_unrated,
    weigh_unrated_by_item,
)
from unbait.scoring.model import ModelArtifact
from unbait.scoring.position_bias import normalize_position_curve
from unbait.scoring.statistics.intervals import Interval, wilson_interval

MAX_SAMPLE_ITEMS = 50_000
"""A larger feed estimates its averages from a sample of at most this many items."""
EXPIRY_HALF_LIVES = 4
"""After this many half-lives, an event's weight counts as negligible."""
FRESH_EVENTS_PER_ITEM, MAX_FRESH_EVENTS_PER_ITEM, MAX_FRESH_ITEMS = 20, 1000, 100
"""Lifetime counts stay in use until the feed has had about FRESH_EVENTS_PER_ITEM new events for each item."""


class _ColumnSums(NamedTuple):
    """Decayed sums by [horizon, item]. The fields after `exposures` are the `_SUMMED_COLUMNS`, in order."""

    examined: Floats
    exposures: Floats
    clicks: Floats
    satisfied: Floats
    unlinked_exposures: Floats
    unlinked_clicks: Floats
    unlinked_satisfied: Floats
    stated_exposures: Floats
    stated_clicks: Floats
    stated_satisfied: Floats
    unrated: Floats

    @property
    def linkable_exposures(self) -> Floats:
        return np.maximum(self.exposures - self.unlinked_exposures - self.stated_exposures, 0)

    @property
    def linked_clicks(self) -> Floats:
        return np.maximum(self.clicks - self.stated_clicks, 0)


_SUMMED_COLUMNS = [
    *(CLICKS, SATISFIED),
    *(UNLINKED_EXPOSURES, UNLINKED_CLICKS, UNLINKED_SATISFIED),
    *(STATED_EXPOSURES, STATED_CLICKS, STATED_SATISFIED, UNRATED),
]


class DecayedCounts(NamedTuple):
    """The successes and trials of each item's click rate and satisfaction rate, by [horizon, item]."""

    examined: Floats
    """Exposures, each weighted by its position and by the age factor at its time."""
    exposures: Floats
    clicks: Floats
    satisfied: Floats
    settled: Floats
    """Clicks whose outcome is known. The satisfaction of a very recent click may still arrive."""
    predates_onset: Mask
    """By item: whether it has clicks from before the feed reported satisfaction. For such an item,
    `satisfied` and `settled` hold only a short horizon's counts."""
    reported_satisfied: Floats
    """By item: the long-term satisfactions, whether or not it predates the onset."""
    age_factor: Floats
    """By item: the age factor now."""
    mean_age_factor: Floats
    """By item: the mean age factor of the long-term exposures."""


@dataclass(frozen=True)
class CounterWeighting:
    """The weights with which one feed reads its counters at the event time `now`. Times are in seconds."""

    now: float
    half_life: float
    position_curve: Floats
    satisfaction_delay: float = 0.0
    satisfaction_onset: float = 0.0
    has_exposures: bool = True
    lifetime_weight: float = 0.0
    """The share of the decay that is undone, because too few new events have replaced the old ones."""
    click_linkage: float = 0.0
    satisfaction_linkage: float = 0.0
    unrated_weight: float = 0.0
    """How far the satisfaction for `counts` events without `satisfied` is reported in other events."""
    effects: FeedEffects = field(default_factory=FeedEffects)

    @classmethod
    def from_counters(cls, model: ModelArtifact, counters: Records, half_life: float) -> CounterWeighting:
        """Fit the weighting to all the `counters` of one feed."""
        return sample_feed(model, counters, half_life).weighting

    def compute_counts(self, counters: Records, published: Floats | None = None) -> DecayedCounts:
        """Return the counts of the items with these `counters` and publication times, where 0 is unknown."""
        return self._convert_sums(counters, published, self._sum_columns(counters))

    def predates_satisfaction_onset(self, counters: Records) -> Mask:
        """Return which items' decayed sums still hold clicks from before the feed reported satisfaction."""
        is_recent = self.now - self.satisfaction_onset <= EXPIRY_HALF_LIVES * self.half_life
        predates: Mask = (
            is_recent & (get_first_times(counters) < self.satisfaction_onset) & (counters["newest"] > 0)
        )
        return predates

    def compute_click_rate_interval(self, counters: Records, confidence: float = 0.95) -> Interval:
        """Return the Wilson interval for each click rate in the best position, at the effective sample size.

        With decay d and position weight w, the clicks' variance is r·Σd²w − r²·Σd²w². The effective
        size is that of the binomial sample whose rate has the same variance.
        """
        curve = self.position_curve / self.position_curve.max()
        weights = np.zeros((3, DECAYED_COLUMN_COUNT))
        weights[0, EXPOSURES], weights[1, EXPOSURES] = curve, curve**2
        weights[2, [CLICKS, UNLINKED_CLICKS]] = 1
        sums = compute_decayed_sums(counters, self.now, self.half_life, weights)
        examined, squared, clicks = sums.astype(float)
        rate = np.minimum(clicks[LONG_TERM] / np.maximum(examined[LONG_TERM], 1e-30), 1)
        clipped_rate = np.minimum(rate, 0.8)  # Near 1, the rate is a poor estimate of its own variance.
        variance = np.maximum(examined[SQUARED] - clipped_rate * squared[SQUARED], 1e-30)
        size = np.where(
            examined[SQUARED] > 1e-12, examined[LONG_TERM] ** 2 * (1 - clipped_rate) / variance, 0
        )
        return wilson_interval(rate * size, size, confidence)

    def _sum_columns(self, counters: Records) -> Floats:
        """Return decayed sums by [field of `_ColumnSums`, horizon, item]."""
        weights = np.zeros((len(_ColumnSums._fields), DECAYED_COLUMN_COUNT))
        weights[0, EXPOSURES], weights[1, EXPOSURES] = self.position_curve, 1
        weights[np.arange(2, len(weights)), _SUMMED_COLUMNS] = 1
        return compute_decayed_sums(counters, self.now, self.half_life, weights)

    def _interpolate_long_term(self, counters: Records, sums: Floats) -> Floats:
        """Return the long-term `sums`, moved towards the lifetime sums by `lifetime_weight`."""
        # A response later than the feed's clock decays its item's sums further than the others'.
        lead_seconds = np.maximum(counters["newest"] - SHORT_TERM_HALF_LIFE - self.now, 0)
        extra_decay = np.exp2(-np.minimum(lead_seconds / self.half_life, 60))
        restored = (1 - (1 - self.lifetime_weight) * extra_decay).astype(np.float32)
        long_term: Floats = sums[:, LONG_TERM] + restored * np.maximum(
            sums[:, LIFETIME] - sums[:, LONG_TERM], 0
        )
        return long_term

    def _restore_lifetime(self, counters: Records, sums: Floats) -> _ColumnSums:
        """Apply `lifetime_weight` to `sums`, in place. The pre-rewrite sums keep their share."""
        long_term = self._interpolate_long_term(counters, sums)
        pre_rewrite_share = np.minimum(sums[:, PRE_REWRITE] / np.maximum(sums[:, LONG_TERM], 1e-30), 1)
        sums[:, PRE_REWRITE], sums[:, LONG_TERM] = long_term * pre_rewrite_share, long_term
        return _ColumnSums(*sums)

    def _weigh_by_age(
        self, counters: Records, published: Floats | None, sums: Floats
    ) -> tuple[Floats, Floats]:
        """Multiply the examined `sums`, in place, by their mean age factors.

        Return each item's age factor now, and its examined long-term sum from before the multiplication.
        """
        unweighted = self._interpolate_long_term(counters, sums[:1])[0]
        if not self.effects.has_ageing:
            return np.ones(len(counters), np.float32), unweighted
        weights, oldest = self.effects.age_weights, counters["oldest"]
        start = oldest if published is None else bound_publication_times(published, oldest)
        start = np.where(start != 0, start, self.now)
        factors = np.empty(sums.shape[1:], np.float32)
        factors[AGED_HORIZONS] = compute_age_factors(
            weights, oldest - start, compute_mean_age_terms(counters)
        )
        factors[[SQUARED, PRE_REWRITE]] = factors[LONG_TERM]
        factors[SHORT_TERM] = compute_age_factors(weights, counters["shown"] - start)
        sums[0] *= factors
        return compute_age_factors(weights, self.now - start), unweighted

    def _convert_sums(self, counters: Records, published: Floats | None, sums: Floats) -> DecayedCounts:
        """Apply age, `lifetime_weight` and the rules of linkage.py to `sums`, which are overwritten."""
        age_factor, unweighted = self._weigh_by_age(counters, published, sums)
        restored = self._restore_lifetime(counters, sums)
        mean_age_factor = (restored.examined[LONG_TERM] + 1e-9) / (unweighted + 1e-9)
        return DecayedCounts(*self._admit_responses(counters, restored), age_factor, mean_age_factor)

    def _fit_activity(self, counters: Records, sums: Floats) -> Self:
        """Return a copy with `lifetime_weight` and `has_exposures` estimated from a feed's `sums`."""
        long_term = _ColumnSums(*self._interpolate_long_term(counters, sums))
        lifetime = _ColumnSums(*sums[:, LIFETIME])
        fresh_events = long_term.exposures + (long_term.clicks + long_term.unlinked_clicks)
        fresh_count = np.minimum(fresh_events, MAX_FRESH_EVENTS_PER_ITEM).sum()
        lifetime_clicks = lifetime.clicks + lifetime.unlinked_clicks
        item_count = int(np.count_nonzero(lifetime.exposures + lifetime_clicks))
        required_count = FRESH_EVENTS_PER_ITEM * min(max(item_count, 1), MAX_FRESH_ITEMS)
        # Lifetime sums would keep the clicks from before an onset as unsatisfied ones for ever.
        fitted_weight = 0.0 if self.satisfaction_onset else self.effects.lifetime_weight
        return replace(
            self,
            lifetime_weight=max(float(np.exp(-fresh_count / required_count)), fitted_weight),
            has_exposures=bool(
                lifetime.exposures.sum() > lifetime_clicks.sum() / 10
                or np.count_nonzero(lifetime.exposures) >= item_count / 2
            ),
        )

    def _fit_linkage(self, counters: Records, all_sums: Floats) -> Self:
        """Return a copy with both linkages and `unrated_weight` estimated from a feed's sums."""
        sums = _ColumnSums(*self._interpolate_long_term(counters, all_sums))
        linked_satisfied = np.maximum(sums.satisfied - sums.stated_satisfied, 0)
        satisfaction_linkage = measure_linkage(linked_satisfied, sums.unlinked_satisfied, sums.linked_clicks)
        satisfied = sums.satisfied + (1 - satisfaction_linkage) * sums.unlinked_satisfied
        return replace(
            self,
            click_linkage=measure_linkage(sums.linked_clicks, sums.unlinked_clicks, sums.linkable_exposures),
            satisfaction_linkage=satisfaction_linkage,
            unrated_weight=weigh_unrated(sums.clicks + sums.unlinked_clicks, sums.unrated, satisfied),
        )

    def _admit_responses(
        self, counters: Records, sums: _ColumnSums
    ) -> tuple[Floats, Floats, Floats, Floats, Floats, Mask, Floats]:
        """Apply linkage.py to clicks, then to satisfactions. Return the first fields of `DecayedCounts`."""
        examined, exposures, unlinked_clicks = sums.examined, sums.exposures, sums.unlinked_clicks
        if self.has_exposures:
            admitted = admit_unlinked(
                unlinked_clicks[LONG_TERM],
                exposures[LONG_TERM],
                sums.unlinked_exposures[LONG_TERM],
                sums.linkable_exposures[LONG_TERM],
                self.click_linkage,
            )
            unlinked_clicks = unlinked_clicks * admitted.successes
            clicks = sums.clicks + unlinked_clicks
            plausible = admit_plausible(clicks[LONG_TERM], exposures[LONG_TERM] * admitted.trials)
            examined = examined * admitted.trials * plausible.trials
            exposures = exposures * admitted.trials * plausible.trials
            clicks = clicks * plausible.successes
        else:
            clicks = sums.clicks + unlinked_clicks

        satisfied, settled = self._admit_satisfactions(counters, sums, unlinked_clicks)
        reported_satisfied = satisfied[LONG_TERM]
        if (predates := self.predates_satisfaction_onset(counters)).any():
            recent_expiry = EXPIRY_HALF_LIVES * get_horizon_half_lives(self.half_life)[RECENT]
            horizon = RECENT if self.now - self.satisfaction_onset > recent_expiry else SHORT_TERM
            satisfied = np.where(predates, satisfied[horizon], satisfied)
            settled = np.where(predates, settled[horizon], settled)
        return examined, exposures, clicks, satisfied, settled, predates, reported_satisfied

    def _admit_satisfactions(
        self, counters: Records, sums: _ColumnSums, unlinked_clicks: Floats
    ) -> tuple[Floats, Floats]:
        """Return satisfied and settled clicks, given the `unlinked_clicks` that were admitted."""
        rated = np.maximum(sums.clicks - sums.unrated, 0) + unlinked_clicks
        unrated = sums.unrated * weigh_unrated_by_item(
            self.unrated_weight, rated[LONG_TERM], sums.stated_satisfied[LONG_TERM]
        )
        trials = rated + unrated
        # Readings in excess of clicks are visits from outside the feed, and count as trials too.
        readings = np.maximum(counters["reading"][:, 0], 1)
        clicks_per_visit = np.minimum((counters["total"][:, CLICKS] + 1) / readings, 1).astype(np.float32)
        unlinked = sums.unlinked_satisfied * clicks_per_visit
        linked_clicks = sums.linked_clicks
        admitted = admit_unlinked(
            unlinked[LONG_TERM],
            trials[LONG_TERM],
            unlinked_clicks[LONG_TERM] + unrated[LONG_TERM],
            linked_clicks[LONG_TERM],
            self.satisfaction_linkage,
        )
        satisfied = sums.satisfied + unlinked * admitted.successes
        plausible = admit_plausible(satisfied[LONG_TERM], trials[LONG_TERM] * admitted.trials)

        # The short-term sum spans its half-life / ln 2 seconds, of which the last delay is still pending.
        pending_share = min(1.0, self.satisfaction_delay * 0.693 / SHORT_TERM_HALF_LIFE)
        trials = trials - pending_share * (linked_clicks[SHORT_TERM] + unlinked_clicks[SHORT_TERM])
        satisfied = satisfied * plausible.successes
        return satisfied, np.maximum(trials * admitted.trials * plausible.trials, satisfied)


class FeedSample(NamedTuple):
    """A feed's weighting, and the counts of the items that it was fitted to."""

    weighting: CounterWeighting
    rows: Ints
    """Every `stride`-th row that has events."""
    stride: int
    counts: DecayedCounts


def sample_feed(
    model: ModelArtifact, counters: Records, half_life: float, published: Floats | None = None
) -> FeedSample:
    """Fit a weighting to up to MAX_SAMPLE_ITEMS of a feed's `counters`. `half_life` is in seconds."""
    now, active_rows = _read_clock(counters), np.flatnonzero(counters["newest"] > 0)
    stride = len(active_rows) // MAX_SAMPLE_ITEMS + 1
    rows = active_rows[::stride]
    sampled = counters.take(rows)
    band_exposures = sampled["total"][:, EXPOSURES].sum(axis=0, dtype=float)
    effects = model.effects
    curve = normalize_position_curve(effects.position_curve, band_exposures)
    weighting = CounterWeighting(
        now, half_life, curve, model.satisfaction_delay, model.satisfaction_onset, effects=effects
    )

    sums = weighting._sum_columns(sampled)
    weighting = weighting._fit_activity(sampled, sums)._fit_linkage(sampled, sums)
    counts = weighting._convert_sums(sampled, None if published is None else published[rows], sums)
    return FeedSample(weighting, rows, stride, counts)


def _read_clock(counters: Records) -> float:
    """Return the time of the newest exposure, or of the newest event if few items have exposures."""
    exposure_times, event_times = counters["shown"], counters["newest"]
    has_exposures = 10 * np.count_nonzero(exposure_times) > np.count_nonzero(event_times)
    return float((exposure_times if has_exposures else event_times).max(initial=0))
