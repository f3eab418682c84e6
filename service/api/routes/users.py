"""DELETE /users/{user}: erases a user or a session."""

import asyncio
from contextlib import suppress

from unbait.service.api.dependencies import (
    ConsistencyWaiterDep,
    StoreDep,
    SynchronizerDep,
)
from unbait.service.api.protocol.declarations import RouteDeclaration, create_router
from unbait.service.api.protocol.responses import JsonResponse, OkReply
from unbait.service.api.services.consistency import WAIT_TIMEOUT_SECONDS
from unbait.stream.log.interface import LogUnavailable
from unbait.stream.repositories.catalog.erasure import erase_user

router = create_router("users")


_COUNTING_TIMEOUT_SECONDS = 5


@router.delete("/users/{user:id}")
@RouteDeclaration("admin")
async def delete_user(
    store: StoreDep, waiter: ConsistencyWaiterDep, synchronizer: SynchronizerDep, user: str
) -> JsonResponse[OkReply]:
    """Removes the profile, histories and vectors of a user and their sessions, or of a session."""
    # An uncounted sign-in would join a session too late. An outage of the log does not prevent the erasure.
    with suppress(LogUnavailable):
        await waiter.wait_until_counted(timeout_seconds=_COUNTING_TIMEOUT_SECONDS)
    erasure_count = await asyncio.to_thread(erase_user, store, user)
    await synchronizer.wait_until(
        lambda: synchronizer.checkpoint.profiles.erasure_count >= erasure_count, WAIT_TIMEOUT_SECONDS
    )
    return JsonResponse(OkReply("ok"))
