"""Prints a file's ranking, with the keys that the HTTP API gives an item."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from unbait.scoring.arrays import Ints
from unbait.scoring.ranking.baselines import describe_items, estimate_rates, sum_pooled_counts
from unbait.service.file_formats.columns import COUNT_PARTS
from unbait.service.file_formats.output import OutputFormat, print_rows

from .file_ranking import FileRanking

if TYPE_CHECKING:
    import polars as pl

MIN_FRAME_ROWS = 20_000
"""Fewer rows are printed one by one in less than the 0.25 s of CPU time that importing Polars takes."""


def print_ranking(ranking: FileRanking, format: OutputFormat, table_columns: Sequence[str]) -> None:
    """Write `ranking` to stdout in `format`. A table shows only `table_columns`."""
    pool = sum_pooled_counts(ranking.stats)
    if len(ranking.order) >= MIN_FRAME_ROWS:
        from unbait.service.file_formats.frame_output import print_frames

        print_frames(partial(_build_frame, ranking, pool), len(ranking.order), format, table_columns)
        return
    items = describe_items(list(ranking.get_ids(ranking.order)), ranking.stats[ranking.order], pool)
    rows = (
        {**item, "score": score, "rank": rank}
        for rank, (item, score) in enumerate(zip(items, ranking.scores.tolist(), strict=True), 1)
    )
    print_rows(rows, format, table_columns)


def _build_frame(ranking: FileRanking, pool: Ints, page: slice) -> pl.DataFrame:
    """The rows at the indexes `page` of the ranking, as `describe_items` gives them."""
    import polars as pl

    stats = ranking.stats.take(indexes := ranking.order[page])
    rates = estimate_rates(stats, pool)
    return pl.DataFrame(
        {
            "item": ranking.get_ids(indexes),
            **{part: stats[part] for part in COUNT_PARTS},
            "ctr": pl.Series(rates.ctr, nan_to_null=True),
            "wilson": pl.DataFrame({bound: stats[bound] for bound in ("lower", "upper")}).to_struct(),
            "exposures_needed": pl.Series(rates.exposures_needed, nan_to_null=True).cast(pl.Int64),
            "enough_data": rates.enough_data,
            "flagged": rates.flagged,
            "score": ranking.scores[page],
            "rank": np.arange(page.start, page.stop) + 1,
        }
    )
