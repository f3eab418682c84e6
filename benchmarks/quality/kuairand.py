"""Measures mean per-user AUC for satisfaction on KuaiRand-Pure (Gao et al., CIKM 2022), split by time.

No method sees any exposure of the tested period. The peers are tuned on the two days before it.

python -m benchmarks.quality.kuairand [METHOD…] [--validation] [--cache DIRECTORY]
"""

import numpy as np
import polars as pl

from benchmarks.quality.logged.comparison import Split, compare_methods
from benchmarks.quality.logged.exposure_log import ExposureLog
from benchmarks.quality.public import find_public_file, read_public_table
from unbait.evaluation.metrics import compute_grouped_auc

VALIDATION_START, TEST_START = 1_651_330_000, 1_651_505_000
CATEGORICAL_FIELDS = ("author_id", "video_type", "upload_type", "music_type")
NUMERIC_FIELDS = ("video_duration", "server_width", "server_height")


def read_exposures(file_name):
    """Return the rows of one of the logs. A reward is a click with a long view or a like."""
    is_click, is_satisfied = pl.col("is_click") == 1, (pl.col("long_view") == 1) | (pl.col("is_like") == 1)
    return pl.read_csv(find_public_file(f"kuairand/{file_name}")).select(
        visitor="user_id",
        item="video_id",
        time=pl.col("time_ms") / 1000,
        position=0,
        click=is_click,
        reward=is_click & is_satisfied,
    )


def build_log(name, training, test):
    """Return the log of the exposures in `training` and `test`. Each exposure is a list of its own."""
    videos = {
        int(row["video_id"]): {
            **{name: row[name] for name in CATEGORICAL_FIELDS},
            **{name: float(row[name]) for name in NUMERIC_FIELDS if row[name]},
            "tag": row["tag"].split(","),
        }
        for row in read_public_table("kuairand/videos.csv.gz")
    }
    exposures = pl.concat([training.with_columns(is_test=False), test.with_columns(is_test=True)])
    exposures = exposures.sort("time", maintain_order=True).with_columns(list=pl.int_range(pl.len()))
    visitor_ids, item_ids = (
        [*map(str, range(count))] for count in (exposures["visitor"].max() + 1, len(videos))
    )
    return ExposureLog(name, visitor_ids, item_ids, [videos[int(id)] for id in item_ids], exposures, False)


def build_split(log, start_time=0, end_time=np.inf):
    """Measure on the test exposures of `log` from `start_time` until `end_time`."""
    test = log.exposures.filter("is_test")
    is_measured = test["time"].is_between(start_time, end_time, closed="left").to_numpy()
    users, rewards = test["visitor"].to_numpy()[is_measured], test["reward"].to_numpy()[is_measured]
    visitors = np.intersect1d(users[rewards], users[~rewards])
    return Split(log, lambda scores: (compute_grouped_auc(users, scores[is_measured], rewards), visitors))


def load_splits(is_validation):
    start_time, end_time = (VALIDATION_START, TEST_START) if is_validation else (TEST_START, np.inf)
    exposures = read_exposures("log.csv.gz").filter(pl.col("time") < end_time)
    is_test = pl.col("time") >= start_time
    log = build_log(f"kuairand{start_time}", exposures.filter(~is_test), exposures.filter(is_test))
    return [build_split(log)]


if __name__ == "__main__":
    compare_methods(__doc__, "auc", load_splits, ("rate", "linear", "out-of-fold"))
