"""`unbait rank` as one Polars query, with no validation: `polars_rank.py FILE FORMAT [N]`.

It prints the same columns in the cheapest way: compact JSON, and a table without digit grouping.
Ties come in any order.
"""

import sys

import polars as pl

Z = 1.959963984540054
TABLE_COLUMNS = ("rank", "item", "exposures", "clicks", "ctr", "lower", "upper", "enough_data", "flagged")


def build_query(path, limit):
    exposures, clicks = pl.col("exposures"), pl.col("clicks")
    centre = clicks + Z * Z / 2
    margin = Z * (clicks * (exposures - clicks) / exposures + Z * Z / 4).sqrt()
    totals = pl.scan_csv(path).group_by("item").sum()
    totals = totals.with_columns(
        score=(centre - margin) / (exposures + Z * Z), pooled_rate=clicks.sum() / exposures.sum()
    )
    if limit:
        totals = totals.top_k(limit, by="score")
    rate = pl.when(clicks > 0).then(clicks / exposures).otherwise("pooled_rate")
    required = (Z * Z * (1 - rate) / rate / 0.2**2).ceil().clip(30).cast(pl.Int64)
    return totals.sort("score", descending=True).select(
        "item",
        exposures,
        clicks,
        satisfied=0,
        ctr=clicks / exposures,
        lower="score",
        upper=(centre + margin) / (exposures + Z * Z),
        exposures_needed=required,
        enough_data=exposures >= required,
        flagged=clicks > exposures,
        score="score",
        rank=pl.int_range(1, pl.len() + 1),
    )


def print_ranking(path, format, limit=0):
    query = build_query(path, int(limit))
    if format == "csv":
        query.sink_csv(sys.stdout.buffer)
    elif format == "json":
        query.collect().write_json(sys.stdout.buffer)
    else:
        cells = query.select(TABLE_COLUMNS).with_columns(pl.col(pl.Float64).round(6)).cast(pl.String)
        cells.select(pl.all().str.pad_start(12)).sink_csv(
            sys.stdout.buffer, separator="\t", quote_style="never"
        )


if __name__ == "__main__":
    print_ranking(*sys.argv[1:])
