"""The routes that every role has: liveness, readiness, metrics and the OpenAPI document."""

from functools import cache
from typing import Any

import msgspec
from fastapi import FastAPI, HTTPException, Request, Response
from msgspec import UNSET, UnsetType
from prometheus_client import CONTENT_TYPE_LATEST

from unbait.service.api.dependencies import (
    MetricsDep,
    ReadinessProbeDep,
)
from unbait.service.api.protocol.declarations import RouteDeclaration, create_router
from unbait.service.api.protocol.openapi import build_openapi_document
from unbait.service.api.protocol.responses import JsonResponse, OkReply

router = create_router("health")


class ReadinessReply(OkReply):
    """`warnings` lists data that the managed Redis has lost, until an operator deletes the notice."""

    warnings: list[str] | UnsetType = UNSET


@router.get("/healthz")
@RouteDeclaration("public")
async def check_liveness() -> JsonResponse[OkReply]:
    """200 while the process responds. Rankings are served for as long as it does."""
    return JsonResponse(OkReply("ok"))


@router.get("/readyz")
@RouteDeclaration("public")
def check_readiness(probe: ReadinessProbeDep) -> JsonResponse[ReadinessReply]:
    """200 if events can be accepted and are being counted; otherwise 503 with the reason."""
    problems, warnings = probe.find_problems(), probe.find_warnings()
    if problems:
        raise HTTPException(503, "; ".join(problems + warnings))
    return JsonResponse(ReadinessReply("ok", warnings or UNSET))


@router.get("/metrics")
@RouteDeclaration("read", other_content={"text/plain": str})
def get_metrics(metrics: MetricsDep) -> Response:
    """Prometheus metrics."""
    return Response(metrics.render_text(), media_type=CONTENT_TYPE_LATEST)


@router.get("/openapi.json")
@RouteDeclaration("public")
def get_openapi_document(request: Request) -> JsonResponse[dict[str, Any]]:
    """This document."""
    return JsonResponse(_encode_openapi_document(request.app))


@cache
def _encode_openapi_document(api: FastAPI) -> msgspec.Raw:
    return msgspec.Raw(msgspec.json.encode(build_openapi_document(api)))
