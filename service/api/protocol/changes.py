"""The request bodies of editorial changes, and the author that the audit trail records for them."""

import hashlib
from typing import Annotated, Any, Literal

import msgspec
from fastapi import Depends, HTTPException, Query, Request
from msgspec import UNSET, Meta, UnsetType

from unbait.stream.events.timestamps import parse_expiry
from unbait.stream.repositories.editorial.audit import AuditAuthor
from unbait.stream.repositories.editorial.overrides import (
    MAX_CAPS,
    MAX_FILTERS,
    ListRules,
    OverrideConflictError,
    OverrideRejectedError,
)

from .bodies import read_body
from .parameters import Filters, validate_filters

MAX_PIN_POSITION = 100
_MAX_AGE_HOURS = 10**6
_MAX_CHANGE_BYTES = 64 << 10
_MAX_EDITOR_LENGTH, _MAX_NOTE_LENGTH = 100, 500
_PRECONDITION_FIELDS = ("expected", "expected_caps")

FieldName = Annotated[str, Meta(min_length=1, max_length=200)]
CapSize = Annotated[int, Meta(ge=1, le=10_000)]


class EditorialChange(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    editor: Annotated[str, Meta(max_length=_MAX_EDITOR_LENGTH)] = ""
    note: Annotated[str, Meta(max_length=_MAX_NOTE_LENGTH)] = ""

    @classmethod
    def list_change_fields(cls) -> list[str]:
        """Return the names of the fields that change something: not the author's, nor preconditions."""
        ignored = (*EditorialChange.__struct_fields__, *_PRECONDITION_FIELDS)
        return [name for name in cls.__struct_fields__ if name not in ignored]

    def get_changes(self) -> dict[str, Any]:
        """Return those of `list_change_fields` that the body has, with their values."""
        values = {name: getattr(self, name) for name in self.list_change_fields()}
        return {name: value for name, value in values.items() if value is not UNSET}


class ItemControlsChange(EditorialChange, kw_only=True):
    pin: Annotated[int, Meta(ge=1, le=MAX_PIN_POSITION)] | UnsetType | None = UNSET
    boost: Annotated[float, Meta(ge=0.01, le=100)] | UnsetType | None = UNSET
    hidden: bool | UnsetType = UNSET
    expires: float | str | UnsetType | None = UNSET
    expected: dict[Literal["pin", "boost", "hidden", "expires"], bool | float | None] = {}

    def __post_init__(self) -> None:
        if self.boost == 1:
            self.boost = None
        if isinstance(self.expires, float | str):
            self.expires = parse_expiry(self.expires)


class ListRulesChange(EditorialChange, kw_only=True):
    filters: Filters | UnsetType = UNSET
    caps: Annotated[dict[FieldName, CapSize], Meta(max_length=MAX_CAPS)] | UnsetType = UNSET
    unclicked: bool | UnsetType = UNSET
    max_age_hours: Annotated[float, Meta(gt=0, le=_MAX_AGE_HOURS)] | UnsetType | None = UNSET
    add_filters: Filters | UnsetType = UNSET
    remove_filters: Filters | UnsetType = UNSET
    update_caps: dict[FieldName, CapSize | None] | UnsetType = UNSET
    expected_caps: dict[FieldName, CapSize | None] = {}

    def apply_to(self, stored: ListRules) -> ListRules:
        """Return `stored` with this change, or raise if a precondition fails or a limit is exceeded."""
        values = msgspec.structs.asdict(stored) | self.get_changes()
        removed = values.get("remove_filters", ())
        remaining = [expression for expression in values["filters"] if expression not in removed]
        filters = tuple(dict.fromkeys([*remaining, *values.get("add_filters", ())]))
        validate_filters(filters)
        merged_caps = values["caps"] | values.get("update_caps", {})
        caps = {field: size for field, size in merged_caps.items() if size is not None}
        for field, expected_size in self.expected_caps.items():
            if stored.caps.get(field) not in (expected_size, caps.get(field)):
                raise OverrideConflictError(f"the cap on {field!r}", stored)
        for name, count, limit in (("filters", len(filters), MAX_FILTERS), ("caps", len(caps), MAX_CAPS)):
            if count > limit:
                raise OverrideRejectedError(f"a feed can have {limit} {name}, not {count}: remove one first")
        return ListRules(filters, caps, values["unclicked"], values["max_age_hours"])


class HeadlinesChange(EditorialChange, kw_only=True):
    headlines: list[str]
    expected: list[str] | None = None


async def read_change[T: EditorialChange](request: Request, change_type: type[T]) -> tuple[T, AuditAuthor]:
    """Return the body of `request` and its author. Raises 400 if it is invalid or changes nothing."""
    try:
        change = msgspec.json.decode(await read_body(request, _MAX_CHANGE_BYTES), type=change_type)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise HTTPException(400, f"the body is not a valid change: {error}") from None
    if not change.get_changes():
        field_names = ", ".join(change_type.list_change_fields())
        raise HTTPException(400, f"the body changes nothing: give one of {field_names}")
    return change, await _identify_author(request, change.editor, change.note)


async def _identify_author(
    request: Request,
    editor: Annotated[
        str, Query(max_length=_MAX_EDITOR_LENGTH, description="A name for the audit trail.")
    ] = "",
    note: Annotated[
        str, Query(max_length=_MAX_NOTE_LENGTH, description="A reason for the audit trail.")
    ] = "",
) -> AuditAuthor:
    key = request.headers.get("x-api-key") or request.headers.get("authorization", "").partition(" ")[2]
    return AuditAuthor(editor, key and hashlib.sha256(key.encode("latin-1")).hexdigest()[:8], note)


AuthorFromQuery = Annotated[AuditAuthor, Depends(_identify_author)]
"""For a route without a body, which takes `editor` and `note` as query parameters."""
