"""Fits the `FeedEffects` of every feed in a training's outcomes."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from unbait.scoring.arrays import Floats, Ints, Mask, Records
from unbait.scoring.counters import BAND_START_POSITIONS, DEFAULT_POSITION_CURVE, get_position_bands
from unbait.scoring.effects.age import bound_publication_times, compute_age_factors
from unbait.scoring.effects.feed_effects import FeedEffects
from unbait.scoring.effects.repeats import (
    CLICKED_LEVEL,
    DEFAULT_REPEAT_FACTORS,
    REPEAT_LEVEL_COUNT,
    classify_outcomes,
)
from unbait.scoring.position_bias import BAND_COUNT, normalize_position_curve

from .age_curve import build_age_factor, fit_age_weights
from .forgetting import fit_forgetting
from .poisson import ClickObservations, Factor, fit_log_factors, sample_items

MAX_LAYOUTS = 12
"""A feed's most common layouts get a curve each. The others share one."""
MAX_ITEM_CLICKS = 5_000.0
MAX_FEED_OUTCOMES = 300_000
MAX_REPEATS = 12
"""A visitor's later outcomes for an item are ignored, so that no one visitor shapes the effects."""
PERIOD_COUNT, DEPTH_COUNT = 12, 6

_LOG_POSITIONS = np.log(np.maximum(BAND_START_POSITIONS, 1))
CURVE_COVARIANCE = np.outer(_LOG_POSITIONS, _LOG_POSITIONS) / 4 + np.eye(BAND_COUNT) / 50
"""The prior on a log position curve: another exponent of the power law, and small deviations from it."""


class ExposureCircumstances(NamedTuple):
    """What is known of each outcome before its response. `items` are indexes."""

    items: Ints
    ages: Floats
    repeat_levels: Ints
    depths: Ints
    """The number of earlier outcomes of the same visitor."""
    is_capped: Mask
    """Whether MAX_REPEATS or more of those were of the same item."""


class FittedEffects(NamedTuple):
    """The effects by feed key, and the position curve for a feed that has none."""

    feeds: dict[int, FeedEffects]
    position_curve: Floats


class OutcomeWeights(NamedTuple):
    """What the effects multiply each outcome's click rate by."""

    actual: Floats
    """Position in its layout × age × repeats."""
    counted: Floats
    """Position in any layout × age, which is all that the counters can apply."""


def describe_circumstances(outcomes: Records, published: Mapping[int, float]) -> ExposureCircumstances:
    """`outcomes` are in time order. An item that `published` lacks dates from its first outcome."""
    keys, items = np.unique(outcomes["item"], return_inverse=True)
    first_times = np.zeros(len(keys))
    first_times[items[::-1]] = outcomes["time"][::-1]
    publication_times = np.array([published.get(key, 0.0) for key in keys.tolist()], float)
    ages = outcomes["time"] - bound_publication_times(publication_times, first_times)[items]
    repeat_levels, depths, repeat_counts = classify_outcomes(outcomes)
    return ExposureCircumstances(items, ages, repeat_levels, depths, repeat_counts >= MAX_REPEATS)


def fit_effects(
    outcomes: Records, circumstances: ExposureCircumstances, relative_rates: Floats, half_life: float
) -> FittedEffects:
    """`relative_rates` is each outcome's click rate for its user, over that for the average user."""
    is_capped, bands = circumstances.is_capped, get_position_bands(outcomes["position"])
    exposures = outcomes["exposures"] * ~is_capped
    clicks = np.minimum(outcomes["clicks"], exposures)
    observations = ClickObservations(circumstances.items, exposures * relative_rates, clicks)
    feed_keys, feed_index = np.unique(outcomes["feed"], return_inverse=True)
    prior_curve = DEFAULT_POSITION_CURVE
    if len(feed_keys) > 1:
        prior_curve = _fit_pooled_curve(observations, feed_index, bands)

    feeds: dict[int, FeedEffects] = {}
    for index, key in enumerate(feed_keys.tolist()):
        if not len(in_feed := np.flatnonzero((feed_index == index) & ~is_capped)):
            continue
        rows = in_feed[exposures[in_feed] > 0]
        if clicks[rows].sum() * 10 <= outcomes["clicks"][in_feed].sum():
            feeds[key] = _fit_unexposed_feed(
                outcomes[in_feed], circumstances.items[in_feed], prior_curve, half_life
            )
            continue
        rows = rows[sample_items(circumstances.items[rows], MAX_FEED_OUTCOMES)]
        feeds[key] = _fit_feed(
            outcomes.take(rows),
            ExposureCircumstances._make(values[rows] for values in circumstances),
            ClickObservations._make(values[rows] for values in observations),
            prior_curve,
            half_life,
        )
    curve = prior_curve if len(feeds) != 1 else next(iter(feeds.values())).position_curve
    return FittedEffects(feeds, (curve / curve[1]).astype(np.float32))


