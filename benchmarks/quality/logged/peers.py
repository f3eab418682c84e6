"""The methods that unbait is compared with, each with its grid of settings."""

import hashlib
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from . import boosted_trees, factorization_machine
from .features import PastSums, build_extra_features, build_metarank_features, build_out_of_fold_features


class Peer(NamedTuple):
    name: str
    grid: list[dict]
    prepare: Callable
    """Takes a log. Returns a function from settings to test scores, by the name of a stopping point."""

    def predict(self, log, grid, cache_directory):
        """Yield the settings, stopping point and test scores for each entry of `grid`, cached if possible."""
        fit_and_predict = None
        for settings in grid:
            digest = hashlib.sha256(repr((self.name, settings)).encode()).hexdigest()[:16]
            if not (path := cache_directory / f"{log.name}-{digest}.npz").exists():
                fit_and_predict = fit_and_predict or self.prepare(log)
                np.savez(path, **fit_and_predict(settings))
            with np.load(path) as predictions:
                yield from ((settings, stop, scores) for stop, scores in predictions.items())


def prepare_smoothed_rate(log):
    """Rank by the item's rate of rewards, shrunk towards the mean by a number of exposures."""
    columns, mean = [np.ones(len(log.exposures)), log["reward"]], log["reward"][~log["is_test"]].mean()
    exposures, rewards = PastSums(log, log["item"]).compute_sums(columns)[:, log["is_test"]]
    return lambda settings: {"-": (rewards + settings["prior"] * mean) / (exposures + settings["prior"])}


def prepare_logistic_regression(log):
    """Fit a bias for each visitor, and a weight for each item's id and field values."""
    visitors = sparse.eye_array(len(log.visitor_ids), format="csr")[log["visitor"]]
    matrix = sparse.hstack(
        [factorization_machine.build_item_matrix(log)[log["item"]], visitors], format="csr"
    )

    def fit_and_predict(settings):
        model = LogisticRegression(max_iter=300, **settings)
        model.fit(matrix[~log["is_test"]], log["reward"][~log["is_test"]])
        return {"-": model.decision_function(matrix[log["is_test"]])}

    return fit_and_predict


PEERS = {
    "rate": Peer("smoothed rate", [{"prior": size} for size in (1, 3, 10, 30, 100)], prepare_smoothed_rate),
    "linear": Peer(
        "logistic regression", [{"alpha": alpha} for alpha in (1, 3, 10, 30)], prepare_logistic_regression
    ),
    "fm": Peer(
        "factorisation machine",
        factorization_machine.GRID,
        factorization_machine.prepare_factorization_machine,
    ),
    "metarank": Peer(
        "LightGBM, Metarank's features",
        boosted_trees.GRID,
        partial(boosted_trees.prepare_boosted_trees, [build_metarank_features]),
    ),
    "lightgbm": Peer(
        "LightGBM, more features",
        boosted_trees.GRID,
        partial(boosted_trees.prepare_boosted_trees, [build_metarank_features, build_extra_features]),
    ),
    "out-of-fold": Peer(
        "LightGBM, out-of-fold rates",
        boosted_trees.OUT_OF_FOLD_GRID,
        partial(boosted_trees.prepare_boosted_trees, [build_out_of_fold_features]),
    ),
}
