"""Calls the handlers of the two hot routes directly, bypassing FastAPI's middleware and router.

Hand-written for speed. With an empty handler, a request takes 12 µs of CPU this way, 25 µs through a
Starlette router in front of FastAPI, 56 µs as a Starlette route inside it, and 219 µs as a FastAPI route.
"""

from collections.abc import Awaitable, Callable, Iterable
from urllib.parse import unquote

import structlog
from fastapi import Request, Response
from fastapi.routing import APIRoute
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from unbait.service.api.protocol.errors import EXPECTED_ERRORS, handle_exception
from unbait.service.api.services.ranking import RankingService

logger = structlog.get_logger("unbait")

type _Handler = Callable[[Request, str, RankingService], Awaitable[Response]]


class FastPathRouter:
    def __init__(self, app: ASGIApp, routes: Iterable[BaseRoute], ranking_service: RankingService) -> None:
        """Each of `routes` has a path of the form `/prefix/{feed}`, and a handler of type `_Handler`."""
        self._app, self._ranking_service = app, ranking_service
        self._routes = {
            (method, route.path_format.removesuffix("/{feed}")): route
            for route in routes
            if isinstance(route, APIRoute)
            for method in route.methods or ()
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        prefix, _, feed = scope["path"].rpartition("/")
        if not (feed and (route := self._routes.get((scope["method"], prefix)))):
            await self._app(scope, receive, send)
            return
        scope["route"], request = route, Request(scope, receive)
        handler: _Handler = route.endpoint
        try:
            response = await handler(request, unquote(feed), self._ranking_service)
        except Exception as error:
            if not isinstance(error, EXPECTED_ERRORS):
                logger.exception("a request failed", route=route.path_format)
            response = await handle_exception(request, error)
        await response(scope, receive, send)