def weigh_outcomes(
    outcomes: Records, circumstances: ExposureCircumstances, effects: FittedEffects
) -> OutcomeWeights:
    """Apply `effects`, which may have been fitted to other outcomes."""
    weights = OutcomeWeights(*np.ones((2, len(outcomes))))
    feed_keys = outcomes["feed"].copy()
    for key in np.unique_counts(feed_keys).values.tolist():
        rows = np.flatnonzero(feed_keys == key)
        feed = effects.feeds.get(key) or FeedEffects(effects.position_curve)
        positions, layouts, exposures = (outcomes[name][rows] for name in ("position", "layout", "exposures"))
        bands = get_position_bands(positions)
        curve = normalize_position_curve(feed.position_curve, np.bincount(bands, exposures, BAND_COUNT))
        layout_factors = feed.weigh_positions(positions, layouts) / feed.position_curve[bands]
        counted = curve[bands] * compute_age_factors(feed.age_weights, circumstances.ages[rows])
        weights.counted[rows] = counted
        weights.actual[rows] = (
            counted * layout_factors * feed.repeat_factors[circumstances.repeat_levels[rows]]
        )
    is_capped = circumstances.is_capped
    weights.counted[is_capped] = weights.actual[is_capped]  # The counters leave out most of these.
    return weights


def _fit_pooled_curve(observations: ClickObservations, feed_index: Ints, bands: Ints) -> Floats:
    """Return one position curve for all feeds, which is the prior mean of each feed's."""
    pairs = observations.items * (feed_index.max() + 1) + feed_index
    expected = observations.expected * DEFAULT_POSITION_CURVE[bands] * (bands > 0)
    pooled = ClickObservations(pairs, expected, observations.clicks * (bands > 0))
    [log_deviation] = fit_log_factors(pooled, [Factor(bands, CURVE_COVARIANCE)], 0, MAX_ITEM_CLICKS)[0]
    curve: Floats = DEFAULT_POSITION_CURVE * np.exp(log_deviation)
    return curve


def _fit_unexposed_feed(outcomes: Records, items: Ints, prior_curve: Floats, half_life: float) -> FeedEffects:
    """With clicks alone there are no rates, so only forgetting is fitted."""
    observations = ClickObservations(items, outcomes["exposures"], outcomes["clicks"])
    lifetime_weight, recent_weight = fit_forgetting(observations, outcomes["time"], half_life, False)
    return FeedEffects(prior_curve, lifetime_weight=lifetime_weight, recent_weight=recent_weight)


