"""The OpenAPI document, generated from the endpoints and their structs."""

import inspect
import re
from collections.abc import Sequence
from http import HTTPStatus
from importlib.metadata import version
from typing import Any, Final

import msgspec
from starlette.responses import Response

from dure.events.commands import Name
from dure.events.facts import Event
from dure.gateway.endpoints import Endpoint
from dure.gateway.responses import EVENT_STREAM, PROBLEM_JSON, EventStream, ProblemDetails

REFERENCE: Final = "#/components/schemas/{name}"
BINARY: Final = {"schema": {"type": "string", "format": "binary"}}
Schema = dict[str, Any]


def header(name: str, description: str) -> Schema:
    return {"name": name, "in": "header", "description": description, "schema": {"type": "string"}}


def openapi(endpoints: Sequence[Endpoint]) -> Schema:
    kinds = [ProblemDetails, Event, Name]
    for endpoint in endpoints:
        kinds += endpoint.written.values()
        if not issubclass(endpoint.reply, Response):
            kinds.append(endpoint.reply)
    found, components = msgspec.json.schema_components(kinds, ref_template=REFERENCE)
    schemas = dict(zip(kinds, found, strict=True))
    paths: dict[str, Schema] = {}
    for endpoint in endpoints:
        path = paths.setdefault(re.sub(r":\w+}", "}", endpoint.path), {})
        path[endpoint.method.lower()] = _operation(endpoint, schemas, components)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Dure", "version": version("dure")},
        "security": [{"key": []}],
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(endpoint: Endpoint, schemas: dict[Any, Schema], components: Schema) -> Schema:
    summary, _, description = (inspect.getdoc(endpoint.handler) or "").partition("\n\n")
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": schemas[Name]}
        for name in endpoint.path_names
    ]
    if kind := endpoint.written.get("query"):
        query = components[kind.__name__]
        parameters += [
            {"name": name, "in": "query", "required": name in query["required"], "schema": schema}
            for name, schema in query["properties"].items()
        ]
    problem = {"content": {PROBLEM_JSON: {"schema": schemas[ProblemDetails]}}}
    operation = {
        "operationId": endpoint.handler.__name__,
        "summary": summary,
        "description": f"{description}\n\nRole: {endpoint.role}.".strip(),
        **endpoint.openapi,
        "parameters": parameters + endpoint.openapi.get("parameters", []),
        "responses": {
            **_success(endpoint, schemas),
            **endpoint.openapi.get("responses", {}),
            "default": {"description": "What went wrong, and the fix", **problem},
        },
    }
    if kind := endpoint.written.get("body"):
        operation["requestBody"] = {"content": {"application/json": {"schema": schemas[kind]}}}
    return operation


def _success(endpoint: Endpoint, schemas: dict[Any, Schema]) -> Schema:
    if endpoint.reply is type(None):
        return {"204": {"description": "Done"}}
    if endpoint.reply is EventStream:
        data = {"type": "string", "contentMediaType": "application/json"}
        item = {"properties": {"data": data | {"contentSchema": schemas[Event]}}}
        content: Schema = {EVENT_STREAM: {"schema": item}}
    elif endpoint.reply is Response:
        content = {"*/*": BINARY}
    else:
        content = {"application/json": {"schema": schemas[endpoint.reply]}}
    description = HTTPStatus(endpoint.status).phrase
    return {str(endpoint.status): {"description": description, "content": content}}
