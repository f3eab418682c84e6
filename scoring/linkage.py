"""Decides which responses count towards a rate, when some are not linked to an exposure or a click.

A click from a newsletter follows no exposure, and a long read from a search engine follows no click. Neither
is a response to a list. But a site that sends no ranking ids and no visitor ids has only unlinked responses.
So an unlinked response counts against the trials that cannot be linked, and against the other single trials
only in a feed whose responses are rarely linked. Arrays are by item.
"""

from typing import NamedTuple

import numpy as np

from .arrays import Floats

MIN_LINKED_SHARE, FULL_LINKED_SHARE = 0.05, 0.25
"""A feed's linkage rises from 0 to 1 as its average item's share of linked responses goes between these."""
MAX_SPURIOUS_SATISFACTIONS = 3
"""So few may be test events, and do not show that a site reports satisfaction."""


class AdmissionWeights(NamedTuple):
    """The factors, from 0 to 1, by which each item's successes and trials are multiplied."""

    successes: Floats
    trials: Floats


def measure_linkage(linked: Floats, unlinked: Floats, linkable_trials: Floats) -> float:
    """Return a feed's linkage, from 0 to 1, given its items' `linked` and `unlinked` responses.

    An item weighs at most 1, and 0 if it has no `linkable_trials`.
    """
    responses = (linked + unlinked) * (linkable_trials > 1e-3)
    weights = np.minimum(responses, 1)
    weighted_shares = float(weights @ (linked / np.maximum(responses, 1e-9)))
    return _rescale_share(weighted_shares / max(float(weights.sum()), 1e-9))


def weigh_unrated(clicks: Floats, unrated: Floats, satisfied: Floats) -> float:
    """Return the weight, from 0 to 1, of a feed's `unrated` clicks as trials of satisfaction.

    Imported totals without `satisfied` must not count as unsatisfied clicks. But if the items have more
    satisfactions than rated clicks, satisfaction is reported in separate events, and every click counts.
    """
    excess = (np.maximum(satisfied - (clicks - unrated), 0) * (unrated > 0))[clicks > 0]
    return _rescale_share(float((excess / (excess + MAX_SPURIOUS_SATISFACTIONS)).sum()) / max(len(excess), 1))


def weigh_unrated_by_item(feed_weight: float, rated_clicks: Floats, stated_satisfied: Floats) -> Floats:
    """Return `feed_weight`, raised to 1 where `stated_satisfied` clearly exceeds `rated_clicks`."""
    return np.clip((stated_satisfied - rated_clicks) / MAX_SPURIOUS_SATISFACTIONS - 1, feed_weight, 1)


def admit_plausible(successes: Floats, trials: Floats) -> AdmissionWeights:
    """Weigh down items with more `successes` than `trials`, by e for each standard error of the excess."""
    weight = np.exp(-np.minimum(np.maximum(successes - trials, 0) / np.sqrt(trials + 1), 60))
    return AdmissionWeights(weight * np.minimum(trials / np.maximum(successes, 1e-20), 1), weight)


def admit_unlinked(
    unlinked: Floats, trials: Floats, unlinked_trials: Floats, linkable_trials: Floats, linkage: float
) -> AdmissionWeights:
    """Return the weights for the `unlinked` successes and for `trials`, given the feed's `linkage`.

    `unlinked_trials` and `linkable_trials` are disjoint subsets of `trials`.
    """
    admitted, dropped = np.zeros((2, len(unlinked)), np.float32)
    for share, eligible in ((linkage, unlinked_trials), (1 - linkage, unlinked_trials + linkable_trials)):
        if share:
            weights = admit_plausible(unlinked, eligible)
            admitted += share * weights.successes
            dropped += share * (1 - weights.trials) * eligible
    return AdmissionWeights(admitted, np.maximum(1 - dropped / np.maximum(trials, 1e-20), 0))


def _rescale_share(share: float) -> float:
    return float(np.clip((share - MIN_LINKED_SHARE) / (FULL_LINKED_SHARE - MIN_LINKED_SHARE), 0, 1))
