"""Headline tests: lists the running ones, and applies editors' changes."""

import asyncio
from typing import Annotated, cast

import msgspec
from fastapi import HTTPException, Query, Request
from msgspec import UNSET, UnsetType

from unbait.service.api.dependencies import (
    ClockDep,
    ConsistencyWaiterDep,
    EditorialRepositoryDep,
    SynchronizerDep,
)
from unbait.service.api.protocol.changes import HeadlinesChange, read_change
from unbait.service.api.protocol.declarations import RouteDeclaration, create_router
from unbait.service.api.protocol.responses import JsonResponse
from unbait.service.api.services.lookups import get_item_row, get_state_with_feed
from unbait.service.serving.ranking.exclusion import find_exclusion
from unbait.service.serving.replies.headline_tests import HeadlineTestResult, build_headline_test_result
from unbait.stream.events.schema import ItemEvent

router = create_router("editing")

_RESCORE_TIMEOUT_SECONDS = 10


class ItemHeadlineTest(HeadlineTestResult, kw_only=True):
    item: str


class HeadlineTestsReply(msgspec.Struct):
    """`tests` has the first `n` of `total`."""

    feed: str
    total: int
    tests: list[ItemHeadlineTest]


class HeadlinesReply(msgspec.Struct):
    """`excluded` is why the feed does not serve the item."""

    item: str
    headlines: list[str]
    headline_test: HeadlineTestResult | None
    excluded: str | UnsetType = UNSET


@router.get("/feeds/{feed:id}/headlines")
@RouteDeclaration("read")
async def list_headline_tests(
    synchronizer: SynchronizerDep, clock: ClockDep, feed: str, n: Annotated[int, Query(ge=1, le=1000)] = 50
) -> JsonResponse[HeadlineTestsReply]:
    """The feed's headline tests, in descending order of the item's exposures."""
    state = get_state_with_feed(synchronizer, feed)
    rows = state.catalog.get_headline_test_rows(feed, clock())
    order = (-state.feeds[feed].raw_counts["exposures"][rows]).argsort(kind="stable")
    tests = [
        ItemHeadlineTest(item=state.catalog.item_ids[row], **msgspec.structs.asdict(result))
        for row in rows[order[:n]].tolist()
        if (result := build_headline_test_result(state, feed, row))
    ]
    return JsonResponse(HeadlineTestsReply(feed, len(rows), tests))


@router.put("/feeds/{feed:id}/items/{id:id}/headlines")
@RouteDeclaration("admin", body=HeadlinesChange, other_statuses=(202,))
async def set_headlines(
    request: Request,
    repository: EditorialRepositoryDep,
    synchronizer: SynchronizerDep,
    waiter: ConsistencyWaiterDep,
    clock: ClockDep,
    feed: str,
    id: str,
) -> JsonResponse[HeadlinesReply]:
    """Sets an item's headlines in every feed. Two or more start a test; none restores `title`."""
    change, author = await read_change(request, HeadlinesChange)
    get_item_row(get_state_with_feed(synchronizer, feed), id)
    headlines = _normalize_headlines(id, change.headlines)
    _, audit_offset = await asyncio.to_thread(
        repository.override_headlines, author, id, headlines, change.expected
    )
    if not await waiter.wait_for_audited_change(audit_offset):
        return JsonResponse(HeadlinesReply(id, headlines, None), 202)

    await waiter.wait_for_final_scores(_RESCORE_TIMEOUT_SECONDS)  # Only the model's score can be stale.
    state = get_state_with_feed(synchronizer, feed)
    test = build_headline_test_result(state, feed, state.catalog.get_row(id))
    return JsonResponse(
        HeadlinesReply(id, headlines, test, find_exclusion(state, feed, id, clock()) or UNSET)
    )


def _normalize_headlines(item_id: str, headlines: list[str]) -> list[str]:
    """Validate and normalize `headlines` as the same field of an item event would be."""
    try:
        event = ItemEvent(item=item_id, fields={"headlines": list(headlines)})
    except ValueError as error:
        raise HTTPException(400, str(error)) from None
    return cast(list[str], event.get_fields()["headlines"] or [])
