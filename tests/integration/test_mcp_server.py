"""The official MCP client drives Dure."""

from contextlib import asynccontextmanager

import httpx2
import mcp
import pytest
from mcp.client.streamable_http import streamable_http_client

from dure.sdk import Ask, Field, agent
from tests.support.stack import Stack

PLAN = {"steps": [{"id": "a", "agent": "hotel"}], "answer": "{{a.output}}"}


@agent(repeatable=True)
async def hotel(task):
    """Books a hotel room."""
    if "nights" not in task.answers:
        return Ask("How many nights?", [Field("nights", "integer")])
    return f"{task.input}: {task.answers['nights']} nights"


@agent(callers=[])
async def payroll(task):
    """Pays the hotel staff."""


@pytest.fixture
async def dure(settings):
    async with Stack(settings, "executor", "hub", "gateway") as stack:
        await stack.host(hotel, payroll)
        yield stack


@asynccontextmanager
async def connected(settings, token, **options):
    headers = {"Authorization": f"Bearer {token}", "Host": "dure.example.com"}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False) as http,
        mcp.Client(
            streamable_http_client(f"{settings.url}/mcp", http_client=http), **options
        ) as client,
    ):
        yield client


async def call(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    return result.content[0].text if result.is_error else result.structured_content


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_a_client_finds_an_agent_and_sees_a_run_through(dure, mode):
    async with connected(dure.settings, dure.settings.token, mode=mode) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert list(tools["find_top_k_agents"].input_schema["properties"]) == ["query", "top_k"]
        found = await call(client, "find_top_k_agents", query="book a room", top_k=1)
        assert [(hit["name"], hit["online"]) for hit in found["agents"]] == [("hotel", True)]

        run = await call(client, "start_run", text="부산", plan=PLAN, id="once")
        assert run["questions"][0]["fields"][0]["name"] == "nights"
        assert "whole number" in await call(client, "answer_run", run_id=run["id"], text="many")
        done = await call(client, "answer_run", run_id=run["id"], values={"nights": 2})
        assert (done["status"], done["answer"]) == ("completed", "부산: 2 nights")
        assert await call(client, "get_run", run_id=run["id"]) == done
        assert await call(client, "start_run", text="부산", plan=PLAN, id="once") == done

        other = await call(client, "start_run", text="Seoul", plan=PLAN, wait_s=0)
        assert (await call(client, "cancel_run", run_id=other["id"]))["status"] == "canceled"
        assert "Did you mean 'steps'" in await call(client, "start_run", plan={"step": []})


async def test_a_key_is_needed_and_limits_what_is_seen(dure):
    assert (await dure.http.post("/mcp", headers={"Authorization": "Bearer no"})).status_code == 401
    run = await dure.client.submit("Seoul", plan=PLAN)
    key = (await dure.http.post("/v1/keys", json={"principal": "shop"})).json()["token"]
    async with connected(dure.settings, key) as client:
        assert "unknown_run" in await call(client, "get_run", run_id=run.id)
        found = await call(client, "find_top_k_agents", query="pay the hotel staff")
    assert [hit["name"] for hit in found["agents"]] == ["hotel"]
