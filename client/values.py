"""The value types of the client's arguments and results."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct, field

Event = Mapping[str, Any]
Context = Mapping[str, str]


class Scored(Struct, frozen=True):
    item: str
    score: float | None = None
    title: str | None = None
    headline: str | None = None
    """The same as `title`, for an item whose headlines are being tested."""
    fields: dict[str, Any] | None = None
    """By name, the item fields that the request asked for. None stands for one that the item lacks."""


class Ranking(Struct, frozen=True):
    feed: str
    id: str = field(name="ranking")
    model: int | None
    items: list[Scored]
    context: Context | None = None
    """That of the request. `Client.shown` reports it."""


class Failure(Struct, frozen=True):
    """An event that the service did not confirm. It has its id, so it is safe to send again."""

    event: Event
    reason: str
