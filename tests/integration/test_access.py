"""No key, and another principal's key, get nothing: on every route, A2A method and MCP tool."""

import asyncio
import re
from types import SimpleNamespace

import httpx
import pytest
from a2a.server.routes.jsonrpc_dispatcher import JsonRpcDispatcher

from dure.events.errors import NotFound
from dure.gateway.console.pages import PAGES
from dure.gateway.routes import ENDPOINTS
from dure.sdk import agent
from tests.support.gateway import anonymous, chain, issue, serving, settled

SECRET = "quince"
"""In everything that Alice has, and in nothing that others send."""


@agent(name=f"{SECRET}-vault", callers=["alice"], team="desk")
async def vault(task):
    """Keeps what is private."""
    return "kept"


@pytest.fixture
async def world(settings):
    async with serving(settings, "classifier") as stack, anonymous(settings) as http:
        await stack.host(vault)
        alice = await issue(stack, "alice")
        file = await http.post(f"/v1/files?name={SECRET}.txt", content=SECRET, headers=alice)
        await http.post("/v1/memory", json={"text": SECRET}, headers=alice)
        await settled(http, chain("editor", text=SECRET), alice)
        run = await settled(http, chain("account", text=SECRET, conversation_id="talk"), alice)
        yield SimpleNamespace(stack=stack, http=http, alice=alice, run=run, file=file.json())


async def send(world, method, path, headers, body=None):
    """The status and text. Of a stream that stays open: all that it gives at once."""
    async with world.http.stream(method, path, headers=headers, json=body) as response:
        pieces = []
        try:
            endless = path.endswith("talk/events") and response.is_success
            async with asyncio.timeout(0.5 if endless else 60):
                async for piece in response.aiter_text():
                    pieces.append(piece)
        except TimeoutError:
            assert endless
        return response.status_code, "".join(pieces)


def http_requests(world):
    """Each route and page, aimed at what Alice has, with the role it needs."""
    names = {"run": world.run["id"], "run_id": world.run["id"], "file": world.file["id"]}
    names |= {"conversation_id": "talk", "team": "desk", "name": "echo", "scope": "repo"}
    names |= {"key": "any", "letter": "any"}
    bodies = {
        "submit_run": chain("copy", files=[world.file["id"]]),
        "send_message": chain("echo", text="savings"),
        "answer_question": {"text": "savings"},
        "resolve_step": {"step": "s0", "choice": "skip"},
        "give_feedback": {"good": False},
        "search_agents": {"text": "private"},
        "remember": {"text": "mine"},
        "advance_scope": {"revision": "1"},
    }
    routes = [(e.method, e.path, bodies.get(e.handler.__name__), e.role) for e in ENDPOINTS]
    routes += [("GET", p, None, "operator" if "dead" in p else "caller") for p in PAGES]
    routes.append(("GET", "/v1/runs?principal=alice&conversation_id=talk", None, "caller"))
    routes.append(("GET", "/v1/agents?text=private", None, "agent"))
    for method, path, body, role in routes:
        yield method, re.sub(r"{(\w+)[^}]*}", lambda m: names[m[1]], path), body, role


def a2a_requests(world):
    task, push = {"id": world.run["id"]}, {"taskId": world.run["id"], "id": "push"}
    message = {"messageId": "m", "taskId": world.run["id"], "role": "ROLE_USER"}
    sent = {"message": message | {"parts": [{"text": "savings"}]}}
    old = {"message": message | {"role": "user", "parts": [{"kind": "text", "text": "savings"}]}}
    current = {
        "SendMessage": sent,
        "SendStreamingMessage": sent,
        "GetTask": task,
        "CancelTask": task,
        "SubscribeToTask": task,
        "ListTasks": {"contextId": "talk"},
        "GetExtendedAgentCard": {},
        "CreateTaskPushNotificationConfig": push | {"url": world.stack.settings.url},
        "GetTaskPushNotificationConfig": push,
        "DeleteTaskPushNotificationConfig": push,
        "ListTaskPushNotificationConfigs": {"taskId": world.run["id"]},
    }
    assert current.keys() == JsonRpcDispatcher.METHOD_TO_MODEL.keys()
    earlier = dict.fromkeys(["tasks/get", "tasks/cancel", "tasks/resubscribe"], task)
    earlier |= {"message/send": old, "message/stream": old}
    for version, calls in [("1.0", current), ("0.3", earlier)]:
        for method, params in calls.items():
            yield "/a2a", {"A2A-Version": version}, rpc(method, params)


