"""Assembles the ASGI application from the routers and the middleware."""

from importlib.metadata import version

from fastapi import FastAPI
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from .components import ApiComponents
from .middleware.auth import AuthMiddleware
from .middleware.fast_path import FastPathRouter
from .middleware.instrumentation import InstrumentationMiddleware
from .protocol.errors import EXPECTED_ERRORS, handle_exception
from .routes import (
    audit,
    dashboard,
    feed_deletion,
    feedback,
    headlines,
    health,
    insights,
    models,
    overrides,
    rankings,
    status,
    users,
)

# Routes are matched in this order, so the busiest come first.
_SERVING_ROUTERS = (
    rankings.fast_path_router,
    feedback.router,
    rankings.router,
    insights.router,
    status.router,
    overrides.router,
    headlines.router,
    audit.router,
    feed_deletion.router,
    models.router,
    users.router,
    dashboard.router,
)


def create_api(serves_rankings: bool) -> FastAPI:
    """Create the routes, without middleware. Unless it `serves_rankings`, it has only the health routes."""
    api = FastAPI(
        title="unbait",
        version=version("unbait"),
        openapi_url=None,  # `routes.health` serves the document, with the msgspec schemas.
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    if serves_rankings:
        for router in _SERVING_ROUTERS:
            api.include_router(router)
        api.mount("/static", dashboard.static_files)
    api.include_router(health.router)
    for error_type in (*EXPECTED_ERRORS, Exception):
        api.add_exception_handler(error_type, handle_exception)
    return api


def create_app(components: ApiComponents) -> ASGIApp:
    """A request passes through instrumentation, CORS, authorization, the fast path and FastAPI, in order."""
    api = create_api(components.serves_rankings)
    api.state.components = components
    app: ASGIApp = api
    if components.serves_rankings:
        app = FastPathRouter(app, rankings.fast_path_router.routes, components.ranking_service)
    app = AuthMiddleware(app, api.routes, components.settings)
    if origins := components.settings.allow_origins:
        app = CORSMiddleware(
            app, origins, allow_methods=["*"], allow_headers=["*"], expose_headers=["Retry-After"]
        )
    return InstrumentationMiddleware(app, components.metrics)
