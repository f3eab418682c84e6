"""The elapsed time of a request, which replies report as `took`."""

import time

from fastapi import Request

START_TIME_KEY = "unbait.start_time"
"""The key, in a request's ASGI scope, of `time.perf_counter()` when its headers arrived."""


def get_elapsed_milliseconds(request: Request) -> int:
    """Return the whole milliseconds since `request` entered the application."""
    return int(1000 * (time.perf_counter() - request.scope[START_TIME_KEY]))
