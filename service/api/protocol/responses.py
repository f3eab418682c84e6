"""The typed JSON response, and the replies that several routes share."""

from collections.abc import Mapping
from typing import Any, Literal

import msgspec
from fastapi import Response
from msgspec import UNSET, UnsetType

_ERROR_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    408: {"Connection": "close"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "1"},
}


class JsonResponse[T](Response):
    """A reply of type `T`. As a handler's return annotation, it gives the route's OpenAPI schema."""

    media_type = "application/json"

    def __init__(
        self, reply: T | msgspec.Raw, status_code: int = 200, headers: Mapping[str, str] | None = None
    ) -> None:
        """A `msgspec.Raw` is a `T` that is already encoded."""
        super().__init__(msgspec.json.encode(reply), status_code, headers)


class OkReply(msgspec.Struct):
    status: Literal["ok"]


class ErrorReply(msgspec.Struct):
    """`message` names the cause. `current` holds the stored values, after a failed precondition."""

    status: Literal["error"]
    message: str
    current: Any | UnsetType = UNSET


def make_error_response(status_code: int, message: str, current: object = UNSET) -> JsonResponse[ErrorReply]:
    """Build an error response, with the headers that `status_code` calls for."""
    return JsonResponse(ErrorReply("error", message, current), status_code, _ERROR_HEADERS.get(status_code))
