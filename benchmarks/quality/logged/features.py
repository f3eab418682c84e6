"""Features for the boosted trees. No row's features depend on its own outcome.

`build_metarank_features` follows the configuration in Metarank's RankLens tutorial. `build_extra_features`
and `build_out_of_fold_features` are what a practitioner might engineer beyond it.
"""

import numpy as np

PRIOR_EXPOSURES = 10
WINDOW_SHARES = (0.1, 0.3)
"""The windows, as shares of the training period. Metarank's 7 and 30 days would cover all of these logs."""
MAX_ONE_HOT_VALUES = 50
FOLD_COUNT = 5


class PastSums:
    """Sums a column over the visible exposures that share a row's key and precede it."""

    def __init__(self, log, keys, rows=slice(None)):
        """`keys` has an entry for each of `rows`, which are rows of `log` and may repeat."""
        self._times, time_index = np.unique(log["time"], return_inverse=True)
        self._key_offsets = np.unique(keys, return_inverse=True)[1] * len(self._times)
        self._order = np.argsort(self._key_offsets + time_index[rows], kind="stable")
        self._key_offsets, self._time_index = self._key_offsets[self._order], time_index[rows][self._order]
        self._sort_keys = self._key_offsets + self._time_index
        self._rows = np.arange(len(time_index))[rows][self._order]
        self._is_visible = (~log["is_test"] | log.is_sequential)[self._rows]
        self._visible_end = log["time"][~log["is_test"] | log.is_sequential].max()

    def compute_sums(self, columns, window=np.inf):
        """Return a sum for each of `columns`, over the last `window` seconds that have visible outcomes."""
        start_index = np.searchsorted(self._times, np.minimum(self._times, self._visible_end) - window)
        starts = np.searchsorted(self._sort_keys, self._key_offsets + start_index[self._time_index])
        stops = np.searchsorted(self._sort_keys, self._sort_keys)
        sums = np.empty((len(columns), len(stops)))
        for index, values in enumerate(columns):
            cumulative = np.append(0, np.cumsum(values[self._rows] * self._is_visible, dtype=float))
            sums[index, self._order] = cumulative[stops] - cumulative[starts]
        return sums


def build_metarank_features(log):
    """Return `number`, `word_count`, `string`, `rate`, `window_count` and `interacted_with` features."""
    items, training_times = log["item"], log["time"][~log["is_test"]]
    features = {name: values[items] for name, values in log.numeric_fields.items()}
    features["title_words"] = np.array([len(each.get("title", "").split()) for each in log.item_fields])[
        items
    ]
    features["position"] = np.where(log["is_test"], np.median(log["position"]), log["position"])
    columns, item_sums = _get_outcome_columns(log), PastSums(log, items)
    for share in (*WINDOW_SHARES, np.inf):
        sums = item_sums.compute_sums(columns, share * np.ptp(training_times))
        features |= _compute_rates(log, f"item_{share}", sums) | {f"item_{share}_clicks": sums[1]}
    features["visitor_clicks"] = PastSums(log, log["visitor"]).compute_sums([log["click"]])[0]
    for name, matrix in log.categorical_fields.items():
        if matrix.shape[1] <= MAX_ONE_HOT_VALUES:
            features |= {f"{name}_{value}": each[items] for value, each in enumerate(matrix.T.toarray())}
        features |= _compute_rates(log, name, _sum_over_values(log, matrix, by_visitor=False))
        visitor_sums = _sum_over_values(log, matrix, by_visitor=True)
        features |= {f"interacted_with_{name}_{index}": each for index, each in enumerate(visitor_sums[1:])}
    return features


def build_extra_features(log):
    """Return out-of-fold rates, and the visitor's residuals by field value, which count skipped items too."""
    sums = _sum_out_of_fold(log, log["item"], log["visitor"], _get_outcome_columns(log))
    features = _compute_rates(log, "item_out_of_fold", sums)
    features["item_out_of_fold_exposures"] = sums[0]
    expected = features["item_out_of_fold_reward_rate"]
    exposures, rewards, expected_rewards = PastSums(log, log["visitor"]).compute_sums(
        [np.ones(len(expected)), log["reward"], expected]
    )
    features |= {"visitor_exposures": exposures, "visitor_lift": (rewards + 2) / (expected_rewards + 2)}
    pair_sums = PastSums(log, log["visitor"] * len(log.item_ids) + log["item"])
    features["repeats"], features["repeat_rewards"] = pair_sums.compute_sums(_get_outcome_columns(log))[
        [0, -1]
    ]

    bins = {name: log.bin_numeric_field(name, 5) for name in log.numeric_fields}
    for name, matrix in (log.categorical_fields | bins).items():
        rewards, expected_rewards = _sum_over_values(log, matrix, True, [log["reward"], expected])
        features[f"visitor_{name}_lift"] = (rewards + 2) / (expected_rewards * features["visitor_lift"] + 2)
        if name not in bins and (matrix.sum(axis=1) == 1).all():
            sums = _sum_out_of_fold(
                log, matrix.indices[log["item"]], log["visitor"], _get_outcome_columns(log)
            )
            features |= _compute_rates(log, f"{name}_out_of_fold", sums)
    return features


def build_out_of_fold_features(log):
    """Return the numeric fields, and rates by item, by first value of each other field, and by visitor.

    Unlike point-in-time rates, these have the same distribution in training as in the test.
    """
    items, columns = log["item"], _get_outcome_columns(log)
    features = {name: values[items] for name, values in log.numeric_fields.items()}
    values = {name: matrix.argmax(axis=1)[items] for name, matrix in log.categorical_fields.items()}
    for name, keys in ({"item": items, "visitor": log["visitor"]} | values).items():
        sums = _sum_out_of_fold(log, keys, log["list"], columns)
        features |= _compute_rates(log, name, sums) | {f"{name}_exposures": sums[0]}
    return features


def _get_outcome_columns(log):
    return [np.ones(len(log.exposures)), log["click"], *([log["reward"]] if log.has_satisfaction else [])]


def _compute_rates(log, prefix, sums):
    """Shrink each rate towards the training mean. The last of `sums` is that of the reward."""
    names = ("click", "reward") if log.has_satisfaction else ("reward",)
    means = [log[name][~log["is_test"]].mean() for name in names]
    return {
        f"{prefix}_{name}_rate": (successes + PRIOR_EXPOSURES * mean) / (sums[0] + PRIOR_EXPOSURES)
        for name, mean, successes in zip(names, means, sums[1:], strict=True)
    }


def _sum_over_values(log, matrix, by_visitor, columns=None):
    """Return past sums over the exposures that share a field value with each row, added over its values."""
    rows, values = matrix[log["item"]].nonzero()
    keys = values + by_visitor * log["visitor"][rows] * matrix.shape[1]
    sums = PastSums(log, keys, rows).compute_sums(columns or _get_outcome_columns(log))
    return [np.bincount(rows, each, len(log.exposures)) for each in sums]


def _sum_out_of_fold(log, keys, fold_keys, columns):
    """Return sums by key over the training rows of other folds. A test row gets all, rescaled."""
    cells, is_training = keys * FOLD_COUNT + fold_keys % FOLD_COUNT, ~log["is_test"]
    sums = []
    for values in columns:
        by_cell = np.bincount(cells, values * is_training, (keys.max() + 1) * FOLD_COUNT)
        totals = by_cell.reshape(-1, FOLD_COUNT).sum(axis=1)[keys]
        sums.append(np.where(is_training, totals - by_cell[cells], totals * (1 - 1 / FOLD_COUNT)))
    return sums
