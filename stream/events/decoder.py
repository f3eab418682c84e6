"""Decodes JSON records into events, or rejects them with a reason.

The fast path is msgspec's typed decoder. A record that fails there, or that the types cannot fully
validate, takes the slow path through normalization.py.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from unbait.scoring.arrays import Ints

from . import limits
from .framing import compute_nesting_depths
from .normalization import OmittedPart, describe_error, normalize_document, parse_document
from .schema import NULL_MARKERS, Event, InteractionEvent
from .string_search import StringSearch
from .timestamps import MAX_COMPACT_DATE, MAX_UNIX_TIME, parse_timestamp

# Not strict, so that "120" and 120.0 are valid counts, as warehouses and CSV files write them.
_DECODER: msgspec.json.Decoder[Event] = msgspec.json.Decoder(Event, strict=False)
_NONCANONICAL_STRINGS = StringSearch([*NULL_MARKERS, "date", "seconds"])
_DECODE_ERRORS = (msgspec.DecodeError, ValueError, RecursionError)
_EVENT_KINDS_HINT = ": use item, user, ranking, impression, interaction (for a click) or counts"
_MAX_REASON_LENGTH = 300
_MAX_UNCHECKED_BYTES = 2 * limits.MAX_NESTING_DEPTH  # valid JSON of this size cannot exceed the depth limit


class InvalidEventError(ValueError):
    """The record is not a valid event. The message is the rejection reason."""


def decode_event(record: bytes, omitted: list[OmittedPart] | None = None) -> Event:
    """The event in `record`, with its timestamp in seconds. Raises InvalidEventError, and nothing else.

    Optional parts with invalid values are dropped from the event, and appended to `omitted`.
    """
    event = None
    if not _NONCANONICAL_STRINGS.occurs_in(record):
        with suppress(*_DECODE_ERRORS):
            event = _DECODER.decode(record)
    return _complete_decoding(record, event, [] if omitted is None else omitted)


def decode_events(records: Sequence[bytes]) -> tuple[list[Event], dict[int, str]]:
    """The valid events of `records` in order, and the rejection reason of each other record, by its index.

    No Python code runs for a record that the fast path validates. Its Unix timestamp therefore keeps its
    unit, and may remain a string.
    """
    events: list[Any] = []
    joined = b"".join(records)
    end_offsets = np.fromiter(map(len, records), np.intp, len(records)).cumsum()
    slow_indexes, remaining = _find_large_or_non_ascii(records, joined, end_offsets), iter(records)
    while len(events) < len(records):
        try:
            events.extend(map(_DECODER.decode, remaining))
        except _DECODE_ERRORS:
            slow_indexes.append(len(events))
            events.append(None)
    for index, string in _NONCANONICAL_STRINGS.find_matches(joined, end_offsets):
        if events[index] is not None and _needs_normalization(events[index], records[index], string):
            slow_indexes.append(index)
            events[index] = None
    slow_indexes += _find_unparsed_timestamps([event and event.timestamp for event in events])
    reasons = {}
    for index in sorted(set(slow_indexes)):
        try:
            events[index] = _complete_decoding(records[index], events[index], [])
        except InvalidEventError as error:
            events[index], reasons[index] = None, str(error)
    return list(filter(None, events)) if reasons else events, reasons


def _complete_decoding(record: bytes, event: Event | None, omitted: list[OmittedPart]) -> Event:
    """Validate what the types cannot. `event` is the fast path's result, or None to normalize `record`."""
    try:
        _check_limits(record)
        if record and record[0] in b"\x00\xef":  # a schema registry's prefix, or a byte order mark
            record = record[5:] if record[0] == 0 else record.removeprefix(b"\xef\xbb\xbf")
        if not record.isascii():
            record.decode()  # msgspec validates UTF-8 only in the values that it keeps
        if event is None:
            event = _decode_normalized(record, omitted)
        if event.timestamp is not None:
            event.timestamp = parse_timestamp(event.timestamp, "timestamp") if event.timestamp != "" else None
    except UnicodeError as error:
        raise InvalidEventError(f"the record is not UTF-8: {error}") from None
    except _DECODE_ERRORS as error:
        reason = str(error)[:_MAX_REASON_LENGTH]
        is_unknown_kind = reason.endswith(("at `$.event`", "field `event`"))
        raise InvalidEventError(reason + _EVENT_KINDS_HINT if is_unknown_kind else reason) from None
    return event


def _decode_normalized(record: bytes, omitted: list[OmittedPart]) -> Event:
    try:
        document = parse_document(record)
    except msgspec.DecodeError:  # the typed decoder skips unknown parts, and reports the first error
        return _DECODER.decode(record)
    if isinstance(document, dict):
        normalize_document(document, omitted)
    try:
        return _DECODER.decode(msgspec.json.encode(document))
    except msgspec.ValidationError as error:
        raise ValueError(describe_error(error, document)) from None


def _needs_normalization(event: Event, record: bytes, string: str) -> bool:
    """Whether `string`, which occurs in `record`, can make normalization give a result other than `event`."""
    if string == "date":
        return not event.timestamp
    if string == "seconds":
        return type(event) is InteractionEvent and event.seconds is None and event.type.casefold() == "dwell"
    # A site may send a null marker as every anonymous visitor's `user`. Counting ignores ANONYMOUS_IDS there.
    return string != event.user or record.count(string.encode()) != 1


def _find_large_or_non_ascii(records: Sequence[bytes], joined: bytes, end_offsets: Ints) -> list[int]:
    """The indexes of the records that are not ASCII, or that may exceed the size or the depth limit."""
    sizes = np.diff(end_offsets, prepend=0)
    needs_check = sizes > limits.MAX_EVENT_BYTES
    if sizes.max(initial=0) > _MAX_UNCHECKED_BYTES:
        bracket_offsets = np.flatnonzero(np.frombuffer(joined, np.uint8) | 0x20 == ord("{"))  # "{" or "["
        bracket_counts = np.diff(np.searchsorted(bracket_offsets, end_offsets), prepend=0)
        needs_check |= bracket_counts > limits.MAX_NESTING_DEPTH
    if not joined.isascii():
        needs_check |= ~np.fromiter(map(bytes.isascii, records), bool)
    indexes: list[int] = np.flatnonzero(needs_check).tolist()
    return indexes


def _find_unparsed_timestamps(timestamps: list[float | str | None]) -> list[int]:
    """The indexes of the `timestamps` that are present, and are not unambiguously a Unix time."""
    indexes: Iterable[int] = range(len(timestamps))
    with suppress(ValueError):
        numbers = np.fromiter(timestamps, float, len(timestamps))
        indexes = np.flatnonzero(~((numbers > MAX_COMPACT_DATE) & (numbers < MAX_UNIX_TIME))).tolist()
    return [index for index in indexes if timestamps[index] is not None]


def _check_limits(record: bytes) -> None:
    """Raise ValueError if `record` exceeds the size or the depth limit."""
    if len(record) > limits.MAX_EVENT_BYTES:
        # The message omits the size, because `unbait replay` truncates an oversized record.
        raise ValueError(f"the event is larger than {limits.MAX_EVENT_BYTES:,} bytes")
    if record.count(b"{") + record.count(b"[") <= limits.MAX_NESTING_DEPTH:
        return
    if (depth := compute_nesting_depths(record).max()) > limits.MAX_NESTING_DEPTH:
        raise ValueError(
            f"the event is nested more than {limits.MAX_NESTING_DEPTH} levels deep; the depth is {depth}"
        )
