"""What a route declares about itself: its access scope, and the types that OpenAPI shows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import unquote

from fastapi import APIRouter
from fastapi.routing import APIRoute
from starlette.convertors import Convertor, register_url_convertor

type AccessScope = Literal["public", "read", "write", "admin"]

_ATTRIBUTE_NAME = "route_declaration"


@dataclass(frozen=True)
class RouteDeclaration:
    """A decorator for a handler or a mounted application.

    The type of a JSON reply is not declared here: it is the `T` of the handler's `JsonResponse[T]`.
    """

    scope: AccessScope
    query: type | None = None
    """The Struct into which the handler parses the query string."""
    body: object = None
    """The type into which the handler decodes the JSON body."""
    other_statuses: tuple[int, ...] = ()
    """The status codes besides 200 that have the same reply type."""
    other_content: Mapping[str, object] = field(default_factory=dict)
    """By media type other than JSON, the type of the body, or of each line or event of a stream."""

    def __call__[T](self, endpoint: T) -> T:
        setattr(endpoint, _ATTRIBUTE_NAME, self)
        return endpoint


_UNDECLARED = RouteDeclaration("admin")


def get_declaration(endpoint: object) -> RouteDeclaration:
    """Return the declaration of `endpoint`. Without one it needs admin scope, so it is closed by default."""
    return getattr(endpoint, _ATTRIBUTE_NAME, _UNDECLARED)


class _IdConvertor(Convertor[str]):
    """`{name:id}` in a path. Routes match the percent-encoded path, so that an id can contain a slash."""

    regex = "[^/]+"

    def convert(self, value: str) -> str:
        return unquote(value)

    def to_string(self, value: str) -> str:
        return value


register_url_convertor("id", _IdConvertor())


class _MsgspecRoute(APIRoute):
    """Keeps FastAPI from reading `JsonResponse[T]` as a pydantic model: `T` is a msgspec type."""

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        options["response_model"] = None
        super().__init__(path, endpoint, **options)


def create_router(tag: str) -> APIRouter:
    """Create a router whose routes are grouped under `tag` in OpenAPI."""
    return APIRouter(tags=[tag], route_class=_MsgspecRoute)
