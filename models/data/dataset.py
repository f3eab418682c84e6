"""Training examples: outcomes summed by feed, user and item."""

from dataclasses import dataclass, replace

import numpy as np

from unbait.scoring.arrays import Floats, Ints, Keys, Mask, Records
from unbait.scoring.facts import FLAG_SHARED, FLAG_STATED, has_flag
from unbait.scoring.linkage import weigh_unrated, weigh_unrated_by_item
from unbait.scoring.model import ModelArtifact
from unbait.scoring.statistics.logistic import logit

from .examples import TrainingExamples
from .negative_sampling import add_negatives
from .satisfaction_onset import find_onsets

__all__ = ["DatasetSummary", "InteractionDataset", "TrainingExamples"]

MAX_PAIR_EXPOSURES, MAX_PAIR_CLICKS = 12, 6
"""One user's counts for one item are scaled down to these limits."""
MAX_ANONYMOUS_EXPOSURES = 1e7
"""The same limit for the anonymous user, and for an id that many visitors share."""
MAX_SUMMARY_DELAYS = 1_000


@dataclass(frozen=True)
class DatasetSummary:
    """What a dataset of later outcomes must share with the one that a network was fitted to."""

    item_keys: Keys
    feed_rates: dict[int, tuple[float, float]]
    """As in `TrainingExamples`. The network's logits are relative to them."""
    lacks_exposures: dict[int, bool]
    """By feed key."""
    clicks_only: bool
    satisfaction_delays: Floats
    """A sorted sample."""


