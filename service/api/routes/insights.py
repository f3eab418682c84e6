"""The dashboard's read-only routes. `serving.analytics` builds their pages."""

from typing import Annotated, Literal

import msgspec
from fastapi import Query, Response

from unbait.service.api.dependencies import (
    InsightServiceDep,
    SynchronizerDep,
    ThroughputSamplerDep,
)
from unbait.service.api.protocol.declarations import RouteDeclaration, create_router
from unbait.service.api.protocol.responses import JsonResponse
from unbait.service.serving.analytics.clickbait_page import ClickbaitPage, format_clickbait_csv
from unbait.service.serving.analytics.holdout_lift import HoldoutReport
from unbait.service.serving.analytics.item_story import ItemStoryPage
from unbait.service.serving.analytics.overview import OverviewPage
from unbait.service.serving.replies.item_detail import POSITION_BAND_LABELS
from unbait.service.serving.tasks.throughput_sampler import ThroughputPoint
from unbait.stream.events.schema import normalize_user_id

router = create_router("insights")


class FeedNamesReply(msgspec.Struct):
    feeds: list[str]


class VitalsReply(msgspec.Struct):
    """`bands` labels the position curve's entries. `problem` is why the serving state is stale, if it is."""

    points: list[ThroughputPoint]
    holdout: HoldoutReport
    bands: list[str]
    problem: str | None


@router.get("/feeds")
@RouteDeclaration("read")
async def list_feeds(synchronizer: SynchronizerDep) -> JsonResponse[FeedNamesReply]:
    """The names of the feeds."""
    return JsonResponse(FeedNamesReply(list(synchronizer.state.rankers)))


@router.get("/feeds/{feed:id}/overview")
@RouteDeclaration("read")
async def get_overview(
    service: InsightServiceDep,
    feed: str,
    n: Annotated[int, Query(ge=1, le=200)] = 20,
    user: str = "",
    q: Annotated[str, Query(max_length=200, description="Words of a title or an id.")] = "",
) -> JsonResponse[OverviewPage]:
    """The ranking beside the click-rate order. It is not logged as a served list."""
    return JsonResponse(await service.get_overview_page(feed, n, normalize_user_id(user), q.strip()))


@router.get("/feeds/{feed:id}/items/{id:id}/story")
@RouteDeclaration("read")
async def get_item_story(
    service: InsightServiceDep, feed: str, id: str, user: str = ""
) -> JsonResponse[ItemStoryPage]:
    """An item's reply, with its ranks, verdict, controls, fields and time series."""
    return JsonResponse(await service.get_item_story_page(feed, id, normalize_user_id(user)))


@router.get("/feeds/{feed:id}/bait")
@RouteDeclaration("read", other_content={"text/csv": str})
async def get_clickbait(
    service: InsightServiceDep,
    feed: str,
    n: Annotated[int, Query(ge=1, le=10_000)] = 50,
    format: Literal["json", "csv"] = "json",
) -> JsonResponse[ClickbaitPage] | Response:
    """Clickbait, and good items with weak headlines: up to `n` of each, most clicked first."""
    page = await service.get_clickbait_page(feed, n)
    if format == "json":
        return JsonResponse(page)
    headers = {"Content-Disposition": 'attachment; filename="bait.csv"'}
    return Response(format_clickbait_csv(page).encode("utf-8-sig"), media_type="text/csv", headers=headers)


@router.get("/vitals")
@RouteDeclaration("read")
async def get_vitals(
    service: InsightServiceDep, sampler: ThroughputSamplerDep, synchronizer: SynchronizerDep
) -> JsonResponse[VitalsReply]:
    """Five minutes of throughput and delay as this process measured them, and the holdout's lift."""
    holdout = await service.get_holdout_report()
    return JsonResponse(
        VitalsReply(
            list(sampler.points), holdout, POSITION_BAND_LABELS, synchronizer.outage_tracker.last_error
        )
    )
