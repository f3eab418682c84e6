"""KuaiRand-Pure's clicks of 8 to 21 April 2022 (Gao et al., CIKM 2022), as input for the CR paper's protocol.

Its videos have no titles, so their format fields are the exposure features.
"""

import numpy as np
import polars as pl

from benchmarks.quality.public import find_public_file
from unbait.evaluation.metrics import compute_grouped_auc

RANDOM_END_MS = 1_650_902_400_000
"""26 April. The later random exposures are the test set of another benchmark."""
IS_SATISFIED = (pl.col("is_click") == 1) & (pl.col("long_view") + pl.col("is_like") > 0)


class KuaiRandClicks:
    """The clicks that the site's recommender led to, and the later random exposures as a second test."""

    exposure_fields = ("video_type", "upload_type", "server_width", "server_height", "music_type")

    def __init__(self):
        videos, log, random_log = (
            pl.read_csv(find_public_file(f"kuairand/{name}.csv.gz"), schema_overrides={"tag": pl.String})
            for name in ("videos", "early", "random")
        )
        fields = videos.sort("video_id").select(
            *self.exposure_fields,
            "video_duration",
            pl.col("author_id").cast(pl.String),
            pl.col("tag").str.split(","),
        )
        self.item_fields = [
            {name: value for name, value in row.items() if value is not None} for row in fields.to_dicts()
        ]
        clicks = log.filter(pl.col("is_click") == 1)
        self.users, self.items, self.is_satisfied = extract_columns(clicks)
        is_known = pl.col("video_id").is_in(clicks["video_id"].implode())
        self._random_exposures = extract_columns(
            random_log.filter(is_known, pl.col("time_ms") < RANDOM_END_MS)
        )

    def measure_lists(self, users, top_items, score_pairs):
        """Return the mean AUC within each of `users` for satisfaction on random exposures."""
        if score_pairs is None:
            return {}
        is_kept = np.isin(self._random_exposures[0], users)
        shown_users, items, is_satisfied = (column[is_kept] for column in self._random_exposures)
        aucs = compute_grouped_auc(shown_users, score_pairs(shown_users, items), is_satisfied)
        return {"random auc": float(aucs.mean())}


def extract_columns(log):
    """Return the user, the video and the satisfaction of each row of `log`."""
    return [column.to_numpy() for column in log.select("user_id", "video_id", IS_SATISFIED)]
