"""A temporal split: train on older events, and test on newer ones by AUC and by off-policy estimation."""

from collections.abc import Callable
from functools import partial

import numpy as np

from unbait.models.training.pipeline import TrainingOptions
from unbait.scoring import wilson_interval
from unbait.scoring.arrays import Floats, Ints, Keys, Records
from unbait.scoring.counters import sum_totals
from unbait.scoring.model import find_key_indexes
from unbait.scoring.outcomes import join_outcomes
from unbait.scoring.ranking.ranker import RankingOptions
from unbait.stream.counting.aggregator import InMemoryAggregator

from .in_memory.service import InMemoryService, ListRequest
from .metrics import ResultRow, compute_grouped_auc, estimate_mean
from .off_policy import estimate_snips

PERIOD_COUNT = 20
"""The test exposures are divided into this many periods, each with its own candidate set."""
_SCORES_PER_BLOCK = 1_000_000

PairScorer = Callable[[Keys, Keys], Floats]
"""Scores each pair of a user key and an item key. All three arrays have shape [pair]."""


class TimeSplitEvaluation:
    """Tests on the newest `test_share` of the exposures in the feed `feed_key`, and trains on older facts.

    `aggregator` counted the `facts`, and holds the profiles.
    """

    def __init__(
        self,
        facts: Records,
        aggregator: InMemoryAggregator,
        feed_key: int,
        test_share: float,
        training_options: TrainingOptions,
        ranking_options: RankingOptions,
    ) -> None:
        outcomes = join_outcomes(facts[facts["feed"] == feed_key])
        exposures = outcomes[outcomes["exposures"] == 1]
        split_time = exposures["time"][int(len(exposures) * (1 - test_share))] if len(exposures) else np.inf
        self.test_exposures = exposures[exposures["time"] >= split_time]
        self.has_satisfaction = bool((outcomes["satisfied"] > 0).any())
        self._is_rewarded = self.test_exposures["satisfied" if self.has_satisfaction else "clicks"] > 0
        self._feed = aggregator.id_table[feed_key]
        self._service = InMemoryService(training_options, ranking_options, aggregator)
        self._service.add_facts(facts[facts["time"] < split_time])
        self.training_outcome = self._service.train_model()
        self.scorers = self._build_baseline_scorers() | {"unbait": self._compute_unbait_scores}

    def compute_aucs(self) -> list[ResultRow]:
        """Return each method's mean per-user AUC with a 95% interval. Anonymous exposures form one user."""
        users, items = self.test_exposures["user"], self.test_exposures["item"]
        rows: list[ResultRow] = []
        for method, scorer in self.scorers.items():
            if len(aucs := compute_grouped_auc(users, scorer(users, items), self._is_rewarded)):
                mean, lower, upper = estimate_mean(aucs)
                rows.append(
                    {"method": method, "auc": mean, "lower": lower, "upper": upper, "users": len(aucs)}
                )
        return rows

    def compute_off_policy_estimates(self) -> list[ResultRow]:
        """Return each method's estimated reward per exposure, or no rows if the log has no propensities."""
        is_usable = (self.test_exposures["propensity"] > 0) & (self.test_exposures["position"] > 0)
        if not is_usable.any():
            return []
        logged, rewards = self.test_exposures[is_usable], self._is_rewarded[is_usable].astype(float)
        # Exposures are correlated within a user, or without a user within a list.
        clusters = np.where(logged["user"], logged["user"], logged["ranking"])
        clusters = np.where(clusters, clusters, np.arange(len(logged), dtype=np.uint64))
        targets = {"as served": (np.ones(len(logged), bool), np.ones(len(logged)))}
        for method, scorer in self.scorers.items():
            targets[method] = self.select_items(scorer)[is_usable] == logged["item"], logged["propensity"]
        rows: list[ResultRow] = []
        for method, (is_match, propensities) in targets.items():
            if estimate := estimate_snips(is_match, propensities, rewards, logged["position"], clusters):
                rows.append({"method": method, **estimate._asdict(), "reliable": estimate.is_reliable})
            else:
                rows.append({"method": method, "reliable": False})
        return rows

    def select_items(self, scorer: PairScorer) -> Keys:
        """Return, for each test exposure, the key of the item that `scorer` ranks at its position.

        A log does not record the candidate set, so the items shown to anyone in the same period replace it.
        """
        selected = np.zeros(len(self.test_exposures), np.uint64)
        for rows in np.array_split(np.arange(len(self.test_exposures)), PERIOD_COUNT):
            if not len(period := self.test_exposures[rows]):
                continue
            candidates = np.unique(period["item"])
            users, user_index = np.unique(period["user"], return_inverse=True)
            ranks: Ints = period["position"].astype(int).clip(1, len(candidates)) - 1
            block_size = _SCORES_PER_BLOCK // len(candidates) + 1
            for start in range(0, len(users), block_size):
                block_users = users[start : start + block_size]
                in_block = (user_index >= start) & (user_index < start + block_size)
                scores = scorer(
                    np.repeat(block_users, len(candidates)), np.tile(candidates, len(block_users))
                )
                orders = np.argsort(-scores.reshape(len(block_users), -1), kind="stable")
                selected[rows[in_block]] = candidates[orders[user_index[in_block] - start, ranks[in_block]]]
        return selected

    def _compute_unbait_scores(self, user_keys: Keys, item_keys: Keys) -> Floats:
        order, scores = np.argsort(user_keys, kind="stable"), np.zeros(len(item_keys))
        users, starts = np.unique(user_keys[order], return_index=True)
        for user, pairs in zip(users.tolist(), np.split(order, starts[1:]), strict=False):
            scores[pairs] = self._service.score_items(item_keys[pairs], ListRequest(user, feed=self._feed))
        return scores

    def _build_baseline_scorers(self) -> dict[str, PairScorer]:
        exposures, clicks, satisfied = sum_totals(self._service.get_counters(self._feed))
        item_scores = {
            "click rate": clicks / np.maximum(exposures, 1),
            "Wilson on clicks": wilson_interval(clicks, exposures).lower,
        }
        if self.has_satisfaction:
            item_scores["Wilson on satisfied"] = wilson_interval(np.maximum(satisfied, 0), exposures).lower
        return {method: partial(self._get_item_scores, scores) for method, scores in item_scores.items()}

    def _get_item_scores(self, item_scores: Floats, user_keys: Keys, item_keys: Keys) -> Floats:
        padded: Floats = np.append(item_scores, 0.0)  # An unknown item has index -1, and so scores 0.
        return padded[find_key_indexes(self._service.catalog.keys, item_keys)]
