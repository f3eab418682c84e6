"""Times `CounterfactualRecommender` on KuaiRand-Pure's impressions (Gao et al., CIKM 2022), in CPU seconds.

A smaller size takes all rows of fewer users.

python -m benchmarks.recommender [--rows 10000 100000 2000000]
"""

import argparse
import tempfile
import time
from pathlib import Path

import polars as pl

from benchmarks.quality.public import find_public_file
from unbait.models import CounterfactualRecommender
from unbait.service.file_formats.output import print_rows

REQUEST_COUNT = 200


def measure_call(function, *args, **kwargs):
    """Return the result of `function` and its CPU seconds."""
    start_time = time.process_time()
    return function(*args, **kwargs), time.process_time() - start_time


def measure_size(log, videos):
    recommender = CounterfactualRecommender("cpu", exposure_fields=["upload_type", "music_type"])
    _, fit_seconds = measure_call(recommender.fit, log, videos, columns={"satisfied": "long_view"})
    users = log["user_id"].sample(REQUEST_COUNT, with_replacement=True, seed=0)
    recommend_seconds = sum(measure_call(recommender.recommend, user)[1] for user in users)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "model"
        return {
            "rows": len(log),
            "users": log["user_id"].n_unique(),
            "fit, s": fit_seconds,
            "recommend, ms": 1000 * recommend_seconds / REQUEST_COUNT,
            "predict all rows, s": measure_call(recommender.predict, log)[1],
            "save, s": measure_call(recommender.save, path)[1],
            "load, s": measure_call(CounterfactualRecommender.load, path)[1],
            "file, MB": path.stat().st_size / 1e6,
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000, 100_000, 2_000_000])
    log, videos = (
        pl.read_csv(find_public_file(f"kuairand/{name}.csv.gz"), schema_overrides={"tag": pl.String})
        for name in ("early", "videos")
    )
    log, videos = log.sort("user_id", "time_ms"), videos.with_columns(pl.col("tag").str.split(","))
    print_rows([measure_size(log.head(row_count), videos) for row_count in parser.parse_args().rows], "table")


if __name__ == "__main__":
    main()