async def mcp_requests(world):
    accept, run = {"Accept": "application/json, text/event-stream"}, {"run_id": world.run["id"]}
    calls = {
        "find_top_k_agents": {"query": "private"},
        "start_run": chain("copy", files=[world.file["id"]]),
        "get_run": run,
        "answer_run": run | {"text": "savings"},
        "cancel_run": run,
    }
    listed = await world.http.post("/mcp", json=rpc("tools/list", {}), headers=world.alice | accept)
    assert {tool["name"] for tool in listed.json()["result"]["tools"]} == calls.keys()
    return [
        ("/mcp", accept, rpc("tools/call", {"name": name, "arguments": arguments}))
        for name, arguments in calls.items()
    ]


def rpc(method, params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


async def test_no_key_and_another_principals_key_get_nothing(world):
    stack, run_id = world.stack, world.run["id"]
    revoked = await issue(stack, "alice")
    assert (await send(world, "GET", f"/v1/runs/{run_id}", revoked))[0] == 200
    await stack.http.delete(
        f"/v1/keys/{(await stack.http.get('/v1/keys')).json()['keys'][-1]['id']}"
    )
    nobody = [{}, {"Authorization": "Bearer wrong"}, revoked]
    bob, robot = await issue(stack, "bob"), await issue(stack, "robot", "agent")

    for method, path, body, role in http_requests(world):
        for headers in nobody:
            status, text = await send(world, method, path, headers, body)
            assert status == (401 if path.startswith("/v1") else 303), (method, path)
        status, text = await send(world, method, path, robot, body)
        assert (status, SECRET in text) == (200 if role == "agent" else 403, False), (method, path)
        status, text = await send(world, method, path, bob, body)
        assert SECRET not in text and status < 500, (method, path)
        if role == "operator":
            assert status == 403, (method, path)
        elif run_id in path or world.file["id"] in f"{path}{body}":
            assert status == 404, (method, path)

    for path, more, call in [*a2a_requests(world), *await mcp_requests(world)]:
        for headers, refusal in [*((each, 401) for each in nobody), (robot, 403)]:
            assert (await send(world, "POST", path, headers | more, call))[0] == refusal, call
        status, text = await send(world, "POST", path, bob | more, call)
        assert (status, SECRET in text) == (200, False), call
        if run_id in str(call) or world.file["id"] in str(call):
            assert '"error"' in text or '"isError":true' in text, (call, text)

    with pytest.raises(NotFound):
        await anext(stack.client.acting_as("bob").download(SimpleNamespace(**world.file)))

    # The same requests do reach Alice's things with her own key, and nothing of hers has changed.
    assert (await world.http.get(f"/v1/runs/{run_id}", headers=world.alice)).json() == world.run
    for path in ("/v1/memory", "/v1/runs", "/v1/inbox", "/v1/agents", "/v1/teams/desk/board", "/"):
        assert SECRET in (await send(world, "GET", path, world.alice))[1], path
    for path, more, call in [*a2a_requests(world), *await mcp_requests(world)]:
        if call["method"] in ("GetTask", "tasks/get") or call["params"].get("name") == "get_run":
            assert (
                "Which account?" in (await send(world, "POST", path, world.alice | more, call))[1]
            )


async def test_a_console_session_serves_no_other_site_and_ends_with_its_key(world):
    stack, cancel = world.stack, f"/v1/runs/{world.run['id']}/cancel"
    async with httpx.AsyncClient(base_url=stack.settings.url, trust_env=False) as browser:
        assert (
            await browser.post("/session", data={"key": stack.settings.token})
        ).status_code == 401
        cookie = (await browser.post("/session", headers=world.alice)).headers["set-cookie"]
        assert "HttpOnly" in cookie and world.alice["Authorization"][7:] not in cookie
        assert SECRET in (await browser.get("/")).text

        # All that a page of another site can make the browser send, and ask leave for.
        assert (await browser.post(cancel, content="{}")).status_code == 403
        assert (await browser.post("/a2a", json=rpc("ListTasks", {}))).status_code == 401
        asking = {"Origin": "http://localhost:1", "Access-Control-Request-Method": "POST"}
        assert "access-control" not in str((await browser.options(cancel, headers=asking)).headers)
        for away in ("//localhost:1", "/\\localhost:1", "javascript:1"):
            assert 'data-next="/"' in (await browser.get("/signin", params={"next": away})).text

        digest, expires, signature = browser.cookies["dure_session"].split(".")
        altered = {"Cookie": f"dure_session={digest}.{int(expires) + 1}.{signature}"}
        assert (await world.http.get("/v1/runs", headers=altered)).status_code == 401
        assert (await browser.post(cancel, headers={"X-Dure-Console": "1"})).status_code == 200
        (key,) = (await stack.http.get("/v1/keys")).json()["keys"]
        await stack.http.delete(f"/v1/keys/{key['id']}")
        assert (await browser.get("/v1/runs")).status_code == 401
