"""Sampled negatives, for feeds that have no exposures."""

from dataclasses import replace

import numpy as np

from unbait.scoring.arrays import Ints, Mask

from .examples import TrainingExamples

SAMPLED_NEGATIVES = 4
"""Negatives for each click of a feed without exposures, when other feeds have exposures."""
NEGATIVES_PER_CLICK = 4
MAX_PAIRS = 1_500_000
PAIR_WEIGHT_PER_CLICK = 5
"""Each epoch samples new negatives, so a click carries about as much information as this many pairs."""


def build_bpr_pairs(
    clicked: TrainingExamples,
    item_count: int,
    seed: int,
    hard_negatives: TrainingExamples | None = None,
    hard_negative_share: float = 0,
) -> TrainingExamples:
    """Repeat each of `clicked`, and follow each copy with a negative: one of `item_count` items, at random.

    For a user who has `hard_negatives`, a `hard_negative_share` of the negatives is sampled from those.
    They must be ordered by user.
    """
    repeat_count = int(np.clip(MAX_PAIRS // max(len(clicked), 1), 1, NEGATIVES_PER_CLICK))
    users = clicked.user.repeat(repeat_count)

    def sample_negatives(epoch: int) -> Ints:
        rng = np.random.default_rng([seed, epoch])
        items = rng.integers(item_count, size=len(users))
        if hard_negatives:
            start, stop = (np.searchsorted(hard_negatives.user, users + step) for step in (0, 1))
            is_hard = (stop > start) & (rng.random(len(users)) < hard_negative_share)
            items[is_hard] = hard_negatives.item[rng.integers(start[is_hard], stop[is_hard])]
        return items

    def interleave(positive: np.ndarray, negative: np.ndarray | float) -> np.ndarray:
        pairs = np.empty((len(users), 2), positive.dtype)
        pairs[:, 0], pairs[:, 1] = positive, negative
        return pairs.ravel()

    clicks, satisfied, settled, satisfaction_offset = (
        values.astype(np.float32).repeat(repeat_count)
        for values in (
            clicked.clicks * PAIR_WEIGHT_PER_CLICK / repeat_count,
            clicked.satisfied / repeat_count,
            clicked.settled / repeat_count,
            clicked.satisfaction_offset,
        )
    )
    return TrainingExamples(
        user=interleave(users, users),
        item=interleave(clicked.item.repeat(repeat_count), sample_negatives(0)),
        exposures=interleave(clicks, clicks),
        clicks=interleave(clicks, 0),
        satisfied=interleave(satisfied, 0),
        settled=interleave(settled, 0),
        offset=np.zeros(2 * len(users), np.float32),
        satisfaction_offset=interleave(satisfaction_offset, satisfaction_offset),
        sample_negatives=sample_negatives,
        feed_rates=clicked.feed_rates,
    )


def add_negatives(
    examples: TrainingExamples, feed: Ints, lacks_exposures: Mask, is_anonymous: Mask
) -> TrainingExamples:
    """Give each click of a feed without exposures unclicked items of that feed, to train beside other feeds.

    The negatives are random items for a user, and uniform over the items for anonymous totals.
    """
    rng, source_rows, items = np.random.default_rng(0), [np.arange(len(examples))], [examples.item]
    exposures = examples.exposures.copy()
    for feed_index in np.unique(feed[lacks_exposures]):
        in_feed = feed == feed_index
        if len(anonymous_rows := np.flatnonzero(in_feed & is_anonymous)):
            exposures[anonymous_rows] += SAMPLED_NEGATIVES * examples.clicks[anonymous_rows].mean()
        source_rows.append(np.flatnonzero(in_feed & ~is_anonymous).repeat(SAMPLED_NEGATIVES))
        items.append(rng.choice(np.unique(examples.item[in_feed]), len(source_rows[-1])))
    offset = np.where(lacks_exposures, -np.log(SAMPLED_NEGATIVES), examples.offset)
    extended = replace(examples, exposures=exposures, offset=offset).select_rows(np.concatenate(source_rows))
    for responses in (extended.clicks, extended.satisfied, extended.settled):
        responses[len(examples) :] = 0
    return replace(extended, item=np.concatenate(items)).select_rows(np.argsort(extended.user, kind="stable"))
