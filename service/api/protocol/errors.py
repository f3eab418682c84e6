"""Maps exceptions to error responses."""

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from unbait.service.runtime.retry import TRANSIENT_ERRORS, format_error
from unbait.stream.log.interface import LogFull
from unbait.stream.repositories.editorial.overrides import OverrideConflictError, OverrideRejectedError

from .responses import make_error_response

EXPECTED_ERRORS = (
    HTTPException,
    RequestValidationError,
    ClientDisconnect,
    OverrideRejectedError,
    *TRANSIENT_ERRORS,
)
"""Any other exception is a bug: it is logged, and the status code is 500."""


async def handle_exception(request: Request, error: Exception) -> Response:
    """Return the response for an `error` that was raised while `request` was handled."""
    match error:
        case HTTPException(detail="Not Found" | "Method Not Allowed"):
            message = f"there is no {request.method} {request.scope['path']}: see /openapi.json"
            return make_error_response(error.status_code, message)
        case HTTPException():
            return make_error_response(error.status_code, error.detail)
        case RequestValidationError():
            causes = (f"`{cause['loc'][-1]}`: {cause['msg']}" for cause in error.errors())
            return make_error_response(400, "; ".join(causes))
        case ClientDisconnect():
            return make_error_response(400, "the client disconnected before the end of the body")
        case OverrideConflictError():
            return make_error_response(409, str(error), error.current)
        case OverrideRejectedError():
            return make_error_response(409, str(error))
        case _ if isinstance(error, TRANSIENT_ERRORS):
            return make_error_response(429 if isinstance(error, LogFull) else 503, format_error(error))
        case _:
            return make_error_response(500, "internal error: the service's log has the traceback")
