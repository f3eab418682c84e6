"""The event types. docs/events.md is their reference, and decoder.py builds them from records.

The frequent events are validated by their annotations alone, so that decoding one runs no Python code.
"""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, cast

import msgspec
from msgspec import Meta, Struct

from unbait.scoring.facts import Scalar

from . import limits
from .timestamps import parse_expiry

Id = Annotated[str, Meta(max_length=limits.MAX_ID_LENGTH)] | int
NonEmptyId = Annotated[str, Meta(min_length=1, max_length=limits.MAX_ID_LENGTH)] | int
Count = Annotated[int, Meta(ge=0, le=limits.MAX_COUNT)]
Position = Annotated[int, Meta(ge=1, le=10**9)]
Propensity = Annotated[float, Meta(gt=0, le=1)]
Seconds = Annotated[float, Meta(ge=0, le=limits.MAX_READING_SECONDS)]
FieldValue = Scalar | list[Scalar] | None
Context = Annotated[Any, Meta(description='Up to 16 short texts by name, as in {"device":"phone"}.')]
"""Any JSON value decodes, so that it never causes the slow path. context.py selects what is usable."""

DEFAULT_FEED = "default"

NULL_LITERALS = frozenset({"\\N", "NULL", "Null", "null", "(null)", "None", "nil", "<nil>", "undefined"})
"""How databases and programming languages print null."""

NULL_MARKERS = NULL_LITERALS | {"NaN", "nan", "N/A", "n/a", "#N/A", "<NA>", "[object Object]", " "}
"""Strings that are never an id: the null literals, and what a failed lookup or conversion prints."""

ANONYMOUS_IDS = NULL_MARKERS | {""}
"""Values of `user` and `session` that identify no visitor."""


def format_id(value: Id | None) -> str:
    """`value` as a string, or "" for None."""
    return "" if value is None else str(value)


def normalize_user_id(value: Id | None) -> str:
    """`value` as a string, or "" if it is None or one of ANONYMOUS_IDS."""
    user_id = format_id(value)
    return "" if user_id in ANONYMOUS_IDS else user_id


def require_id(value: Id | None, name: str) -> str:
    """`value` as a string. Raises ValueError, naming the field `name`, if it is None or empty."""
    if value is None or value == "":
        raise ValueError(f"`{name}` is missing or empty")
    return str(value)


class BaseEvent(Struct, tag_field="event", kw_only=True, gc=False):
    id: Id | None = None
    feed: Id | None = None
    timestamp: float | str | None = None
    user: Id | None = None
    session: Id | None = None


class NamedField(Struct, gc=False):
    """One element of `fields` in Metarank's list form."""

    name: str
    value: FieldValue = None


class ProfileEvent(BaseEvent):
    """An event that edits an item's or a user's profile."""

    fields: dict[str, FieldValue] | list[NamedField] | None = None

    def get_fields(self) -> dict[str, FieldValue]:
        """`fields` as a dict, whichever form it was sent in."""
        if isinstance(self.fields, list):
            return {field.name: field.value for field in self.fields}
        return self.fields or {}

    def __post_init__(self) -> None:
        self.fields = self.get_fields()
        if len(self.fields) > limits.MAX_FIELDS:
            raise ValueError(
                f"`fields` has more than {limits.MAX_FIELDS:,} fields; the count is {len(self.fields)}"
            )


class ItemEvent(ProfileEvent, tag="item"):
    item: Id | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.item = require_id(self.item, "item")
        fields = self.get_fields()
        for name, parse in _RESERVED_FIELD_PARSERS.items():
            if name in fields:
                fields[name] = None if fields[name] in (None, "", []) else parse(fields[name])

    def get_feeds(self) -> list[str]:
        """The `feeds` field, or [] if the event does not set it."""
        return cast(list[str], self.get_fields().get("feeds") or [])


class UserEvent(ProfileEvent, tag="user"):
    def __post_init__(self) -> None:
        super().__post_init__()
        self.user = require_id(normalize_user_id(self.user), "user")


class RankingEntry(Struct, gc=False):
    id: NonEmptyId
    propensity: Propensity | None = None
    headline: str | int | None = None
    position: Position | None = None
    """Defaults to the entry's 1-based index in the list."""


class CandidateEntry(Struct, gc=False):
    """An entry of a list to be ranked. Only its id is read."""

    id: NonEmptyId


class RankingEvent(BaseEvent, tag="ranking"):
    items: Annotated[list[RankingEntry | NonEmptyId], Meta(max_length=limits.MAX_LIST_LENGTH)]
    ranking: Id | None = None
    context: Context = None


def get_entry_ids(entries: Sequence[RankingEntry | CandidateEntry | Id]) -> list[str]:
    """The item id of each of `entries`, as a string."""
    return [str(entry if isinstance(entry, (str, int)) else entry.id) for entry in entries]


class ImpressionEvent(BaseEvent, tag="impression"):
    item: NonEmptyId
    ranking: Id | None = None
    position: Position | None = None
    propensity: Propensity | None = None
    headline: str | int | None = None
    context: Context = None


class InteractionEvent(ImpressionEvent, tag="interaction", kw_only=True):
    type: Annotated[str, Meta(min_length=1)]
    seconds: Seconds | None = None


class CountsEvent(BaseEvent, tag="counts"):
    item: NonEmptyId
    exposures: Count | None = None
    clicks: Count | None = None
    satisfied: Count | None = None
    headline: str | int | None = None

    def __post_init__(self) -> None:
        if self.exposures is None and self.clicks is None and self.satisfied is None:
            raise ValueError("a `counts` event needs `exposures`, `clicks` or `satisfied`")


Event = ItemEvent | UserEvent | RankingEvent | ImpressionEvent | InteractionEvent | CountsEvent


def _parse_hidden(value: Any) -> bool:
    try:
        return msgspec.convert(value, bool, strict=False)
    except msgspec.ValidationError:
        raise ValueError(f"`hidden` must be true or false; the value is {value!r:.60}") from None


def _parse_expires(value: Any) -> float:
    if isinstance(value, bool | list):
        raise ValueError(f"`expires` must be a time; the value is {value!r:.60}")
    return parse_expiry(value)


def _parse_feeds(value: Any) -> list[Scalar]:
    return [require_id(feed, "feeds") for feed in (value if isinstance(value, list) else [value])]


def _parse_headlines(value: Any) -> list[Scalar] | None:
    """The distinct non-empty headlines, stripped of surrounding whitespace."""
    headlines = value if isinstance(value, list) else [value]
    if not all(isinstance(headline, str) for headline in headlines):
        raise ValueError(f"`headlines` must be a list of strings; the value is {value!r:.60}")
    distinct: list[str] = list(dict.fromkeys(filter(None, map(str.strip, headlines))))
    if len(distinct) > limits.MAX_HEADLINES:
        raise ValueError(
            f"`headlines` has more than {limits.MAX_HEADLINES} headlines; the count is {len(distinct)}"
        )
    if (length := max(map(len, distinct), default=0)) > limits.MAX_HEADLINE_LENGTH:
        raise ValueError(
            f"`headlines` has a headline of more than {limits.MAX_HEADLINE_LENGTH} characters;"
            f" its length is {length}"
        )
    return list(distinct) or None


_RESERVED_FIELD_PARSERS: dict[str, Callable[[Any], FieldValue]] = {
    "hidden": _parse_hidden,
    "expires": _parse_expires,
    "feeds": _parse_feeds,
    "headlines": _parse_headlines,
}
