"""LightGBM peers: LambdaMART, or a classifier where that does better on the validation data."""

from functools import partial

import numpy as np

ROUND_COUNTS = (25, 50, 75, 100, 150, 200)
MAX_BAG_ROWS = 300_000
PARAMETERS = {
    "learning_rate": 0.1,
    "feature_fraction": 0.4,
    "max_bin": 63,
    "lambda_l2": 10,
    "deterministic": True,
    "force_col_wise": True,
    "bagging_freq": 10,
    "verbose": -1,
}
GRID = [
    {"objective": objective, "num_leaves": leaf_count, "min_data_in_leaf": 200}
    for objective, leaf_count in (("lambdarank", 7), ("lambdarank", 24), ("binary", 24))
]
OUT_OF_FOLD_GRID = [
    {"objective": "binary", "num_leaves": count, "min_data_in_leaf": 200} for count in (15, 48)
]


def prepare_boosted_trees(feature_builders, log):
    """Return a function from settings to the test scores after each of ROUND_COUNTS."""
    import lightgbm  # an optional dependency, which cached predictions do not need

    features = {name: values for build in feature_builders for name, values in build(log).items()}
    names, matrix = list(features), np.empty((len(log.exposures), len(features)), np.float32, order="F")
    for column, name in enumerate(names):
        matrix[:, column] = features.pop(name)
    # A log without lists is grouped by visitor and day.
    has_lists = log.exposures["list"].n_unique() < len(log.exposures)
    groups = log["list"] if has_lists else log["visitor"] * 100_000 + (log["time"] // 86_400).astype(int)
    rows = np.flatnonzero(~log["is_test"])
    rows = rows[np.argsort(groups[rows], kind="stable")]
    group_sizes = np.unique(groups[rows], return_counts=True)[1]
    dataset = lightgbm.Dataset(matrix[rows], log["reward"][rows], group=group_sizes, feature_name=names)
    parameters = PARAMETERS | {"bagging_fraction": min(0.5, MAX_BAG_ROWS / len(rows))}
    return partial(_fit_and_predict, lightgbm.train, parameters, dataset, matrix[log["is_test"]])


def _fit_and_predict(train_booster, parameters, dataset, test_matrix, settings):
    booster = train_booster(parameters | settings, dataset, num_boost_round=ROUND_COUNTS[-1])
    gains = dict(zip(booster.feature_name(), booster.feature_importance("gain"), strict=True))
    strongest = sorted(gains, key=gains.__getitem__, reverse=True)[:10]
    print(settings, ", ".join(f"{name} {gains[name] / sum(gains.values()):.0%}" for name in strongest))
    scores, predictions = 0, {}
    for start, stop in zip((0, *ROUND_COUNTS), ROUND_COUNTS, strict=False):
        scores = scores + booster.predict(test_matrix, start, stop - start, raw_score=True)
        predictions[f"{stop} rounds"] = scores
    return predictions
