"""Measures NDCG@10 on the second and later lists of unseen visitors in RankLens (Metarank, CC BY-SA 4.0).

Visitors are in five folds, by a hash of their id. Each tested fold is replayed after all other visitors, so a
list is scored from the training data and the earlier lists of its fold. Folds 0 and 1 are the test set, and
the peers are tuned on fold 2.

python -m benchmarks.quality.ranklens [METHOD…] [--validation] [--cache DIRECTORY]
"""

import gzip
import json
from functools import cache

import numpy as np
import polars as pl

from benchmarks.quality.logged.comparison import Split, compare_methods
from benchmarks.quality.logged.exposure_log import ExposureLog
from benchmarks.quality.public import find_public_file
from unbait.evaluation.metrics import compute_grouped_ndcg
from unbait.stream.events.hashing import hash_ids

FOLD_COUNT, TEST_FOLDS, VALIDATION_FOLDS = 5, (0, 1), (2,)


@cache
def load_exposures():
    """Return the visitor ids, the fields by item id, and the exposures."""
    with gzip.open(find_public_file("ranklens/events.jsonl.gz")) as file:
        events = list(map(json.loads, file))
    items, rankings, clicks = (
        [event for event in events if event["event"] == kind] for kind in ("item", "ranking", "interaction")
    )
    fields = {item["item"]: {field["name"]: field["value"] for field in item["fields"]} for item in items}
    fields |= {entry["id"]: {} for each in rankings for entry in each["items"] if entry["id"] not in fields}
    visitor_ids = list(dict.fromkeys(ranking["user"] for ranking in rankings))
    item_indexes, visitor_indexes = (
        {id: index for index, id in enumerate(ids)} for ids in (fields, visitor_ids)
    )
    clicked = {(click["ranking"], click["item"]) for click in clicks}
    rows = [
        {
            "visitor": visitor_indexes[ranking["user"]],
            "item": item_indexes[entry["id"]],
            "list": index,
            "time": int(ranking["timestamp"]) / 1000,
            "position": position,
            "click": (ranking["id"], entry["id"]) in clicked,
        }
        for index, ranking in enumerate(rankings)
        for position, entry in enumerate(ranking["items"], 1)
    ]
    return visitor_ids, fields, pl.DataFrame(rows).with_columns(reward="click")


def build_split(fold):
    visitor_ids, fields, exposures = load_exposures()
    is_test = (hash_ids(visitor_ids) % FOLD_COUNT == fold)[exposures["visitor"]]
    times = exposures["time"].to_numpy()
    exposures = exposures.with_columns(is_test=is_test, time=times + is_test * (np.ptp(times) + 1))
    exposures = exposures.sort("time", maintain_order=True)
    log = ExposureLog(f"ranklens{fold}", visitor_ids, list(fields), list(fields.values()), exposures, True)
    test = exposures.filter("is_test").with_columns(is_later=pl.col("time") > pl.min("time").over("visitor"))
    later, is_later = test.filter("is_later"), test["is_later"].to_numpy()
    visitors = later.filter("reward").unique("list").sort("list")["visitor"].to_numpy()
    lists, rewards = later["list"].to_numpy(), later["reward"].to_numpy()
    return Split(log, lambda scores: (compute_grouped_ndcg(lists, scores[is_later], rewards, 10), visitors))


def load_splits(is_validation):
    return [build_split(fold) for fold in (VALIDATION_FOLDS if is_validation else TEST_FOLDS)]


if __name__ == "__main__":
    compare_methods(__doc__, "ndcg@10", load_splits, ("rate", "fm", "metarank", "lightgbm"))