def _fit_feed(
    outcomes: Records,
    circumstances: ExposureCircumstances,
    observations: ClickObservations,
    prior_curve: Floats,
    half_life: float,
) -> FeedEffects:
    exposures, bands = outcomes["exposures"].copy(), get_position_bands(outcomes["position"])
    band_exposures = np.bincount(bands, exposures, BAND_COUNT)
    prior_curve = normalize_position_curve(prior_curve, band_exposures)
    layout_keys, position = _build_position_factor(outcomes["layout"], bands, exposures)
    age, period = build_age_factor(circumstances.ages), _build_period_factor(exposures)
    repeats = Factor(circumstances.repeat_levels, _build_repeat_covariance(), np.log(DEFAULT_REPEAT_FACTORS))
    depth = _build_depth_factor(circumstances.depths, outcomes["user"] == 0)

    # 1. Positions and repeats, from differences within an item, at equal age.
    positioned = observations._replace(expected=observations.expected * prior_curve[bands])
    log_position, log_repeats, log_depth, *_ = fit_log_factors(
        positioned, [position, repeats, depth, age._replace(mean=0.0), period], 0, MAX_ITEM_CLICKS
    ).log_factors
    curves = prior_curve * np.exp(log_position.reshape(-1, BAND_COUNT))
    cell_exposures = np.bincount(position.levels, exposures, curves.size).reshape(curves.shape)
    curves /= (curves * cell_exposures).sum() / exposures.sum()
    layout_shares = cell_exposures + cell_exposures.sum(axis=1, keepdims=True) / exposures.sum()
    position_curve = np.average(curves, axis=0, weights=layout_shares)
    repeat_factors = np.exp(log_repeats)
    weights = curves.ravel()[position.levels] * repeat_factors[repeats.levels]

    # 2. Age, given those.
    expected = observations.expected * weights * np.exp(log_depth)[depth.levels]
    age_weights = fit_age_weights(_scale_to_clicks(observations, expected), age, period)
    age_factors = compute_age_factors(age_weights, circumstances.ages)
    mean_age_factor = np.average(age_factors, weights=exposures * weights)
    age_factors /= mean_age_factor

    # 3. Forgetting: how fast items' rates change in ways that none of those explain.
    residuals = _scale_to_clicks(observations, expected * age_factors)
    scale = normalize_position_curve(position_curve, band_exposures) / position_curve
    return FeedEffects(
        position_curve * scale,
        dict(zip(layout_keys, curves * scale, strict=False)) if len(layout_keys) > 1 else {},
        (age_weights / mean_age_factor).astype(np.float32),
        repeat_factors.astype(np.float32),
        *fit_forgetting(residuals, outcomes["time"], half_life, True),
    )


def _build_position_factor(layouts: Ints, bands: Ints, exposures: Floats) -> tuple[list[int], Factor]:
    """Return the common layouts' keys, and a level for each layout and band, around a shared curve."""
    keys, index = np.unique(layouts, return_inverse=True)
    order = np.argsort(-np.bincount(index, exposures), kind="stable")
    ranks, count = np.minimum(np.argsort(order), MAX_LAYOUTS), min(len(keys), MAX_LAYOUTS + 1)
    shared = CURVE_COVARIANCE.copy()
    shared[0, 0] = 1  # An unknown position may be any.
    covariance = np.kron(np.ones((count, count)), shared)
    if count > 1:
        covariance += np.kron(np.eye(count), CURVE_COVARIANCE / 2 + 1 / 4)
    return keys[order[:MAX_LAYOUTS]].tolist(), Factor(ranks[index] * BAND_COUNT + bands, covariance)


def _build_period_factor(exposures: Floats) -> Factor:
    """Return consecutive periods with equal exposures, whose rates follow a random walk."""
    shares = (exposures.cumsum() - exposures) / exposures.sum()
    periods = np.arange(PERIOD_COUNT)
    levels = np.minimum((shares * PERIOD_COUNT).astype(np.intp), PERIOD_COUNT - 1)
    return Factor(levels, 1 + np.minimum.outer(periods, periods) / 200)


def _build_depth_factor(depths: Ints, is_anonymous: Mask) -> Factor:
    """Return how long each visitor has stayed. Those who stay click at another rate, repeats aside.

    Anonymous outcomes have a level of their own, because they include repeats that cannot be seen.
    """
    levels = np.minimum(np.frexp(depths // 8)[1], DEPTH_COUNT - 1)
    return Factor(np.where(is_anonymous, DEPTH_COUNT, levels), np.eye(DEPTH_COUNT + 1) / 4)


def _build_repeat_covariance() -> Floats:
    """Each level of passing over adds to the one before. A recent repeat deviates from an older one."""
    steps = np.arange(1, CLICKED_LEVEL + 1)
    levels = np.minimum.outer(steps, steps) / 20
    levels[-1] = levels[:, -1] = 0
    levels[-1, -1] = 1
    covariance = np.zeros((REPEAT_LEVEL_COUNT, REPEAT_LEVEL_COUNT))
    covariance[1:, 1:] = np.kron([[1, 0.7], [0.7, 1]], levels)
    return covariance


def _scale_to_clicks(observations: ClickObservations, expected: Floats) -> ClickObservations:
    return observations._replace(expected=expected * observations.clicks.sum() / expected.sum())
