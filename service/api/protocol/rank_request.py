"""The body of POST /rank/{feed}, whose parts other than `items` and `id` are also query parameters."""

from typing import Annotated, Any

import msgspec
from fastapi import HTTPException, Request
from msgspec import Meta

from unbait.stream.events import limits
from unbait.stream.events.schema import CandidateEntry, Id, format_id, normalize_user_id

from .bodies import read_body
from .parameters import RankParameters

_MAX_BODY_BYTES = 8 << 20

_ContextPairs = Annotated[list[str], Meta(max_length=limits.MAX_CONTEXT_PAIRS)]
_ContextObject = Annotated[
    dict[str, str | bool | int | float | None], Meta(max_length=limits.MAX_CONTEXT_PAIRS)
]


class RankRequest(msgspec.Struct):
    """`id` becomes the reply's `ranking`. `exclude`, `context` and `fields` add to the query's.

    For the other parts, the query parameter takes precedence.
    """

    items: Annotated[list[CandidateEntry | Id], Meta(max_length=limits.MAX_LIST_LENGTH)]
    user: Id | None = None
    session: Id | None = None
    id: Id | None = None
    n: Annotated[int, Meta(ge=1)] | None = None
    context: _ContextObject | _ContextPairs | str | None = None
    exclude: Annotated[list[Id], Meta(max_length=limits.MAX_LIST_LENGTH)] | Id | None = None
    item: Id | None = None
    fields: list[str | dict[str, Any]] | dict[str, Any] | str | None = None
    """Metarank's clients send the request's own fields here, as objects. Those are ignored."""

    def merge_into(self, parameters: RankParameters) -> None:
        """Complete the query's `parameters` in place."""
        parameters.n = parameters.n or self.n
        parameters.user = normalize_user_id(parameters.user) or format_id(self.user)
        parameters.session = normalize_user_id(parameters.session) or format_id(self.session)
        parameters.item = parameters.item or format_id(self.item)
        if isinstance(self.context, dict):
            self.context = [f"{name}:{_format_text(value)}" for name, value in self.context.items()]
        parameters.context = (*_to_list(self.context), *parameters.context)
        parameters.exclude += tuple(map(str, _to_list(self.exclude)))
        parameters.fields += tuple(names for names in _to_list(self.fields) if isinstance(names, str))


_decode_body = msgspec.json.Decoder(RankRequest).decode


async def read_rank_request(request: Request) -> RankRequest:
    """The body of `request`. Raises 400 if it is invalid."""
    try:
        return _decode_body((await read_body(request, _MAX_BODY_BYTES)).decode("utf-8-sig"))
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise HTTPException(
            400, f'the body must be JSON such as {{"items":[{{"id":"a"}}]}}: {error}'
        ) from None


def _format_text(value: str | float | None) -> str:
    """As in an event's context, a number or a boolean is its JSON text."""
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _to_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
