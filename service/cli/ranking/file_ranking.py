"""The ranking of one feed in a file, and the steps that do not depend on how the file was counted."""

import sys
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from unbait.scoring.arrays import Floats, Ints, Records
from unbait.scoring.ranking.baselines import BASELINE_STATS, compute_baseline_stats
from unbait.service.errors import UserError
from unbait.stream.events.schema import DEFAULT_FEED

if TYPE_CHECKING:
    import polars as pl

_CHUNK_ITEMS = 1 << 14


class FileRanking(NamedTuple):
    stats: Records
    """BASELINE_STATS for each item of the feed, in order of first occurrence."""
    order: Ints
    """Indexes into `stats`, best first."""
    scores: Floats
    """Aligned with `order`."""
    get_ids: Callable[[Ints], list[str] | pl.Series]
    """The item ids at some indexes into `stats`."""


def choose_feed(requested: str | None, feeds: Collection[str]) -> str:
    """The feed to rank, given the value of `--feed` and the `feeds` in the file."""
    if requested in feeds or (requested is None and len(feeds) <= 1):
        return requested or next(iter(feeds), DEFAULT_FEED)
    if requested is None and DEFAULT_FEED in feeds:
        print(f"ranking the feed `{DEFAULT_FEED}`; --feed chooses among {sorted(feeds)}", file=sys.stderr)
        return DEFAULT_FEED
    raise UserError(f"choose a feed with --feed: the file has {sorted(feeds)}")


def compute_stats(exposures: Ints, clicks: Ints, satisfied: Ints) -> Records:
    """As `compute_baseline_stats`, in chunks whose temporary arrays stay in the CPU cache."""
    stats = np.empty(len(exposures), BASELINE_STATS)
    for start in range(0, len(stats), _CHUNK_ITEMS):
        chunk = slice(start, start + _CHUNK_ITEMS)
        stats[chunk] = compute_baseline_stats(exposures[chunk], clicks[chunk], satisfied[chunk])
    return stats
