"""Serves the dashboard's files."""

from pathlib import Path

from fastapi import Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles
from starlette.types import Scope

from unbait.service.api.protocol.declarations import RouteDeclaration, create_router

router = create_router("dashboard")

_STATIC_DIRECTORY = Path(__file__).parents[2] / "dashboard" / "static"
_CONTENT_SECURITY_POLICY = (
    "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


@RouteDeclaration("public")
class _RevalidatedStaticFiles(StaticFiles):
    """Browsers revalidate each file before reuse, so that an upgrade never mixes old modules with new."""

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers["Cache-Control"] = "no-cache"
        return response


static_files = _RevalidatedStaticFiles(directory=_STATIC_DIRECTORY, follow_symlink=True)


@router.get("/")
@RouteDeclaration("public", other_content={"text/html": str})
async def get_dashboard() -> Response:
    """The dashboard."""
    headers = {"Content-Security-Policy": _CONTENT_SECURITY_POLICY, "Cache-Control": "no-cache"}
    return FileResponse(_STATIC_DIRECTORY / "index.html", headers=headers)
