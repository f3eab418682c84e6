"""Decodes one chunk of a batch into raw facts and rejects. It may run in a decoder process."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from msgspec import msgpack

from unbait.scoring.arrays import Floats, Ints, Records
from unbait.stream.events.decoder import decode_events
from unbait.stream.events.feed_limit import admit_feeds
from unbait.stream.events.hashing import hash_id
from unbait.stream.events.ranking_ids import may_encode_feed, resolve_feeds
from unbait.stream.events.rejection_marker import IntakeRejection, parse_rejection_marker
from unbait.stream.events.schema import Event, ItemEvent, ProfileEvent
from unbait.stream.profiles.limits import extract_takedown

from .interaction_types import InteractionTypes
from .raw_facts import RawFactBatch, flatten_events
from .rejected_record import RejectedRecord

EVENT_ORIGIN = np.dtype([("partition", "<u8"), ("offset", "<i8"), ("lacks_feed", "?")])
"""The partition key and the offset of an event's record, and whether the event names no feed."""


class RecordChunk(NamedTuple):
    """Log records, in a form that is cheap to send to another process."""

    packed_values: bytes
    """The list of record values, in MessagePack."""
    arrival_times: Floats
    offset_runs: list[tuple[str, Sequence[int]]]
    """For each run of consecutive records, its partition and each record's offset."""


class DecodedChunk(NamedTuple):
    """The fields are those of DecodedBatch."""

    raw_facts: RawFactBatch
    origins: Records
    edit_records: list[RejectedRecord]
    rejects: list[RejectedRecord]
    feeds: set[str]


def decode_chunk(
    interaction_types: InteractionTypes, feeds: set[str], max_feeds: int, chunk: RecordChunk
) -> DecodedChunk:
    """Decode and flatten `chunk`. Adds the events' feeds to `feeds`, until it holds `max_feeds`."""
    values: list[bytes] = msgpack.decode(chunk.packed_values)
    events, reasons = decode_events(values)
    rejections = {}
    for index in reasons:
        if marked := parse_rejection_marker(values[index]):
            values[index], rejections[index] = marked
    if rejections:
        events, reasons = decode_events(values)
    if may_encode_feed(chunk.packed_values):
        resolve_feeds(events)
    record_indexes: Ints = np.delete(np.arange(len(values)), list(reasons))  # one for each event
    events, record_indexes, limit_reasons = _reject_events(
        events, record_indexes, rejections, feeds, max_feeds
    )
    reasons |= limit_reasons

    origins = _locate_records(chunk).take(record_indexes)
    origins["lacks_feed"] = np.frombuffer(bytes([event.feed in (None, "") for event in events]), bool)
    raw_facts = flatten_events(events, chunk.arrival_times[record_indexes], interaction_types)
    if not (reasons or raw_facts.edits):
        return DecodedChunk(raw_facts, origins, [], [], feeds)

    locations = [(partition, offset) for partition, offsets in chunk.offset_runs for offset in offsets]
    arrival_times = chunk.arrival_times.tolist()

    def make_reject(index: int) -> RejectedRecord:
        return RejectedRecord(reasons.pop(index, ""), *locations[index], arrival_times[index], values[index])

    # An edit's record takes its reason out of `reasons`, so that it is not listed twice.
    is_edit = [isinstance(event, ProfileEvent) for event in events]
    edit_records = list(map(make_reject, compress(record_indexes.tolist(), is_edit)))
    return DecodedChunk(raw_facts, origins, edit_records, list(map(make_reject, sorted(reasons))), feeds)


def _reject_events(
    events: list[Event],
    record_indexes: Ints,
    rejections: dict[int, IntakeRejection],
    feeds: set[str],
    max_feeds: int,
) -> tuple[list[Event], Ints, dict[int, str]]:
    """Apply intake's `rejections`, which are by record index, and `max_feeds`.

    Returns the events that apply, their record indexes, and each rejection reason by record index. A rejected
    `item` event remains among the events, with the fields that still apply.
    """
    unmarked, unmarked_indexes = events, record_indexes
    if rejections:
        is_unmarked = ~np.isin(record_indexes, list(rejections))
        unmarked, unmarked_indexes = list(compress(events, is_unmarked)), record_indexes[is_unmarked]
    rejections = rejections | {
        int(unmarked_indexes[index]): IntakeRejection(reason, keeps_fields=True)
        for index, reason in admit_feeds(unmarked, feeds, max_feeds).items()
    }
    if not rejections:
        return events, record_indexes, {}
    is_applied = ~np.isin(record_indexes, list(rejections))
    for index in np.flatnonzero(~is_applied).tolist():
        if type(event := events[index]) is ItemEvent:
            if not rejections[record_indexes[index]].keeps_fields:
                event.fields = extract_takedown(event.get_fields())
            is_applied[index] = bool(event.fields)
    reasons = {index: rejection.reason for index, rejection in rejections.items()}
    return list(compress(events, is_applied)), record_indexes[is_applied], reasons


def _locate_records(chunk: RecordChunk) -> Records:
    """An EVENT_ORIGIN for each record of `chunk`, with `lacks_feed` unset."""
    origins, start = np.zeros(len(chunk.arrival_times), EVENT_ORIGIN), 0
    for partition, offsets in chunk.offset_runs:
        rows = origins[start : (start := start + len(offsets))]
        rows["partition"] = hash_id(partition)
        rows["offset"] = np.arange(offsets.start, offsets.stop) if isinstance(offsets, range) else offsets
    return origins
