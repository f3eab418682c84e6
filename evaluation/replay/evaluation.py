"""Selects the lists of a replay, and compares the methods' NDCG on them."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from unbait.evaluation.in_memory.service import InMemoryService
from unbait.evaluation.metrics import ResultRow, compute_grouped_ndcg, estimate_mean
from unbait.models.training.pipeline import TrainingOutcome
from unbait.scoring.arrays import Floats, Keys, Records
from unbait.scoring.facts import FLAG_SHARED, FLAG_STATED, has_flag
from unbait.scoring.outcomes import join_outcomes
from unbait.stream.events.hashing import hash_id
from unbait.stream.events.schema import Event

from .decayed_rates import HALF_LIFE_HOURS, PRIOR_EXPOSURES
from .scorer import ListScores, ReplayScorer
from .timeline import EventTimeline

NDCG_RANK = 10
NDCG_COLUMN = f"ndcg@{NDCG_RANK}"
MAX_TEST_LISTS = 5_000
"""Of more lists, this many are scored, evenly spaced. The events of all are counted."""
TRAINING_COUNT = 4
"""unbait is trained before the first tested list, and at equal numbers of lists after it."""


class ReplayEvaluation:
    """Tests on the newest `test_share` of the lists of `feed`. `service` starts empty.

    `facts` are all of `events`, counted after `name_rankings`. They supply only the tested lists' items
    and responses.
    """

    def __init__(
        self, events: Sequence[Event], facts: Records, feed: str, test_share: float, service: InMemoryService
    ) -> None:
        self.service = service
        self.training_outcomes: list[TrainingOutcome] = []
        self._timeline, self._feed = EventTimeline(events), feed
        outcomes = join_outcomes(facts[facts["feed"] == hash_id(feed)])
        self.has_satisfaction = bool((outcomes["satisfied"] > 0).any())
        self._reward_field = "satisfied" if self.has_satisfaction else "clicks"
        self.test_lists: list[Records] = []
        """The OUTCOME rows of each tested list, in time order."""
        self.skip_reason = self._select_lists(outcomes, test_share)
        """Why the log cannot be replayed, or None."""

    @property
    def has_visitors(self) -> bool:
        """Whether any tested list has a user or a session."""
        return any(_get_visitor(rows) for rows in self.test_lists)

    def compare_methods(self) -> list[ResultRow]:
        """Run the replay, once. Return each method's NDCG, and unbait's lead over it, with 95% intervals."""
        scores = ListScores(
            *(np.concatenate(each, axis=-1) for each in zip(*self._score_lists(), strict=True))
        )
        list_indexes = np.repeat(np.arange(len(self.test_lists)), [len(rows) for rows in self.test_lists])
        is_rewarded = np.concatenate([rows[self._reward_field] > 0 for rows in self.test_lists])
        # The lists of one visitor are correlated.
        clusters: Keys = np.array(
            [_get_visitor(rows) or rows["ranking"][0] for rows in self.test_lists], np.uint64
        )

        def compute_ndcgs(item_scores: Floats) -> Floats:
            return compute_grouped_ndcg(list_indexes, item_scores, is_rewarded, NDCG_RANK)

        def summarize_ndcgs(method: str, ndcgs: Floats) -> ResultRow:
            mean, lower, upper = estimate_mean(ndcgs, clusters)
            return {"method": method, NDCG_COLUMN: mean, "lower": lower, "upper": upper, "lists": len(ndcgs)}

        baselines = {"decayed click rate": scores.click_rates}
        if self.has_satisfaction:
            baselines["decayed satisfaction rate"] = scores.satisfaction_rates
        unbait_ndcgs, results = compute_ndcgs(scores.unbait), []
        settings = list(product(HALF_LIFE_HOURS, PRIOR_EXPOSURES))
        for method, rates in baselines.items():
            ndcgs = np.array([compute_ndcgs(each) for each in rates.reshape(len(settings), -1)])
            best = int(ndcgs.mean(axis=1).argmax())
            lead = estimate_mean(unbait_ndcgs - ndcgs[best], clusters)
            results.append(
                summarize_ndcgs(method, ndcgs[best])
                | {"lead": lead.mean, "lead_lower": lead.lower, "lead_upper": lead.upper}
                | {"setting": _describe_setting(*settings[best])}
            )
        return [*results, summarize_ndcgs("unbait", unbait_ndcgs)]

    def _select_lists(self, outcomes: Records, test_share: float) -> str | None:
        """Set `test_lists`. Return the reason if there are none."""
        is_single = (outcomes["exposures"] > 0) & ~has_flag(outcomes, FLAG_STATED)
        if not is_single.any():
            return "the log has only totals or responses, and no `ranking` or `impression` events."
        exposures = outcomes[is_single & (outcomes["ranking"] != 0)]
        exposures = exposures[np.argsort(exposures["ranking"], kind="stable")]
        keys, starts, sizes = np.unique(exposures["ranking"], return_index=True, return_counts=True)
        if not (sizes > 1).any():
            return "the log has no lists: no two exposures share a `ranking`."
        known_lists = self._timeline.lists
        times = np.array([known_lists[key][0] if key in known_lists else np.inf for key in keys.tolist()])
        dated = np.flatnonzero((sizes > 1) & (times < np.inf))
        if not len(dated) or np.ptp(times[dated]) == 0:
            return "the log's lists have no timestamps, or all have the same one."
        newest = dated[np.argsort(times[dated], kind="stable")][int(len(dated) * (1 - test_share)) :]
        reward_counts = np.add.reduceat(exposures[self._reward_field] > 0, starts, dtype=int)
        tested = newest[(reward_counts[newest] > 0) & (reward_counts[newest] < sizes[newest])]
        if len(tested) < 2:
            return "fewer than two of the newest lists have items both with and without a response."
        tested = tested[np.linspace(0, len(tested) - 1, min(len(tested), MAX_TEST_LISTS)).round().astype(int)]
        self.test_lists = [exposures[starts[index] : starts[index] + sizes[index]] for index in tested]
        return None

    def _score_lists(self) -> list[ListScores]:
        scorer, scores = ReplayScorer(self._timeline, self._feed, self.service), []
        training_interval = -(-len(self.test_lists) // TRAINING_COUNT)
        for index, rows in enumerate(self.test_lists):
            ranking_key = int(rows["ranking"][0])
            if index % training_interval == 0:
                scorer.advance_to(self._timeline.lists[ranking_key][0])
                self.training_outcomes.append(self.service.train_model())
            scores.append(scorer.score_list(ranking_key, rows["item"]))
        return scores


def _get_visitor(rows: Records) -> int:
    return 0 if rows["flags"][0] & FLAG_SHARED else int(rows["user"][0])


def _describe_setting(half_life_hours: float, prior_exposures: int) -> str:
    decay = "no decay" if half_life_hours == np.inf else f"half-life {half_life_hours:g} h"
    return f"{decay}, prior {prior_exposures}"
