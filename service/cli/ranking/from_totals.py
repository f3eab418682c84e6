"""Ranks a large table of totals. Its rows have no ids and describe no item, so counting is a plain sum."""

import numpy as np
import polars as pl

from unbait.scoring.arrays import Ints
from unbait.scoring.ranking.baselines import BaselineOrder, compute_sort_values, rank_by_baseline
from unbait.service.file_formats.columns import COUNT_PARTS
from unbait.stream.events.hashing import factorize_keys
from unbait.stream.events.schema import DEFAULT_FEED

from .file_ranking import FileRanking, choose_feed, compute_stats


def rank_totals(totals: pl.DataFrame, feed: str | None, by: BaselineOrder, limit: int | None) -> FileRanking:
    """The best `limit` items of `feed`, or all. `totals` is in `TOTALS_SCHEMA`."""
    feeds = totals["feed"].unique().to_list() if "feed" in totals else [DEFAULT_FEED]
    feed = choose_feed(feed, feeds)
    ids, sums = _sum_by_item(totals.filter(feed=feed) if len(feeds) > 1 else totals)
    stats = compute_stats(*sums)
    if limit:
        order, scores = rank_by_baseline(stats, by, np.arange(len(stats)), limit)
    else:  # Polars sorts on all cores, in under half of numpy's time.
        values = pl.DataFrame({"value": compute_sort_values(stats, by)}).with_row_index()
        ranked = values.sort("value", descending=True, maintain_order=True)
        order, scores = ranked["index"].to_numpy(), np.maximum(ranked["value"].to_numpy(), 0)
    return FileRanking(stats, order, scores, ids.gather)


def _sum_by_item(totals: pl.DataFrame) -> tuple[pl.Series, list[Ints]]:
    """The distinct items in order of first occurrence, and their sums for each of COUNT_PARTS.

    As in the service, an id's 64-bit hash identifies it. On ten million ids, grouping the hashes by sorting
    takes under a third of the time of an ordered `group_by`.
    """
    ids, columns = totals["item"], [totals[part].to_numpy() for part in COUNT_PARTS]
    keys = ids.hash().to_numpy()
    sorted_keys = np.sort(keys)
    if (sorted_keys[1:] != sorted_keys[:-1]).all():
        return ids, columns
    distinct_keys, item_indexes = factorize_keys(keys)
    sums = np.zeros((len(columns), len(distinct_keys)), np.int64)
    for item_sums, column in zip(sums, columns, strict=True):
        np.add.at(item_sums, item_indexes, column)
    row_indexes = np.empty(len(distinct_keys), np.intp)
    row_indexes[item_indexes] = np.arange(len(keys))
    return ids.gather(row_indexes), list(sums)