class InteractionDataset:
    """`outcomes` in time order, with an index for each user, item and feed. The anonymous user is 0.

    The `incumbent` model supplies the satisfaction onsets that are older than the outcomes. With the summary
    of its `past` dataset, the outcomes before `first_new` are already fitted, and only give context.
    """

    def __init__(
        self, outcomes: Records, incumbent: ModelArtifact | None = None, past: DatasetSummary | None = None
    ) -> None:
        self.outcomes, self._past, self.first_new = outcomes, past, 0
        self.item_keys, self.item_index = np.unique(outcomes["item"], return_inverse=True)
        if past and incumbent:
            self.first_new = int(np.searchsorted(outcomes["time"], incumbent.trained_until, side="right"))
            self.item_keys = np.union1d(self.item_keys, past.item_keys)
            self.item_index = np.searchsorted(self.item_keys, outcomes["item"])
        self.user_keys: Keys = np.union1d(outcomes["user"], np.zeros(1, np.uint64))
        self.user_index = np.searchsorted(self.user_keys, outcomes["user"])
        feed_keys, self.feed_index = np.unique(outcomes["feed"], return_inverse=True)
        self._feed_keys: list[int] = feed_keys.tolist()
        pairs = (self.user_index * len(self.item_keys) + self.item_index) * len(feed_keys) + self.feed_index
        self.pair_index = np.unique(pairs, return_inverse=True)[1]
        shared_users = outcomes["user"][has_flag(outcomes, FLAG_SHARED)]
        self._is_anonymous = (self.user_keys == 0) | np.isin(self.user_keys, shared_users)

        has_exposure = outcomes["exposures"] > 0
        exposed_clicks, orphan_clicks = (
            np.bincount(self.feed_index, outcomes["clicks"] * mask, len(feed_keys))
            for mask in (has_exposure, ~has_exposure)
        )
        exposures = np.bincount(self.feed_index, outcomes["exposures"], len(feed_keys))
        self._lacks_exposures = (exposed_clicks < orphan_clicks / 10) & (exposures < orphan_clicks)
        self.clicks_only = bool(
            (self._lacks_exposures | (exposed_clicks == 0)).all() and self._lacks_exposures.any()
        )
        """Whether no feed has exposures, so that training uses BPR."""
        if past:
            is_known = np.isin(feed_keys, np.fromiter(past.lacks_exposures, np.uint64))
            self._lacks_exposures[is_known] = [
                past.lacks_exposures[key] for key in feed_keys[is_known].tolist()
            ]
            self.clicks_only = past.clicks_only
        # In a feed that has exposures, a click without one is not a response to a list.
        self._is_counted = has_exposure | self._lacks_exposures[self.feed_index]

        self.rated_clicks = self._count_rated_clicks()
        self.onsets = find_onsets(outcomes, self.item_index, self.rated_clicks, incumbent)
        onset_times = np.array([self.onsets.times.get(feed, 0) for feed in feed_keys.tolist()])
        self.rated_clicks[outcomes["time"] < onset_times[self.feed_index]] = 0
        self._is_final = has_flag(outcomes, FLAG_STATED)
        has_delay = has_exposure & (outcomes["satisfied"] > 0) & ~self._is_final
        self.satisfaction_delays = past.satisfaction_delays if past else np.sort(outcomes["delay"][has_delay])

    def summarize(self, examples: TrainingExamples) -> DatasetSummary:
        """Return the summary for a network that was last fitted to `examples`."""
        if self._past:
            return replace(self._past, item_keys=self.item_keys)
        delays = self.satisfaction_delays[:: len(self.satisfaction_delays) // MAX_SUMMARY_DELAYS + 1]
        lacks_exposures = dict(zip(self._feed_keys, self._lacks_exposures.tolist(), strict=True))
        return DatasetSummary(self.item_keys, examples.feed_rates, lacks_exposures, self.clicks_only, delays)

    def build_examples(self, rows: slice | Mask, weights: Floats) -> TrainingExamples:
        """Return an example for each feed, user and item in these `rows` of outcomes, in user order.

        `weights` is, for each of all outcomes, the factor of its position, age and repeats.
        """
        _, first, pair = np.unique(self.pair_index[rows], return_index=True, return_inverse=True)
        user, item, feed = (
            index[rows][first] for index in (self.user_index, self.item_index, self.feed_index)
        )
        exposures, examined, clicks, satisfied, settled = self._sum_by_pair(rows, pair, weights)
        lacks_exposures, is_anonymous = self._lacks_exposures[feed], self._is_anonymous[user]
        exposures, examined = (np.where(lacks_exposures, clicks, values) for values in (exposures, examined))

        # Anonymous totals with more successes than trials are an error in the log, not a rate of 100%.
        is_invalid = is_anonymous & (clicks > exposures)
        satisfied, settled = (
            values * ~(is_anonymous & (satisfied > clicks)) for values in (satisfied, settled)
        )
        settled *= np.minimum(exposures / np.maximum(clicks, 1), 1)
        clicks = np.minimum(clicks, exposures)
        satisfied = np.clip(satisfied, 0, clicks)
        settled = np.maximum(settled, satisfied)
        past_exposures, past_clicks = self._sum_past_by_pair(self.pair_index[rows][first])
        excess = np.maximum(
            (exposures + past_exposures) / MAX_PAIR_EXPOSURES, (clicks + past_clicks) / MAX_PAIR_CLICKS
        )
        user_scale = 1 / np.maximum(excess, 1)
        anonymous_scale = MAX_ANONYMOUS_EXPOSURES / np.maximum(exposures, MAX_ANONYMOUS_EXPOSURES)
        scale = np.where(is_anonymous, anonymous_scale, user_scale) * ~is_invalid

        fitted_rates = zip(
            self._compute_feed_rates(feed, clicks * scale, examined * scale),
            self._compute_feed_rates(feed, satisfied * scale, settled * scale),
            strict=True,
        )
        feed_rates = dict(zip(self._feed_keys, fitted_rates, strict=True))
        feed_rates |= self._past.feed_rates if self._past else {}
        feed_rate, satisfaction_rate = np.array([feed_rates[key] for key in self._feed_keys])[feed].T
        click_rate = feed_rate * examined / np.maximum(exposures, 1)
        counts = (values * scale for values in (exposures, clicks, satisfied, settled))
        offsets = (logit(np.clip(rate, 1e-6, 0.95)) for rate in (click_rate, satisfaction_rate))
        is_kept = exposures * scale > 0
        examples = replace(
            TrainingExamples(user, item, *counts, *offsets), feed_rates=feed_rates
        ).select_rows(is_kept)
        if self.clicks_only or not lacks_exposures.any():
            return examples
        return add_negatives(examples, feed[is_kept], lacks_exposures[is_kept], is_anonymous[is_kept])

    def _count_rated_clicks(self) -> Floats:
        """Return each outcome's clicks that are trials of satisfaction, by the rules of linkage.py."""
        outcomes = self.outcomes
        rated_clicks: Floats = outcomes["clicks"] * self._is_counted
        for feed in np.unique(self.feed_index[outcomes["unrated"] > 0]):
            rows = np.flatnonzero((self.feed_index == feed) & self._is_counted)
            clicks, unrated, satisfied, stated = (
                np.bincount(self.item_index[rows], outcomes[name][rows])
                for name in ("clicks", "unrated", "satisfied", "stated_satisfied")
            )
            weights = weigh_unrated_by_item(
                weigh_unrated(clicks, unrated, satisfied), clicks - unrated, stated
            )
            rated_clicks[rows] -= outcomes["unrated"][rows] * (1 - weights[self.item_index[rows]])
        return rated_clicks

    def _compute_feed_rates(self, feed: Ints, successes: Floats, trials: Floats) -> list[float]:
        """Return each feed's rate, with a prior of five successes at the rate of all feeds."""
        overall_rate = (successes.sum() + 0.5) / (trials.sum() + 1)
        successes, trials = (
            np.bincount(feed, values, len(self._feed_keys)) for values in (successes, trials)
        )
        rates: list[float] = ((successes + 5) / (trials + 5 / overall_rate)).tolist()
        return rates

    def _sum_past_by_pair(self, pairs: Ints) -> list[Floats]:
        """Return the exposures and clicks before `first_new` of each of `pairs`, for its limits."""
        past, pair_count = slice(self.first_new), self.pair_index.max() + 1
        return [
            np.bincount(self.pair_index[past], self.outcomes[name][past], pair_count)[pairs].astype(float)
            for name in ("exposures", "clicks")
        ]

    def _sum_by_pair(self, rows: slice | Mask, pair: Ints, weights: Floats) -> list[Floats]:
        """Return exposures, examined exposures, clicks, satisfactions and settled clicks by `pair`."""
        outcomes: Records = self.outcomes[rows]
        delays, end_time = self.satisfaction_delays, float(self.outcomes["time"][-1])
        arrived_counts: Ints = np.searchsorted(delays, end_time - outcomes["time"], side="right")
        arrival_probability: Floats = (arrived_counts + 1) / (len(delays) + 1)
        arrival_probability[self._is_final[rows]] = 1
        examined: Floats = outcomes["exposures"] * weights[rows]
        settled: Floats = self.rated_clicks[rows] * arrival_probability
        columns: list[Floats] = [
            outcomes["exposures"],
            examined,
            outcomes["clicks"],
            outcomes["satisfied"],
            settled,
        ]
        is_counted: Mask = self._is_counted[rows]
        return [np.bincount(pair, values * is_counted).astype(float) for values in columns]
