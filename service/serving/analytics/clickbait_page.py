"""The clickbait page: bait, good items with weak headlines, and a scatter plot of the tested items."""

import io

import msgspec
import numpy as np
from msgspec import UNSET, UnsetType
from msgspec.structs import asdict

from unbait.scoring.analysis.clickbait import BAIT, HELD_BACK
from unbait.scoring.arrays import Ints
from unbait.service.file_formats.output import write_csv
from unbait.service.serving.ranking.query import RankedList, RankingQuery
from unbait.service.serving.replies.entries import build_entries
from unbait.service.serving.state.serving_state import ServingState

from .annotated_items import AnnotatedItem, build_annotated_items, score_in_given_order, select_eligible_rows
from .feed_analysis import FeedAnalysis, ItemAnalysis, TypicalValues

_MAX_SCATTER_POINTS = 600
_CSV_COLUMNS = (
    *("item", "title", "verdict", "pull", "satisfaction", "seconds", "by_satisfaction", "by_reading"),
    *("exposures", "clicks", "satisfied", "ctr", "place", "ctr_place"),
)


class ScatterPoint(ItemAnalysis, kw_only=True):
    item: str
    score: float
    title: str | None
    headline: str | UnsetType = UNSET


class ClickbaitPage(msgspec.Struct):
    """`tested` counts the items with enough exposures for a verdict. `points` has the most exposed ones."""

    feed: str
    tested: int
    typical: TypicalValues
    bait: list[AnnotatedItem]
    bait_total: int
    held_back: list[AnnotatedItem]
    held_back_total: int
    points: list[ScatterPoint]


def build_clickbait_page(
    state: ServingState, query: RankingQuery, analysis: FeedAnalysis, max_items: int
) -> ClickbaitPage:
    """Build the page of `query.feed`, with the `max_items` most clicked items of each verdict."""
    results, counts = analysis.findings.items, state.feeds[query.feed].raw_counts

    def select_top(rows: Ints, column: str, count: int) -> RankedList:
        order = np.argsort(-counts[column][rows], kind="stable")
        return score_in_given_order(state, query, rows[order[:count]])

    tested_rows = select_eligible_rows(state, query, np.flatnonzero(results["tested"]))
    bait_rows = tested_rows[results["verdict"][tested_rows] == BAIT]
    held_back_rows = tested_rows[results["verdict"][tested_rows] == HELD_BACK]
    plotted = select_top(tested_rows, "exposures", _MAX_SCATTER_POINTS)
    return ClickbaitPage(
        feed=query.feed,
        tested=len(tested_rows),
        typical=analysis.typical_values,
        bait=build_annotated_items(state, query, analysis, select_top(bait_rows, "clicks", max_items)),
        bait_total=len(bait_rows),
        held_back=build_annotated_items(
            state, query, analysis, select_top(held_back_rows, "clicks", max_items)
        ),
        held_back_total=len(held_back_rows),
        points=[
            ScatterPoint(
                **asdict(analysis.get_item_analysis(row)),
                item=entry.item,
                score=entry.score,
                title=entry.title,
                headline=UNSET if entry.headline is None else entry.headline,
            )
            for entry, row in zip(build_entries(state, query, plotted), plotted.rows.tolist(), strict=True)
        ],
    )


def format_clickbait_csv(page: ClickbaitPage) -> str:
    """Return the items of both verdicts as CSV. There is a header even without items."""
    if not (items := page.bait + page.held_back):
        return ",".join(_CSV_COLUMNS) + "\n"
    output = io.StringIO()
    write_csv([{column: getattr(item, column) for column in _CSV_COLUMNS} for item in items], output)
    return output.getvalue()
