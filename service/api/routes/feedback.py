"""POST /feedback: writes events to the log."""

from typing import Literal

import msgspec
from fastapi import Request
from msgspec import UNSET, UnsetType

from unbait.service.api.dependencies import (
    ConsistencyWaiterDep,
    EventWriterDep,
)
from unbait.service.api.protocol.declarations import RouteDeclaration, create_router
from unbait.service.api.protocol.responses import JsonResponse
from unbait.service.api.protocol.timing import get_elapsed_milliseconds
from unbait.stream.events.schema import Event

router = create_router("events")


class EventRejection(msgspec.Struct):
    """`index` is the event's position in the body, from 0."""

    index: int
    reason: str


class FeedbackReply(msgspec.Struct):
    """`updated` counts the accepted item and user events. `counted` comes with 202, `message` with 400."""

    status: Literal["ok", "error"]
    accepted: int
    rejected: list[EventRejection]
    updated: int
    took_milliseconds: int = msgspec.field(name="tookMillis")
    counted: bool | UnsetType = UNSET
    message: str | UnsetType = UNSET


@router.post("/feedback")
@RouteDeclaration("write", body=Event | list[Event], other_statuses=(202, 207, 400))
async def post_feedback(
    request: Request,
    writer: EventWriterDep,
    waiter: ConsistencyWaiterDep,
    wait: bool = False,
    lines: bool = False,
) -> JsonResponse[FeedbackReply]:
    """Accepts one event, an array or JSON Lines, and responds once they are durably in the log.

    The status code is 200 if all will be counted, 207 if some, and 400 if none. With `wait` it responds
    once every route reflects them, or with 202 after 30 seconds; an empty array waits for the whole log.
    `lines` reads each line as one record, whatever its content.
    """
    record_count, receipt = await writer.write_request(request, is_json_lines=lines)
    is_served = not wait or await waiter.wait_until_served(receipt.offsets or None)
    rejected = [EventRejection(index, reason) for index, reason in receipt.rejection_reasons.items()]
    reply = FeedbackReply(
        status="ok",
        accepted=record_count - len(rejected),
        rejected=rejected,
        updated=receipt.updated_count,
        took_milliseconds=get_elapsed_milliseconds(request),
        counted=UNSET if is_served else False,
    )
    if rejected and not reply.accepted:
        reply.status, reply.message = "error", f"no event was valid: {rejected[0].reason}"
        return JsonResponse(reply, 400)
    return JsonResponse(reply, 202 if not is_served else 207 if rejected else 200)
