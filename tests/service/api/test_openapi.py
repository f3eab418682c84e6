"""The OpenAPI document. tests/integration/api/test_reply_schemas.py checks real replies against it."""

import json
import re

import pytest
from fastapi.routing import iter_route_contexts
from jsonschema import Draft202012Validator

from unbait.service.api.app import create_api
from unbait.service.api.protocol.openapi import build_openapi_document


@pytest.fixture(scope="module")
def api():
    return create_api(serves_rankings=True)


@pytest.fixture(scope="module")
def document(api):
    return build_openapi_document(api)


def test_every_route_has_reply_schema(api, document):
    routes = [route for route in iter_route_contexts(api.routes) if route.methods]
    assert len(routes) >= 30
    for route in routes:
        for method in route.methods:
            content = document["paths"][route.path_format][method.lower()]["responses"]["200"]["content"]
            assert content, f"{method} {route.path_format} has no `JsonResponse[T]` or `other_content`"
            assert all(media["schema"] for media in content.values()), (method, route.path_format)


def test_every_reference_resolves_to_valid_schema(document):
    schemas = document["components"]["schemas"]
    assert set(re.findall(r'"#/components/schemas/([^"]+)"', json.dumps(document))) == schemas.keys()
    for schema in schemas.values():
        Draft202012Validator.check_schema(json.loads(json.dumps(schema)))


def test_operation_has_scope_parameters_and_body(document):
    operation = document["paths"]["/rank/{feed}"]["post"]
    assert {"bearer": ["read"]} in operation["security"]
    assert {"feed", "n", "filter", "keep_feed"} <= {
        parameter["name"] for parameter in operation["parameters"]
    }
    assert operation["requestBody"]["content"]["application/json"]["schema"]["$ref"].endswith("/RankRequest")
    assert "security" not in document["paths"]["/healthz"]["get"]


def test_worker_roles_have_only_health_routes():
    document = build_openapi_document(create_api(serves_rankings=False))
    assert document["paths"].keys() == {"/healthz", "/readyz", "/metrics", "/openapi.json"}
