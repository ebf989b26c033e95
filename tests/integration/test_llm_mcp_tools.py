"""An LLM agent's tools on real MCP servers, over standard input and output and over HTTP."""

import asyncio
import json
import sys

import psutil
import pytest
from starlette.responses import Response

from dure.sdk import Fail, OutcomeUnknown, RetryLater
from tests.support import ledger_server
from tests.support.asgi import serving
from tests.support.llm_agents import take_turn
from tests.support.model import Call, Say, ScriptedModel
from tests.support.servers import free_port
from tests.support.waiting import until

TOKEN = "ledger-token"


@pytest.fixture
def server():
    with ScriptedModel() as scripted:
        yield scripted


@pytest.fixture
def ledger(tmp_path, monkeypatch):
    monkeypatch.setenv("LEDGER_TOKEN", TOKEN)
    monkeypatch.setenv("OTHER_TOKEN", "another-token")
    return tmp_path / "ledger"


@pytest.fixture
async def url(ledger):
    app = ledger_server.ledger_server(ledger).streamable_http_app()

    async def guarded(scope, receive, send):
        known = dict(scope.get("headers", ())).get(b"authorization") == f"Bearer {TOKEN}".encode()
        await (app if known or scope["type"] != "http" else Response(status_code=401))(
            scope, receive, send
        )

    async with serving(lambda _: guarded, lifespan="on") as served:
        yield f"{served.url}/mcp"


def tools(**source):
    return {"tools": [source], "builtin": []}


def over_stdio(ledger, **rules):
    program = [sys.executable, "-P", ledger_server.__file__]
    return tools(mcp=program, env={"LEDGER": str(ledger)}, **rules)


def running_servers():
    children = (child for child in psutil.Process().children() if child.status() != "zombie")
    return [child for child in children if ledger_server.__file__ in child.cmdline()]


async def test_a_started_server_gets_its_own_environment_and_ends_with_the_step(server, ledger):
    server.script(
        Say(calls=[Call("pay", {"payee": "kim", "amount": 3}), Call("environment")]), "OK"
    )
    spec = over_stdio(ledger, allow=["pay", "env*"], secrets={"KEY": "env:LEDGER_TOKEN"})
    trial = await take_turn(server, spec)
    paid, environment = server.requests[1].tool_results
    assert server.requests[0].tools == ["pay", "environment"]
    assert (paid, ledger.read_text()) == ("paid kim 3", "pay kim 3\n")
    assert json.loads(environment)["KEY"] == "[secret]"
    assert "OTHER_TOKEN" not in environment
    assert TOKEN not in str(trial.checkpoints)
    assert running_servers() == []


async def test_a_server_that_dies_in_a_call_leaves_its_outcome_unknown(server, ledger):
    server.script(Say(calls=[Call("crash")]))
    with pytest.raises(OutcomeUnknown, match="closed the connection"):
        await take_turn(server, over_stdio(ledger, allow=["crash"]))
    assert ledger.read_text() == "crash\n"


async def test_a_cancel_ends_the_server(server, ledger):
    server.script(Say(calls=[Call("pay_slowly", {"payee": "kim"})]))
    turn = asyncio.create_task(take_turn(server, over_stdio(ledger, allow=["*"])))
    await until(ledger.exists)
    turn.cancel()
    with pytest.raises(asyncio.CancelledError):
        await turn
    assert running_servers() == []


async def test_a_server_over_http_with_a_token_and_a_prefix(server, ledger, url):
    payments = [Call("bank_pay", {"payee": "kim", "amount": amount}) for amount in (2, 0)]
    server.script(Say(calls=payments), "OK")
    await take_turn(server, tools(mcp=url, token="env:LEDGER_TOKEN", allow=["pay"], prefix="bank_"))
    paid, refused = server.requests[1].tool_results
    assert (paid, ledger.read_text()) == ("paid kim 2", "pay kim 2\n")
    assert refused.startswith("Error:")
    assert "must be positive" in refused


async def test_a_wrong_token_is_reported_as_that(server, url):
    with pytest.raises(Fail, match="answered 401"):
        await take_turn(server, tools(mcp=url, token="env:OTHER_TOKEN", allow=["pay"]))


async def test_a_server_that_is_down_is_tried_later_and_a_missing_program_is_not(server, tmp_path):
    with pytest.raises(RetryLater, match="not available"):
        await take_turn(server, tools(mcp=f"http://127.0.0.1:{free_port()}/mcp", allow=["*"]))
    with pytest.raises(Fail, match="No such file"):
        await take_turn(server, tools(mcp=[str(tmp_path / "absent")], allow=["*"]))
    assert server.requests == []
