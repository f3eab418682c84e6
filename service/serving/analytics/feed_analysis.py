"""Analyses a whole feed: each item's rank in both orders, and its clickbait verdict."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import msgspec
import numpy as np

from unbait.scoring.analysis import clickbait
from unbait.scoring.arrays import Ints
from unbait.scoring.ranking.baselines import rank_by_baseline
from unbait.scoring.ranking.decayed_counts import CounterWeighting
from unbait.scoring.ranking.posterior import UNTRAINED_MODEL
from unbait.service.serving.ranking.query import RankingQuery
from unbait.service.serving.ranking.scoring import score_rows
from unbait.service.serving.state.serving_state import ServingState
from unbait.stream.events.hashing import hash_id

VerdictLabel = Literal["bait", "held_back"]

VERDICT_LABELS: dict[int, VerdictLabel | None] = {
    clickbait.BAIT: "bait",
    clickbait.HELD_BACK: "held_back",
    clickbait.UNDECIDED: None,
}


class ItemAnalysis(msgspec.Struct, kw_only=True):
    """An item's 1-based ranks before overrides, and its clickbait verdict with the supporting evidence."""

    place: int | None = None
    ctr_place: int | None = None
    verdict: VerdictLabel | None = None
    pull: float | None = None
    satisfaction: float | None = None
    seconds: float | None = None
    by_satisfaction: bool = False
    by_reading: bool = False


class TypicalValues(msgspec.Struct):
    """The satisfaction per click and the reading time of a feed's typical item; null if not reported."""

    satisfaction: float | None
    seconds: float | None


@dataclass(frozen=True)
class FeedAnalysis:
    eligible_count: int
    ranks: dict[str, Ints]
    """For "score" and "ctr", each row's 1-based rank before overrides; 0 for an ineligible row."""
    findings: clickbait.ClickbaitReport
    """Its `items` are indexed by catalog row."""

    def get_item_analysis(self, row: int) -> ItemAnalysis:
        """Describes the item in catalog `row`. One that is newer than the analysis has no rank or verdict."""
        if row >= len(self.findings.items):
            return ItemAnalysis()
        result = self.findings.items[row]
        return ItemAnalysis(
            place=int(self.ranks["score"][row]) or None,
            ctr_place=int(self.ranks["ctr"][row]) or None,
            verdict=VERDICT_LABELS[int(result["verdict"])],
            pull=_round_or_none(result["pull"]),
            satisfaction=_round_or_none(result["satisfaction"]),
            seconds=_round_or_none(result["seconds"]),
            by_satisfaction=bool(result["by_satisfaction"]),
            by_reading=bool(result["by_reading"]),
        )

    @property
    def typical_values(self) -> TypicalValues:
        return TypicalValues(
            _round_or_none(self.findings.typical_satisfaction),
            _round_or_none(self.findings.typical_reading_seconds),
        )


def analyze_feed(state: ServingState, query: RankingQuery, rows: Ints, half_life: float) -> FeedAnalysis:
    """Analyses `rows`, the eligible rows of `query.feed`. `half_life` is in seconds.

    It only reads `state`, so it can run on a worker thread.
    """
    feed, row_count = state.feeds[query.feed], int(rows.max(initial=-1)) + 1
    ctr_order, _ = rank_by_baseline(feed.raw_counts[rows], "ctr", state.catalog.keys[rows])
    ranks: dict[str, Ints] = {}
    for name, order in (("score", score_rows(state, query, rows).order), ("ctr", ctr_order)):
        ranks[name] = np.zeros(row_count, np.int32)
        ranks[name][rows[order]] = np.arange(1, len(rows) + 1)

    counters = feed.counters[rows]
    model = state.model.model if state.model else UNTRAINED_MODEL
    weighting = CounterWeighting.from_counters(model.for_feed(hash_id(query.feed)), counters, half_life)
    report = clickbait.detect_clickbait(counters, weighting)
    results = np.zeros(row_count, clickbait.CLICKBAIT_RESULT)
    results["pull"] = results["satisfaction"] = results["seconds"] = np.nan
    results[rows] = report.items
    # The counts of an item in a headline test mix its variants, so a verdict could apply to the wrong one.
    headline_test_rows = [row for row in list(state.catalog.headlines) if row < row_count]
    results["verdict"][headline_test_rows] = clickbait.UNDECIDED
    return FeedAnalysis(len(rows), ranks, report._replace(items=results))


def search_items(item_ids: Sequence[str], get_headlines: Callable[[int], str], text: str) -> Ints:
    """Returns the rows whose id or headlines contain every word of `text`, ignoring case."""
    rows: Sequence[int] = range(len(item_ids))
    for word in sorted(set(text.casefold().split()), key=len, reverse=True):
        rows = [
            row for row in rows if word in item_ids[row].casefold() or word in get_headlines(row).casefold()
        ]
    return np.array(rows, np.intp)


def _round_or_none(value: float) -> float | None:
    return None if math.isnan(value) else round(float(value), 4)
