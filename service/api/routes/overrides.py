"""Editors' overrides: an item's controls, and a feed's rules."""

import asyncio
from functools import partial

from fastapi import Request
from msgspec import UNSET, UnsetType
from msgspec.structs import asdict, astuple

from unbait.service.api.dependencies import (
    ClockDep,
    ConsistencyWaiterDep,
    EditorialRepositoryDep,
    SynchronizerDep,
)
from unbait.service.api.protocol.changes import ItemControlsChange, ListRulesChange, read_change
from unbait.service.api.protocol.declarations import RouteDeclaration, create_router
from unbait.service.api.protocol.responses import JsonResponse
from unbait.service.api.services.lookups import get_item_row, get_state_with_feed
from unbait.service.serving.analytics.annotated_items import get_served_controls
from unbait.service.serving.ranking.exclusion import find_exclusion, is_servable
from unbait.service.serving.state.serving_state import ServingState
from unbait.stream.repositories.editorial.overrides import (
    NO_RULES,
    ItemControls,
    ListRules,
    OverrideRejectedError,
    get_list_rules,
)

router = create_router("editing")


class ItemControlsReply(ItemControls):
    """`excluded` is why the feed does not serve the item."""

    item: str
    excluded: str | UnsetType = UNSET


@router.patch("/feeds/{feed:id}/items/{id:id}/controls")
@RouteDeclaration("admin", body=ItemControlsChange, other_statuses=(202,))
async def update_item_controls(
    request: Request,
    repository: EditorialRepositoryDep,
    synchronizer: SynchronizerDep,
    waiter: ConsistencyWaiterDep,
    clock: ClockDep,
    feed: str,
    id: str,
) -> JsonResponse[ItemControlsReply]:
    """Pins or boosts an item in this feed; hides or expires it in every feed. null removes a control."""
    change, author = await read_change(request, ItemControlsChange)
    state = get_state_with_feed(synchronizer, feed)
    if not any(astuple(get_served_controls(state, feed, id))):  # A control can outlive its item.
        get_item_row(state, id)
    expected = {str(control): value for control, value in change.expected.items()}
    is_served = partial(is_servable, state=state)
    controls, audit_offset = await asyncio.to_thread(
        repository.update_item_controls, author, feed, id, change.get_changes(), expected, is_served
    )
    reply = ItemControlsReply(item=id, **asdict(controls))
    if not await waiter.wait_for_audited_change(audit_offset):
        return JsonResponse(reply, 202)
    reply.excluded = find_exclusion(synchronizer.state, feed, id, clock()) or UNSET
    return JsonResponse(reply)


@router.get("/feeds/{feed:id}/rules")
@RouteDeclaration("read")
async def get_feed_rules(synchronizer: SynchronizerDep, feed: str) -> JsonResponse[ListRules]:
    """The filters, caps and other rules that apply to every list of this feed."""
    return JsonResponse(get_list_rules(get_state_with_feed(synchronizer, feed).rules.get(feed, NO_RULES)))


@router.patch("/feeds/{feed:id}/rules")
@RouteDeclaration("admin", body=ListRulesChange, other_statuses=(202,))
async def update_feed_rules(
    request: Request,
    repository: EditorialRepositoryDep,
    synchronizer: SynchronizerDep,
    waiter: ConsistencyWaiterDep,
    clock: ClockDep,
    feed: str,
) -> JsonResponse[ListRules]:
    """Replaces the rules that the body names, or adds and removes single filters and caps."""
    change, author = await read_change(request, ListRulesChange)
    # Optimistic concurrency: validation reads the serving state, so it cannot run inside the transaction.
    while True:
        before = await asyncio.to_thread(repository.load_list_rules, feed)
        state, after = get_state_with_feed(synchronizer, feed), change.apply_to(before)
        adds_filter = not set(after.filters) <= set(before.filters)
        if adds_filter and _excludes_every_item(state, feed, after.filters, clock()):
            raise OverrideRejectedError(
                "no item passes these filters, so the feed would be empty: check them"
            )
        is_stored, audit_offset = await asyncio.to_thread(
            repository.update_list_rules, author, feed, before, after
        )
        is_served = await waiter.wait_for_audited_change(audit_offset)
        if is_stored:
            return JsonResponse(after, 200 if is_served else 202)


def _excludes_every_item(state: ServingState, feed: str, filters: tuple[str, ...], now: float) -> bool:
    """False for a feed that has no eligible item to begin with."""
    # The mask's last element stands for an unknown item.
    filter_mask = state.catalog.field_columns.get_filter_mask(filters, len(state.catalog))[:-1]
    passes = filter_mask[state.get_eligibility_mask(feed, now)]
    return len(passes) > 0 and not passes.any()
