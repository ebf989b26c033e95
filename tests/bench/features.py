"""Each feature through each interface, one request at a time."""

import time
from itertools import count
from statistics import median

from dure.events.plans import Plan, PlanStep
from dure.settings import Settings
from tests.bench import shapes
from tests.bench.with_dure import deployment, plan_of
from tests.support.processes import dure as command
from tests.support.stack import gateway_client

TEXT = "What is the weather in Busan?"


async def timed(label, action, times=15):
    seconds = []
    for _ in range(times + 1):
        started = time.perf_counter()
        await action()
        seconds.append(time.perf_counter() - started)
    print(f"{label:58}{median(seconds[1:]) * 1000:8.1f} ms", flush=True)


async def _features(client):
    async def finish(text=None, **fields):
        view = await (await client.submit(text, **fields)).result()
        assert view.status == "completed" and view.steps, view

    async def answer():
        run = await client.submit(plan=one("asker"))
        await run.wait()
        await run.answer("savings")
        assert (await run.result()).answer == shapes.OUTPUT

    def one(agent):
        return Plan((PlanStep("a", agent),))

    numbers = count()
    await timed("one step", lambda: finish(plan=one("weather")))
    await timed(
        "finance, no agent repeatable", lambda: finish(plan=plan_of(shapes.FINANCE, "once"))
    )
    await timed(
        "fan500, no agent repeatable", lambda: finish(plan=plan_of(shapes.fan(500), "once")), 3
    )
    await timed("a question and its answer", answer)
    await timed("five delegates", lambda: finish(plan=one("boss")))
    await timed("a 1 MB output", lambda: finish(plan=one("large")))
    await timed("a 10 MB upload", lambda: client.upload(b"%08d" % next(numbers) * 1_250_000), 3)
    await timed("a request in plain language: SDK", lambda: finish(TEXT))

    async def say():
        assert (await (await client.send(TEXT, conversation_id="long")).result()).answer

    await timed("turns 1 to 20 of a conversation", say, 19)
    for _ in range(160):
        await say()
    await timed("turns 181 to 200", say, 19)


async def _interfaces(settings, http):
    async def over_http():
        assert (await http.post("/v1/runs?wait=30", json={"text": TEXT})).json()[
            "answer"
        ] == shapes.OUTPUT

    async def over_a2a():
        message = {"messageId": str(time.time()), "role": "ROLE_USER", "parts": [{"text": TEXT}]}
        call = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message}}
        assert (
            shapes.OUTPUT
            in (await http.post("/a2a", json=call, headers={"A2A-Version": "1.0"})).text
        )

    async def over_mcp():
        params = {"name": "start_run", "arguments": {"text": TEXT}}
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        accept = {"Accept": "application/json, text/event-stream"}
        assert shapes.OUTPUT in (await http.post("/mcp", json=call, headers=accept)).text

    async def at_the_terminal():
        assert shapes.OUTPUT in (await command(settings, "ask", TEXT)).stdout

    await timed("a request in plain language: HTTP", over_http)
    await timed("a request in plain language: A2A", over_a2a)
    await timed("a request in plain language: MCP", over_mcp)
    await timed("a request in plain language: dure ask", at_the_terminal, 5)


async def features(nats, postgres):
    async with deployment(nats, postgres, embedding_model=Settings().embedding_model) as dure:
        await _features(dure.client)
        async with gateway_client(dure.settings) as http:
            await _interfaces(dure.settings, http)
