"""The outermost middleware: request metrics, security headers and the percent-encoded path."""

import time
from functools import cache

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from unbait.service.api.monitoring.metrics import ApiMetrics
from unbait.service.api.protocol.timing import START_TIME_KEY

_SECURITY_HEADERS = (
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
)
"""They keep other sites from embedding a reply."""


class InstrumentationMiddleware:
    """Its three jobs share one layer, because each layer adds a call to every request and message."""

    def __init__(self, app: ASGIApp, metrics: ApiMetrics) -> None:
        self._app = app
        self._get_series = cache(
            lambda route, status: (
                metrics.request_seconds.labels(route),
                metrics.request_count.labels(route, status),
            )
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start_time = scope[START_TIME_KEY] = time.perf_counter()
        scope["path"] = scope["raw_path"].decode(errors="replace")  # An id can contain an encoded slash.

        async def send_and_record(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_SECURITY_HEADERS]
                route = getattr(scope.get("route"), "path_format", "other")
                histogram, counter = self._get_series(route, message["status"])
                histogram.observe(time.perf_counter() - start_time)
                counter.inc()
            await send(message)

        await self._app(scope, receive, send_and_record)
