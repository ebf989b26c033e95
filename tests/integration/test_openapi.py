"""Requests made up from the OpenAPI document, valid and not, never get a 500."""

import asyncio
import os

import jsonschema
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed
from hypothesis import settings as examples
from schemathesis.specs.openapi.checks import response_schema_conformance

from dure.gateway.asyncapi import asyncapi, json_schemas
from dure.gateway.openapi import openapi
from dure.gateway.routes import ENDPOINTS
from tests.support.gateway import chain, serving, settled

EXAMPLES = int(os.environ.get("OPENAPI_EXAMPLES", "4"))


def try_operation(operation, mode, settings, known):
    """Every other request names things that exist, so that it gets past the first checks."""
    statuses = []

    @seed(1)
    @examples(
        max_examples=EXAMPLES,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(operation.as_strategy(generation_mode=mode))
    def send(case):
        if len(statuses) % 2:
            case.path_parameters |= {k: v for k, v in known.items() if k in case.path_parameters}
            if operation.label == "POST /v1/runs" and isinstance(case.body, dict):
                case.body |= chain("echo", files=[], agents=None, pattern=None)
        case.query.pop("wait", None)
        headers = {"Authorization": f"Bearer {settings.token}"}
        response = case.call(base_url=settings.url, headers=headers, timeout=60)
        assert response.status_code < 500, (case.as_curl_command(), response.text)
        case.validate_response(response, checks=[response_schema_conformance])
        statuses.append(response.status_code)

    send()
    return statuses


async def test_no_generated_request_gets_a_server_error(postgres_settings):
    """No worker runs here, so nothing hosts the agent definitions that get made up."""
    settings = postgres_settings  # The stricter of the two stores.
    async with serving(settings, "classifier", "planner", "finalizer") as stack:
        known = {"run": (await settled(stack.http, chain("echo")))["id"], "team": "desk"}
        schema = schemathesis.openapi.from_dict((await stack.http.get("/openapi.json")).json())
        statuses = []
        for found in schema.exclude(path_regex="conversations.*/events").get_all_operations():
            for mode in schemathesis.GenerationMode:
                statuses += await asyncio.to_thread(
                    try_operation, found.ok(), mode, settings, known
                )
    assert {200, 202, 404, 422} <= set(statuses)


async def test_the_documents_are_valid_and_describe_real_messages(settings):
    schemathesis.openapi.from_dict(openapi(ENDPOINTS)).validate()
    schemas = json_schemas()
    async with serving(settings) as stack:
        run = await settled(stack.http, chain("account"))
    jsonschema.validate(run, schemas["run"])
    jsonschema.validate(chain("echo"), schemas["submission"])
    assert not jsonschema.Draft202012Validator(schemas["plan"]).is_valid({"steps": [{"id": "a"}]})
    channels = asyncapi("staging")["channels"]
    assert channels["events"]["address"] == "staging.events.{principal}.{run}"
