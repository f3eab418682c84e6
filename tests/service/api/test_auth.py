"""The scope that each route declares, and its enforcement."""

import asyncio
import re

import httpx
import pytest
from fastapi import APIRouter, Response
from fastapi.routing import iter_route_contexts

from unbait.service.api.app import create_api
from unbait.service.api.middleware.auth import AuthMiddleware
from unbait.service.config.settings import Settings

KEYS = {"read": "reader-key", "write": "writer-key", "admin": "admin-key"}
SETTINGS = Settings(**{f"{scope}_keys": (key,) for scope, key in KEYS.items()})

# Every other route needs an admin key. docs/security.md has the same table.
EXPECTED_ROUTES = {
    "public": {"GET /", "GET /healthz", "GET /readyz", "GET /openapi.json", "GET /static/{path}"},
    "write": {"POST /feedback"},
    "read": {
        "POST /rank/{feed}",
        *(f"GET /{name}" for name in ("feeds", "status", "holdout", "models", "metrics", "vitals")),
        *(
            f"GET /feeds/{{feed}}{path}"
            for path in ("", "/stream", "/rules", "/headlines", "/overview", "/bait")
        ),
        *(f"GET /feeds/{{feed}}/items/{{id}}{path}" for path in ("", "/story")),
    },
}


def get_statuses(app, method, path):
    """Return the status code by the scope of the key. "public" sends no key, and "invalid" a wrong one."""

    async def send_requests():
        async with httpx.AsyncClient(
            transport=httpx.ASGITransport(app), base_url="http://localhost"
        ) as client:
            return {
                scope: (await client.request(method, path, headers={"X-API-Key": key})).status_code
                for scope, key in {"public": "", "invalid": "wrong-key", **KEYS}.items()
            }

    return asyncio.run(send_requests())


def get_expected_statuses(scope):
    if scope == "public":
        return dict.fromkeys(["public", "invalid", *KEYS], 200)
    return {"public": 401, "invalid": 401} | {name: 200 if name in (scope, "admin") else 403 for name in KEYS}


def test_every_route_requires_its_documented_scope():
    api = create_api(serves_rankings=True)
    app = AuthMiddleware(Response(), api.routes, SETTINGS)  # An authorized request gets 200.
    scopes = {route: scope for scope, routes in EXPECTED_ROUTES.items() for route in routes}
    for route in iter_route_contexts(api.routes):
        path = re.sub(r"{\w+}", "a", route.path_format)
        for method in route.methods or ["GET"]:
            expected = get_expected_statuses(scopes.pop(f"{method} {route.path_format}", "admin"))
            assert get_statuses(app, method, path) == expected, (method, path)
            if method == "GET":
                assert get_statuses(app, "HEAD", path) == expected, ("HEAD", path)
    assert not scopes


@pytest.mark.parametrize("method", ["GET", "HEAD", "POST"])
@pytest.mark.parametrize("route_type", ["fastapi", "starlette", "mount"])
def test_route_without_declared_scope_needs_admin_key(route_type, method):
    api = create_api(serves_rankings=True)
    app = AuthMiddleware(api, api.routes, SETTINGS)
    if route_type == "fastapi":
        router = APIRouter()
        router.add_api_route("/undeclared/route", lambda: None, methods=["GET", "POST"])
        api.include_router(router)
    elif route_type == "starlette":
        api.add_route("/undeclared/route", lambda _: Response(), methods=["GET", "POST"])
    else:
        api.mount("/undeclared", Response())
    assert get_statuses(app, method, "/undeclared/route") == get_expected_statuses("admin")


@pytest.mark.parametrize(("method", "path", "status"), [("GET", "/absent", 404), ("POST", "/healthz", 405)])
def test_unmatched_request_needs_any_valid_key(method, path, status):
    api = create_api(serves_rankings=True)
    statuses = get_statuses(AuthMiddleware(api, api.routes, SETTINGS), method, path)
    assert statuses == {"public": 401, "invalid": 401} | dict.fromkeys(KEYS, status)
