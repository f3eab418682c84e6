"""The query parameters of the ranking routes."""

from typing import Annotated, Any
from urllib.parse import unquote_plus

import msgspec
from fastapi import HTTPException, Request
from msgspec import Meta

from unbait.service.serving.ranking.query import RankingOrder
from unbait.service.serving.state.field_columns import parse_filter
from unbait.stream.events import limits
from unbait.stream.repositories.editorial.overrides import MAX_CAPS, MAX_FILTERS, NO_RULES, FeedRules

from .near_misses import find_near_miss

Filters = Annotated[tuple[Annotated[str, Meta(max_length=2000)], ...], Meta(max_length=MAX_FILTERS)]
ListSize = Annotated[int, Meta(ge=1, le=limits.MAX_LIST_LENGTH, description="The number of items.")]

_REPEATABLE_NAMES = ("filter", "cap", "context", "exclude", "fields")
_BOOLEAN_NAMES = ("explain", "explore", "unclicked", "keep_feed")
_BOOLEAN_ALIASES = {"yes": "true", "on": "true", "no": "false", "off": "false"}
_MAX_CAP_DIGITS = 9
MAX_REPLY_FIELDS = 32


class ListParameters(msgspec.Struct, kw_only=True):
    by: RankingOrder = "score"
    explain: bool = False
    filter: Annotated[Filters, Meta(description="As in category=science|health or words>=500.")] = ()
    cap: Annotated[
        tuple[str, ...],
        Meta(max_length=MAX_CAPS, description="As in publisher:2, the most items that may share a value."),
    ] = ()
    max_age_hours: (
        Annotated[float, Meta(gt=0, description="Leave out items published longer ago.")] | None
    ) = None

    def resolve_rules(self, feed_rules: FeedRules, unclicked: bool = False) -> FeedRules:
        """Narrow `feed_rules` by this request's filters, caps and age. A request can never widen them.

        The baseline orders are for comparison, so `feed_rules` does not apply to them.
        """
        rules = feed_rules if self.by == "score" else NO_RULES
        if not (self.filter or self.cap or self.max_age_hours or unclicked):
            return rules
        caps = dict(rules.caps)
        for field, size in map(_parse_cap, self.cap):
            caps[field] = min(size, caps.get(field, size))
        validate_filters(self.filter)
        max_age_hours = min(filter(None, (self.max_age_hours, rules.max_age_hours)), default=None)
        return msgspec.structs.replace(
            rules,
            filters=rules.filters + self.filter,
            caps=caps,
            unclicked=rules.unclicked or unclicked,
            max_age_hours=max_age_hours,
        )


class StreamParameters(ListParameters, kw_only=True):
    n: ListSize = 10


class PersonalizedParameters(ListParameters, kw_only=True):
    user: str = ""
    session: Annotated[
        str, Meta(description="An anonymous visitor's id. With `user`, both histories apply.")
    ] = ""
    context: Annotated[
        tuple[str, ...],
        Meta(max_length=limits.MAX_CONTEXT_PAIRS, description="As in device:phone."),
    ] = ()
    exclude: Annotated[
        tuple[str, ...], Meta(max_length=limits.MAX_LIST_LENGTH, description="An item to leave out.")
    ] = ()
    item: Annotated[str, Meta(description="Rank for a reader of this item, and leave it out.")] = ""
    fields: Annotated[
        tuple[str, ...], Meta(description="Item fields to add to each entry, as in title,url.")
    ] = ()
    explore: bool = True
    unclicked: Annotated[bool, Meta(description="Exclude the items that the user has clicked.")] = False
    cursor: Annotated[str, Meta(description="`start`, or the `next` of the previous page.")] = ""

    def list_field_names(self) -> list[str]:
        """The distinct names in `fields`. Raises 400 if there are more than MAX_REPLY_FIELDS."""
        names = list(dict.fromkeys(filter(None, map(str.strip, ",".join(self.fields).split(",")))))
        if len(names) > MAX_REPLY_FIELDS:
            raise HTTPException(400, f"`fields` has {len(names)} names, over the limit of {MAX_REPLY_FIELDS}")
        return names


class FeedParameters(PersonalizedParameters, kw_only=True):
    n: ListSize = 10


class RankParameters(PersonalizedParameters, kw_only=True):
    n: Annotated[int, Meta(ge=1, description="The number of items; all by default.")] | None = None
    keep_feed: Annotated[bool, Meta(description="Name an unknown feed in the reply, not `default`.")] = False


def parse_parameters[T: ListParameters](request: Request, parameters_type: type[T]) -> T:
    """Parse the query string of `request`.

    Raises 400, with the parameter's name, for an invalid value or a near miss of a known name.
    """
    # Hand-written for speed: a FastAPI query model adds about 250 µs of CPU to a request, and even
    # Starlette's `QueryParams` takes 10 µs for two parameters where this loop takes 3.
    values: dict[str, Any] = {}
    known_names = parameters_type.__struct_fields__
    for pair in request.scope["query_string"].decode(errors="replace").split("&"):
        name, _, value = pair.partition("=")
        if name not in known_names:
            if name and (known_name := find_near_miss(name, known_names)):
                raise HTTPException(
                    400, f"unknown query parameter `{unquote_plus(name)[:100]}`: did you mean `{known_name}`?"
                )
            continue
        value = unquote_plus(value)
        if name in _REPEATABLE_NAMES:
            values.setdefault(name, []).append(value)
        else:
            values[name] = _BOOLEAN_ALIASES.get(value.lower(), value) if name in _BOOLEAN_NAMES else value
    try:
        return msgspec.convert(values, parameters_type, strict=False)
    except msgspec.ValidationError as error:
        reason, _, location = str(error).removesuffix("`").partition(" - at `$.")
        choices = ": use score, wilson or ctr" if location == "by" else ""
        raise HTTPException(400, f"`{location}`: {reason}{choices}") from None


def validate_filters(filters: tuple[str, ...]) -> None:
    """Raises 400 if one of `filters` has a syntax error."""
    try:
        for expression in filters:
            parse_filter(expression)
    except ValueError as error:
        raise HTTPException(400, str(error)) from None


def _parse_cap(cap: str) -> tuple[str, int]:
    field, _, size = cap.rpartition(":")
    if not (field and size.isdecimal() and len(size) <= _MAX_CAP_DIGITS and int(size)):
        raise HTTPException(
            400, f"the cap {cap!r} must be a field and a count of 1 or more, as in category:2"
        )
    return field, int(size)
