"""Builds the OpenAPI document.

FastAPI describes the paths and the parameters that it parses. It reads only pydantic types, so the
schemas of the msgspec types are added here, from each route's declaration and return annotation.
"""

from collections.abc import Callable
from copy import deepcopy
from http import HTTPStatus
from typing import Any, Union, get_args, get_origin, get_type_hints

import msgspec
from fastapi import FastAPI
from fastapi.routing import iter_route_contexts

from .declarations import get_declaration
from .responses import ErrorReply, JsonResponse

type JsonObject = dict[str, Any]

_JSON = "application/json"
_SECURITY_SCHEMES = {
    "bearer": {"type": "http", "scheme": "bearer"},
    "header": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
}


class _SchemaCollector:
    """Defers schema generation, so that msgspec names all components together, without collisions."""

    def __init__(self) -> None:
        self._types: list[object] = []
        self._schemas: list[JsonObject] = []

    def add_type(self, annotation: object) -> JsonObject:
        """Return the schema of `annotation`, with placeholders that `generate_components` fills."""
        if get_origin(annotation) is Union:  # msgspec rejects a union of untagged Structs.
            return {"anyOf": list(map(self.add_type, get_args(annotation)))}
        self._types.append(annotation)
        self._schemas.append({})
        return self._schemas[-1]

    def generate_components(self) -> JsonObject:
        schemas, components = msgspec.json.schema_components(
            self._types, ref_template="#/components/schemas/{name}"
        )
        for placeholder, schema in zip(self._schemas, schemas, strict=True):
            placeholder.update(schema)
        return components


def build_openapi_document(api: FastAPI) -> JsonObject:
    """Describe every route of `api`, with its scope, parameters, request body and replies."""
    document, collector = deepcopy(api.openapi()), _SchemaCollector()
    for route in iter_route_contexts(api.routes):
        if route.endpoint and route.include_in_schema:
            for method in route.methods or ():
                operation = document["paths"][route.path_format][method.lower()]
                operation |= _describe_request(route.endpoint, operation, collector)
                operation["responses"] = _describe_responses(route.endpoint, collector)
    document["components"] = {
        "schemas": collector.generate_components(),
        "securitySchemes": _SECURITY_SCHEMES,
    }
    return document


def _describe_request(
    endpoint: Callable[..., object], operation: JsonObject, collector: _SchemaCollector
) -> JsonObject:
    declaration = get_declaration(endpoint)
    description: JsonObject = {}
    if declaration.scope != "public":
        description["security"] = [{scheme: [declaration.scope]} for scheme in _SECURITY_SCHEMES]
    if declaration.query:
        fields = msgspec.json.schema(declaration.query)["$defs"][declaration.query.__name__]["properties"]
        description["parameters"] = operation.get("parameters", []) + [
            {"name": name, "in": "query", "schema": schema} for name, schema in fields.items()
        ]
    if declaration.body:
        content = {_JSON: {"schema": collector.add_type(declaration.body)}}
        description["requestBody"] = {"required": True, "content": content}
    return description


def _describe_responses(endpoint: Callable[..., object], collector: _SchemaCollector) -> JsonObject:
    declaration, error_schema = get_declaration(endpoint), collector.add_type(ErrorReply)
    annotation = get_type_hints(endpoint).get("return")
    reply_types = dict(declaration.other_content)
    # A union, for a route that has other responses too: the first `JsonResponse` is its reply.
    for response_type in (annotation, *get_args(annotation)):
        if get_origin(response_type) is JsonResponse:
            reply_types.setdefault(_JSON, *get_args(response_type))

    responses: JsonObject = {}
    for status in map(HTTPStatus, (200, *declaration.other_statuses)):
        content = {}
        for media_type, reply_type in reply_types.items():
            schema = collector.add_type(reply_type)
            content[media_type] = {
                "schema": schema if status.is_success else {"anyOf": [schema, error_schema]}
            }
        responses[str(status.value)] = {"description": status.phrase, "content": content}
    return responses | {"default": {"description": "Error", "content": {_JSON: {"schema": error_schema}}}}
