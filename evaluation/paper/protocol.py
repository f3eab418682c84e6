"""The CR paper's protocol: split each user's clicks 8:1:1, rank all items, and test on satisfied clicks."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from unbait.evaluation.metrics import ResultRow, compute_top_k_metrics
from unbait.models.data.dataset import InteractionDataset, TrainingExamples
from unbait.models.training.context import TrainingContext
from unbait.scoring.arrays import Ints
from unbait.scoring.model import CausalEffect

from .baselines import MethodConfig, fit_method
from .retrieval import TopKRetriever
from .tuning import describe_setting, tune_methods

CUTOFFS = (10, 20, 50, 100)
TUNING_METRIC = "ndcg@20"
MIN_HELD_OUT_CLICKS = 10
_TRAINING, _VALIDATION, _TEST = range(3)


class HeldOutSplit(NamedTuple):
    """The validation or the test clicks. Both matrices are by [user, item]."""

    relevant: csr_array
    excluded: csr_array
    """The clicks of the earlier splits, which a list leaves out."""

    @property
    def users(self) -> Ints:
        """The indexes of the users who have a relevant click."""
        return np.flatnonzero(np.diff(self.relevant.indptr))

    def compute_metrics(self, top_items: Ints) -> dict[str, float]:
        """Return precision, recall and NDCG at CUTOFFS for `top_items`, with a row for each of `users`."""
        users, relevant_counts = self.users, np.diff(self.relevant.indptr)
        hits = self.relevant[users.repeat(top_items.shape[1]), top_items.ravel()].reshape(top_items.shape) > 0
        return {
            f"{name}@{k}": value
            for k in CUTOFFS
            for name, value in compute_top_k_metrics(hits, relevant_counts[users], k).items()
        }


class PaperProtocol:
    """Splits the data set of `context`. If it has no satisfaction, every click counts as relevant."""

    def __init__(self, context: TrainingContext) -> None:
        self._context = context
        self._user_count, self._item_count = len(context.dataset.user_keys), len(context.dataset.item_keys)
        clicks = _extract_clicks(context.dataset)
        self.has_satisfaction = bool(clicks.satisfied.any())
        is_relevant = clicks.satisfied > 0 if self.has_satisfaction else np.ones(len(clicks), bool)
        split = _assign_splits(clicks.user, np.random.default_rng(context.options.seed))

        self.training = clicks.select_rows(split == _TRAINING)
        self.validation, self.test = (
            HeldOutSplit(
                self._build_matrix(clicks.select_rows((split == held_out) & is_relevant)),
                self._build_matrix(clicks.select_rows(split < held_out)),
            )
            for held_out in (_VALIDATION, _TEST)
        )
        satisfied_counts = np.bincount(self.training.item, self.training.satisfied, self._item_count)
        click_counts = np.bincount(self.training.item, minlength=self._item_count)
        pooled_rate = float(satisfied_counts.sum()) / max(int(click_counts.sum()), 1)
        self._satisfaction_rates = (satisfied_counts + pooled_rate) / (click_counts + 1)
        self._retrievers: dict[MethodConfig, dict[CausalEffect, TopKRetriever]] = {}

    def evaluate_methods(self) -> Iterator[ResultRow]:
        """Yield each method's test metrics, at the setting with the best `TUNING_METRIC` on validation.

        Yields nothing if the validation or the test split has under `MIN_HELD_OUT_CLICKS` relevant clicks.
        """
        if min(self.validation.relevant.nnz, self.test.relevant.nnz) < MIN_HELD_OUT_CLICKS:
            return

        def compute_score(config: MethodConfig) -> float:
            return self.validation.compute_metrics(self.rank_items(config, self.validation))[TUNING_METRIC]

        tuned = tune_methods(compute_score, self._context.options.rank, self.has_satisfaction)
        for method, config in tuned.items():
            metrics = self.test.compute_metrics(self.rank_items(config, self.test))
            yield {"method": method, "setting": describe_setting(method, config), **metrics}

    def get_retriever(self, config: MethodConfig) -> TopKRetriever:
        """Return the retriever of `config`, trained on first use."""
        context, key = self._context, config.to_training_config()
        if key not in self._retrievers:
            self._retrievers[key] = fit_method(
                key, context.feature_matrices, self.training, context.device, context.options.seed
            )
        return self._retrievers[key][config.effect]

    def rank_items(self, config: MethodConfig, split: HeldOutSplit) -> Ints:
        """Return the top item indexes under `config` for each of `split.users`, by [user, rank]."""
        k = min(max(CUTOFFS), self._item_count)
        top_items = self.get_retriever(config).retrieve_top_k(split.users, k, split.excluded)
        head = top_items[:, : config.rerank]
        head[:] = np.take_along_axis(head, np.argsort(-self._satisfaction_rates[head], kind="stable"), 1)
        return top_items

    def _build_matrix(self, examples: TrainingExamples) -> csr_array:
        shape = self._user_count, self._item_count
        return csr_array((np.ones(len(examples)), (examples.user, examples.item)), shape=shape)


def _extract_clicks(dataset: InteractionDataset) -> TrainingExamples:
    """Return one example for each pair of an identified user and an item that they clicked, in any feed."""
    item_count = len(dataset.item_keys)
    pairs, pair_index = np.unique(dataset.user_index * item_count + dataset.item_index, return_inverse=True)
    is_clicked = np.bincount(pair_index, dataset.outcomes["clicks"]) > 0
    is_satisfied = np.bincount(pair_index, dataset.outcomes["satisfied"]) > 0
    users, items = np.divmod(pairs, item_count)
    ones, zeros = np.ones(len(pairs)), np.zeros(len(pairs))
    examples = TrainingExamples(users, items, ones, ones, is_satisfied * ones, ones, zeros, zeros)
    return examples.select_rows(is_clicked & (users > 0))


def _assign_splits(users: Ints, rng: np.random.Generator) -> Ints:
    """Assign a tenth of each user's clicks to validation and a tenth to test, with stochastic rounding."""
    order = np.lexsort((rng.random(len(users)), users))
    index_within_user = np.empty(len(users))
    index_within_user[order] = np.arange(len(users)) - np.searchsorted(users[order], users[order])
    click_counts = np.bincount(users)
    quantiles = (index_within_user + rng.random(len(click_counts))[users]) / click_counts[users]
    return np.digitize(quantiles, (0.8, 0.9))
