"""Authorizes each request by its API key, its `Origin` and its `Host`."""

import hashlib
import ipaddress
import re
from collections.abc import Sequence
from functools import cached_property
from urllib.parse import urlsplit

from fastapi.routing import iter_route_contexts
from starlette.routing import BaseRoute, Mount
from starlette.types import ASGIApp, Receive, Scope, Send

from unbait.service.api.protocol.declarations import AccessScope, get_declaration
from unbait.service.api.protocol.responses import make_error_response
from unbait.service.config.settings import Settings, reveal_secret

type _Headers = dict[bytes, bytes]
type _Denial = tuple[int, str]
"""A status code and a message."""


class AuthMiddleware:
    """Enforces the scope that each of `routes` declares, before its handler runs or its body is read."""

    def __init__(self, app: ASGIApp, routes: Sequence[BaseRoute], settings: Settings) -> None:
        self._app, self._routes, self._settings = app, routes, settings
        # Keys are compared by their hashes, so that timing reveals nothing about them.
        admin_hashes, read_hashes, write_hashes = (
            {_hash_key(reveal_secret(key).encode()) for key in keys}
            for keys in (settings.admin_keys, settings.read_keys, settings.write_keys)
        )
        self._hashes_by_scope = {
            "admin": admin_hashes,
            "read": admin_hashes | read_hashes,
            "write": admin_hashes | write_hashes,
        }
        self._valid_hashes = admin_hashes | read_hashes | write_hashes
        self._last_allowed_host: bytes | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        denial = self._authorize_request(scope["method"], scope["path"], dict(scope["headers"]))
        await (make_error_response(*denial) if denial else self._app)(scope, receive, send)

    @cached_property
    def _route_scopes(self) -> list[tuple[set[str] | None, re.Pattern[str], AccessScope]]:
        """Built on the first request, so it includes the routes that were added after this middleware."""
        return [
            (
                route.methods,
                route.path_regex,
                get_declaration(
                    route.app if isinstance(route.original_route, Mount) else route.endpoint
                ).scope,
            )
            for route in iter_route_contexts(self._routes)
        ]

    def _authorize_request(self, method: str, path: str, headers: _Headers) -> _Denial | None:
        origin = headers.get(b"origin", b"").decode("latin-1")
        if origin and not self._is_allowed_origin(origin) and not _is_same_origin(method, path, headers):
            return 403, f"pages from {origin} may not call this service: add the origin to allow_origins"
        if self._valid_hashes:
            return self._check_key(self._find_scope(method, path), headers)
        # DNS rebinding: another site can resolve its own name to this machine, and then is same-origin.
        host = headers.get(b"host", b"localhost")
        if host == self._last_allowed_host or self._is_allowed_host(host):
            self._last_allowed_host = host  # Nearly every request names the same host.
            return None
        return 403, f"the Host {host.decode('latin-1')} is not allowed: add the name to allow_hosts"

    def _find_scope(self, method: str, path: str) -> AccessScope | None:
        """Return the scope of the route that the router will select, or None if it will select none."""
        for methods, path_regex, access_scope in self._route_scopes:
            if (not methods or method in methods) and path_regex.match(path):
                return access_scope
        return self._find_scope("GET", path) if method == "HEAD" else None

    def _check_key(self, access_scope: AccessScope | None, headers: _Headers) -> _Denial | None:
        """Without a route, any valid key is enough to get the 404 or 405."""
        if access_scope == "public":
            return None
        key_hash = _hash_key(
            headers.get(b"x-api-key") or headers.get(b"authorization", b"").partition(b" ")[2]
        )
        if key_hash not in self._valid_hashes:
            return 401, "send a valid API key, as `Authorization: Bearer KEY`"
        if access_scope and key_hash not in self._hashes_by_scope[access_scope]:
            return 403, f"this needs a key with {access_scope} scope"
        return None

    def _is_allowed_origin(self, origin: str) -> bool:
        return origin in self._settings.allow_origins or "*" in self._settings.allow_origins

    def _is_allowed_host(self, host: bytes) -> bool:
        try:
            hostname = urlsplit(f"//{host.decode()}").hostname or ""
            if hostname not in ("localhost", self._settings.host, *self._settings.allow_hosts):
                ipaddress.ip_address(hostname)
        except ValueError:
            return False
        return True


def _is_same_origin(method: str, path: str, headers: _Headers) -> bool:
    """Whether a request with an `Origin` comes from this service's own page, even if a proxy rewrote `Host`.

    No page can set `Sec-Fetch-Site`, but browsers send it only to HTTPS and loopback addresses. A page from
    another origin can set a custom header only after a preflight, which is denied.
    """
    authority = headers[b"origin"].partition(b"://")[2]
    if authority == headers.get(b"host", b"localhost"):
        return True
    if fetch_site := headers.get(b"sec-fetch-site"):
        return fetch_site == b"same-origin"
    if headers.get(b"x-requested-with") == b"unbait" or authority == headers.get(b"x-forwarded-host"):
        return True
    # Module scripts and fonts send `Origin`, and cannot send a custom header. These files are public.
    return method == "GET" and path.startswith("/static/")


def _hash_key(key: bytes) -> bytes:
    return hashlib.blake2b(key, digest_size=16).digest()
