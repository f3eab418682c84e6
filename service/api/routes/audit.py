"""The audit trail, and the controls that are in effect."""

import asyncio
from itertools import islice
from typing import Annotated, Any

import msgspec
from fastapi import Query
from msgspec import UNSET, UnsetType
from msgspec.structs import asdict

from unbait.service.api.dependencies import (
    ClockDep,
    EditorialRepositoryDep,
    SynchronizerDep,
)
from unbait.service.api.protocol.declarations import RouteDeclaration, create_router
from unbait.service.api.protocol.responses import JsonResponse
from unbait.service.api.services.lookups import get_state_with_feed
from unbait.service.serving.analytics.annotated_items import get_served_controls
from unbait.service.serving.ranking.exclusion import find_exclusion
from unbait.stream.events.schema import DEFAULT_FEED
from unbait.stream.repositories.editorial.overrides import NO_RULES, ItemControls

router = create_router("editing")

_MAX_LISTED_ITEMS = 500


class ControlledItem(ItemControls):
    """`excluded` is why the feed does not serve the item."""

    item: str
    title: str | None
    excluded: str | UnsetType = UNSET


class ControlledItemsReply(msgspec.Struct):
    """`items` has the first 500 of `total`."""

    feed: str
    total: int
    items: list[ControlledItem]


class AuditTrailEntry(msgspec.Struct):
    """`key` is a prefix of the API key's SHA-256. `feed` is null if the change applies to every feed."""

    editor: str
    key: str
    note: str
    time: float
    control: str
    feed: str | None
    item: str | None
    before: Any
    after: Any
    title: str | None


class AuditTrailReply(msgspec.Struct):
    entries: list[AuditTrailEntry]


@router.get("/audit/controls")
@RouteDeclaration("admin")
async def list_controlled_items(
    synchronizer: SynchronizerDep, clock: ClockDep, feed: str = DEFAULT_FEED
) -> JsonResponse[ControlledItemsReply]:
    """The items that are pinned or boosted in a feed, or that an editor has hidden or set to expire."""
    state, now = get_state_with_feed(synchronizer, feed), clock()
    catalog, rules = state.catalog, state.rules.get(feed, NO_RULES)
    pinned_ids = sorted(rules.pins, key=rules.pins.__getitem__)
    overridden_ids = (catalog.item_ids[row] for row in reversed(catalog.visibility_overrides))
    item_ids = dict.fromkeys([*pinned_ids, *rules.boosts, *overridden_ids])
    items = [
        ControlledItem(
            **asdict(get_served_controls(state, feed, item_id)),
            item=item_id,
            title=catalog.get_title(catalog.get_row(item_id)),
            excluded=find_exclusion(state, feed, item_id, now) or UNSET,
        )
        for item_id in islice(item_ids, _MAX_LISTED_ITEMS)
    ]
    return JsonResponse(ControlledItemsReply(feed, len(item_ids), items))


@router.get("/audit")
@RouteDeclaration("admin")
async def get_audit_trail(
    repository: EditorialRepositoryDep,
    synchronizer: SynchronizerDep,
    n: Annotated[int, Query(ge=1, le=100_000)] = 100,
    item: str | None = None,
) -> JsonResponse[AuditTrailReply]:
    """The changes that editors made, newest first."""
    stored_entries = await asyncio.to_thread(repository.read_audit_entries, n, item)
    catalog = synchronizer.state.catalog
    entries = [
        AuditTrailEntry(
            **asdict(entry.author),
            time=entry.time,
            control=entry.control,
            feed=entry.feed,
            item=entry.item,
            before=entry.before,
            after=entry.after,
            title=entry.item and catalog.get_title(catalog.get_row(entry.item)),
        )
        for entry in stored_entries
    ]
    return JsonResponse(AuditTrailReply(entries))
