"""What has been counted, rejected and served, and the holdout's lift."""

import asyncio
import base64
from itertools import islice
from typing import Annotated, Literal

import msgspec
from fastapi import Query, Response
from fastapi.responses import StreamingResponse
from msgspec import UNSET, UnsetType

from unbait.service.api.dependencies import (
    LogDep,
    ServedLogWriterDep,
    StoreDep,
    SynchronizerDep,
    UsesKafkaDep,
)
from unbait.service.api.protocol.declarations import RouteDeclaration, create_router
from unbait.service.api.protocol.responses import JsonResponse
from unbait.service.runtime.retry import TRANSIENT_ERRORS
from unbait.service.serving.analytics.holdout_lift import HoldoutReport, measure_holdout_lift
from unbait.stream.repositories.counts.rejects import read_newest_rejects
from unbait.stream.repositories.serving.served_lists import ServedListLine
from unbait.stream.storage.checkpoint import EventCounts, FactTotals

from .models import ModelSummary, summarize_version

router = create_router("status")

_RECORD_PREVIEW_BYTES = 300
_JSON_LINES = "application/jsonl"


class HistorySummary(msgspec.Struct):
    """What training can learn from. `span_seconds` is in event time, and includes the archive."""

    span_seconds: float
    archived_rows: int
    queued_facts: int
    dropped_facts: int


class StatusReply(msgspec.Struct):
    """`lag` counts the records that are not yet served; it is null in an outage."""

    lag: int | None
    events: EventCounts
    truncated: int
    totals: FactTotals
    history: HistorySummary
    model: ModelSummary | None
    feeds: list[str]
    log: Literal["kafka", "embedded"]


class RejectEntry(msgspec.Struct):
    """`record` is the first 300 bytes. `base64` is the whole record."""

    reason: str
    partition: str
    offset: int
    time: float
    record: str
    base64: str | UnsetType = UNSET


class RejectsReply(msgspec.Struct):
    rejects: list[RejectEntry]


@router.get("/status")
@RouteDeclaration("read")
async def get_status(
    synchronizer: SynchronizerDep, log: LogDep, uses_kafka: UsesKafkaDep
) -> JsonResponse[StatusReply]:
    """Totals over all workers. Every route reflects the records that are not in `lag`."""
    checkpoint, model = synchronizer.checkpoint, synchronizer.state.model
    archive = checkpoint.archive
    try:
        lag: int | None = await asyncio.to_thread(log.get_lag, checkpoint.log.offsets)
    except TRANSIENT_ERRORS:
        lag = None
    return JsonResponse(
        StatusReply(
            lag=lag,
            events=checkpoint.events,
            truncated=checkpoint.log.truncated_count,
            totals=checkpoint.totals,
            history=HistorySummary(
                checkpoint.history.get_span_seconds(),
                archive.row_count,
                archive.queued_count,
                archive.dropped_count,
            ),
            model=summarize_version(model.version) if model else None,
            feeds=checkpoint.feeds.names,
            log="kafka" if uses_kafka else "embedded",
        )
    )


@router.get("/rejects")
@RouteDeclaration("admin")  # It shows raw records.
def list_rejects(
    store: StoreDep, n: Annotated[int, Query(ge=1, le=1_000_000)] = 100, whole: bool = False
) -> JsonResponse[RejectsReply]:
    """The newest `n` rejected records. `whole` adds each record in full, as base64."""
    entries = [
        RejectEntry(
            reason=reject.reason,
            partition=reject.partition,
            offset=reject.offset,
            time=reject.time,
            record=reject.record[:_RECORD_PREVIEW_BYTES].decode(errors="backslashreplace"),
            base64=base64.b64encode(reject.record).decode() if whole else UNSET,
        )
        for reject in islice(read_newest_rejects(store), n)
    ]
    return JsonResponse(RejectsReply(entries))


@router.get("/served")
@RouteDeclaration("admin", other_content={_JSON_LINES: ServedListLine})
async def stream_served_lists(writer: ServedLogWriterDep) -> Response:
    """The recently served lists, with each item's propensity, as JSON Lines."""
    await writer.flush()
    return StreamingResponse(writer.read_json_lines(), media_type=_JSON_LINES)


@router.get("/holdout")
@RouteDeclaration("read")
def get_holdout(store: StoreDep) -> JsonResponse[HoldoutReport]:
    """The ranking's lift over the Wilson order that held-out users get; null until both have traffic."""
    return JsonResponse(measure_holdout_lift(store, store.read_checkpoint().settings.holdout.share))
