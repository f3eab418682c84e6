"""DELETE /feeds/{feed}: deletes a feed."""

import asyncio

from fastapi import HTTPException

from unbait.service.api.dependencies import (
    ConsistencyWaiterDep,
    StoreDep,
    SynchronizerDep,
)
from unbait.service.api.protocol.changes import AuthorFromQuery
from unbait.service.api.protocol.declarations import RouteDeclaration, create_router
from unbait.service.api.protocol.responses import JsonResponse, OkReply
from unbait.service.api.services.consistency import WAIT_TIMEOUT_SECONDS
from unbait.stream.repositories.catalog import feeds

router = create_router("editing")


@router.delete("/feeds/{feed:id}")
@RouteDeclaration("admin", other_statuses=(202,))
async def delete_feed(
    store: StoreDep,
    synchronizer: SynchronizerDep,
    waiter: ConsistencyWaiterDep,
    author: AuthorFromQuery,
    feed: str,
) -> JsonResponse[OkReply]:
    """Removes a feed and its counts, and frees its slot in `max_feeds`. `default` is only emptied."""
    # Events that were accepted earlier would otherwise create the feed again.
    if not await waiter.wait_until_counted():
        raise HTTPException(
            503,
            f"feed {feed!r} was not deleted: earlier events are uncounted after {WAIT_TIMEOUT_SECONDS} s",
        )
    if feed not in (await asyncio.to_thread(store.read_checkpoint)).feeds.names:
        raise HTTPException(404, f"there is no feed {feed!r}")
    deletion_count = await asyncio.to_thread(feeds.delete_feed, store, feed, author)
    is_served = await synchronizer.wait_until(
        lambda: synchronizer.checkpoint.feeds.deletion_count >= deletion_count, WAIT_TIMEOUT_SECONDS
    )
    return JsonResponse(OkReply("ok"), 200 if is_served else 202)
