"""The item page: one item's detail, analysis, controls, fields and time series."""

from typing import Any

import msgspec
from msgspec import UNSET, UnsetType
from msgspec.structs import asdict

from unbait.scoring.arrays import Records
from unbait.service.serving.ranking.exclusion import find_exclusion
from unbait.service.serving.ranking.query import RankingQuery
from unbait.service.serving.replies.headline_tests import HeadlineTestResult
from unbait.service.serving.replies.item_detail import ReadingTimeComparison, build_item_detail
from unbait.service.serving.state.serving_state import ServingState

from .annotated_items import AnnotatedItem, get_served_controls
from .feed_analysis import FeedAnalysis, TypicalValues


class TimeSeriesPoint(msgspec.Struct):
    """An item's totals, score and ranks at a Unix time. A rank of 0 is below the recorded range."""

    time: float
    exposures: int
    clicks: int
    satisfied: int
    score: float
    place: int
    ctr_place: int


class ItemStoryPage(AnnotatedItem, kw_only=True):
    """`items` counts the feed's eligible items. `excluded` is why the feed does not serve this one."""

    # The fields that ItemDetail adds: a Struct can inherit fields from only one base.
    headline_test: HeadlineTestResult | None
    candidate: bool
    exposures_by_position: dict[str, int]
    reading: ReadingTimeComparison | None

    items: int
    typical: TypicalValues
    fields: dict[str, Any]
    history: list[TimeSeriesPoint]
    excluded: str | UnsetType = UNSET


def build_item_story_page(
    state: ServingState, query: RankingQuery, analysis: FeedAnalysis, row: int, points: Records
) -> ItemStoryPage:
    """Build the page of the item in catalog `row`. `points` is its stored time series."""
    detail, profile = build_item_detail(state, query, row), state.catalog.profiles.get(row)
    return ItemStoryPage(
        **asdict(detail),
        **asdict(analysis.get_item_analysis(row)),
        controls=get_served_controls(state, query.feed, detail.item),
        items=analysis.eligible_count,
        typical=analysis.typical_values,
        fields=profile.fields if profile else {},
        history=[
            TimeSeriesPoint(*point) for point in points[list(TimeSeriesPoint.__struct_fields__)].tolist()
        ],
        excluded=find_exclusion(state, query.feed, detail.item, query.now) or UNSET,
    )
