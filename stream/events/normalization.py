"""The decoder's slow path: rewrites a record that is not in canonical form, if its meaning is unambiguous.

An optional part with an invalid value is omitted, so that the rest of the event still counts.
"""

import json
import math
import re
import unicodedata
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from .schema import NULL_LITERALS, NULL_MARKERS, Position, Propensity, Seconds
from .timestamps import parse_timestamp

Document = dict[str, Any]

_KIND_ALIASES = {"metadata": "item"}  # Metarank's earlier name
_ENTRY_TYPES: dict[str, Any] = {"position": Position, "propensity": Propensity, "headline": str | int}
_OPTIONAL_TYPES = _ENTRY_TYPES | dict.fromkeys(("id", "user", "session", "ranking"), str | int)
_ENTRY_MARKERS = dict.fromkeys(_ENTRY_TYPES, NULL_MARKERS)
_EVENT_MARKERS = {
    **dict.fromkeys((*_OPTIONAL_TYPES, "feed", "satisfied"), NULL_MARKERS),
    # Here "N/A" or "NaN" replaces a value that the count depends on, so the event is rejected.
    **dict.fromkeys(("timestamp", "exposures", "clicks", "seconds", "fields"), NULL_LITERALS),
}
_ERROR_PATH = re.compile(r" - at `\$(.*)`$")
_MAX_VALUE_LENGTH = 60


class OmittedPart(NamedTuple):
    name: str
    value: Any


def normalize_keyword(text: str) -> str:
    """`text` in lower case, without full-width forms, surrounding whitespace or a final period."""
    return unicodedata.normalize("NFKC", text).strip().removesuffix(".").lower()


def parse_document(record: bytes) -> Any:
    """Parse `record` as JSON. Also accepts NaN and Infinity, which Python's `json.dumps` writes."""
    try:
        return msgspec.json.decode(record)
    except msgspec.DecodeError as error:
        if b"NaN" in record or b"Infinity" in record:
            with suppress(ValueError):
                return json.loads(record.decode())
        raise error


def normalize_document(document: Document, omitted: list[OmittedPart]) -> None:
    """Rewrite `document` in place, and append each part that is dropped to `omitted`."""
    if isinstance(kind := document.get("event"), str):
        keyword = normalize_keyword(kind)
        document["event"] = _KIND_ALIASES.get(keyword, keyword if keyword.isalpha() else kind)
    if document.get("event") != "ranking":
        subject = "user" if document.get("event") == "user" else "item"
        _check_id(document.get(subject), subject)
    _omit_null_markers(document, _EVENT_MARKERS, omitted)
    if document.get("event") in ("item", "user"):
        _omit_non_finite_fields(document, omitted)
    else:
        _copy_date(document, omitted)
    _omit_invalid_parts(document, _OPTIONAL_TYPES, omitted)
    if document.get("event") == "interaction":
        _normalize_seconds(document, omitted)
    elif document.get("event") == "ranking" and isinstance(document.get("items"), list):
        _normalize_entries(document["items"], omitted)
    elif document.get("event") == "counts":
        for name in ("exposures", "clicks"):
            if _is_non_finite(document.get(name)):
                raise ValueError(f"JSON is malformed: `{name}` is {format_value(document[name])}")


def _check_id(value: Any, name: str) -> None:
    """Raise ValueError if the required id `name` is a null marker."""
    if isinstance(value, str) and value in NULL_MARKERS:
        raise ValueError(f"`{name}` is a null marker, not an id; the value is {format_value(value)}")


def describe_error(error: Exception, document: Any) -> str:
    """The message of msgspec's `error`, with the value of `document` at the path that it names."""
    message = str(error).replace("`str` of length >= 1", "a string that is not empty")
    if (path := _ERROR_PATH.search(message)) and not message.startswith("Invalid value"):
        with suppress(LookupError, TypeError):
            for name, index in re.findall(r"\.(\w+)|\[(\d+)\]", path[1]):
                document = document[name or int(index)]
            return f"{message}; the value is {format_value(document)}"
    return message


def format_value(value: Any) -> str:
    """`value` as JSON, truncated for use in a message."""
    text = json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace").decode()
    return text if len(text) <= _MAX_VALUE_LENGTH else text[:_MAX_VALUE_LENGTH] + "…"


def _omit_null_markers(
    document: Document, markers: dict[str, frozenset[str]], omitted: list[OmittedPart]
) -> None:
    for name, value in list(document.items()):
        if isinstance(value, str) and name in markers and (value == "" or value in markers[name]):
            del document[name]
            if value:
                omitted.append(OmittedPart(name, value))


def _omit_invalid_parts(document: Document, types: dict[str, Any], omitted: list[OmittedPart]) -> None:
    for name, value in list(document.items()):
        if value is not None and name in types:
            try:
                msgspec.convert(value, types[name], strict=False)
            except msgspec.ValidationError:
                omitted.append(OmittedPart(name, document.pop(name)))


def _is_non_finite(value: Any) -> bool:
    return isinstance(value, float) and not math.isfinite(value)


def _omit_non_finite_fields(document: Document, omitted: list[OmittedPart]) -> None:
    """When re-encoded, NaN would become null, which removes the stored field."""
    fields = get_field_values(document.get("fields"))
    if names := [name for name, value in fields.items() if _is_non_finite(value)]:
        omitted += [OmittedPart(f"fields.{name}", fields.pop(name)) for name in names]
        document["fields"] = fields


def get_field_values(fields: Any) -> Document:
    """`fields` as a dict. It may be a dict, or Metarank's list of names and values."""
    if isinstance(fields, list):
        with suppress(LookupError, TypeError):
            return {str(field["name"]): field.get("value") for field in fields}
    return fields if isinstance(fields, dict) else {}


def _copy_date(document: Document, omitted: list[OmittedPart]) -> None:
    """Use `date` as the fallback for an absent `timestamp`."""
    if document.get("timestamp") is None and (date := document.get("date")) not in (None, ""):
        try:
            parse_timestamp(str(date))
            document["timestamp"] = str(date)
        except ValueError:
            omitted.append(OmittedPart("date", date))


def _normalize_seconds(document: Document, omitted: list[OmittedPart]) -> None:
    """A dwell is meaningless without `seconds`, so its invalid value is kept for the decoder to reject."""
    if document.get("seconds") is None:
        document["seconds"] = get_field_values(document.get("fields")).get("seconds")
    if str(document.get("type")).casefold() != "dwell":
        _omit_invalid_parts(document, {"seconds": Seconds}, omitted)
    elif _is_non_finite(document["seconds"]):
        raise ValueError(f"`seconds` is {format_value(document['seconds'])}")


def _normalize_entries(items: list[Any], omitted: list[OmittedPart]) -> None:
    for index, entry in enumerate(items):
        _check_id(entry.get("id") if isinstance(entry, dict) else entry, f"items[{index}]")
    entries = [entry for entry in items if isinstance(entry, dict)]
    is_zero_based = any(entry.get("position") in (0, "0") for entry in entries)
    for entry in entries:
        _omit_null_markers(entry, _ENTRY_MARKERS, omitted)
        _omit_invalid_parts(entry, _ENTRY_TYPES, omitted)
        if is_zero_based:  # its other positions are off by one, so the list order is used
            entry.pop("position", None)
