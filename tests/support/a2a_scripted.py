"""A real Dure with scripted agents, for the A2A compatibility kit to be pointed at.

    python -m tests.support.a2a_scripted 9999

The kit sends no key, reuses message ids, and picks a behaviour by the start of a message's id.
So a proxy on that port adds a key, makes each id unique, and names the scripted agent in a plan.
It passes replies on untouched.
"""

import asyncio
import json
import sys
import tempfile
import uuid
from contextlib import suppress

from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.responses import StreamingResponse
from starlette.routing import Route

from dure.gateway.a2a.tasks import INLINE_FILE_BYTES
from dure.sdk import Ask, Fail, Output, agent
from tests.support.asgi import serving
from tests.support.servers import Nats
from tests.support.stack import Stack, fresh_settings

WORK_S = 4
latest_ids = {}
"""Of each task's latest follow-up."""


@agent(repeatable=True)
async def scripted(task):
    """Does what the message's id says."""
    scene = latest_ids.get(task.step.run, task.input)
    if "input-required" in scene:
        return Ask("What next?")
    if "reject-task" in scene:
        raise Fail("rejected")
    if "artifact-file" in scene:
        size = INLINE_FILE_BYTES + 1 if "file-url" in scene else 10
        return Output("", files=[await task.upload(b"x" * size, "output.txt")])
    if "artifact-data" in scene:
        return {"key": "value", "count": 42}
    if "resubscribe" in scene:
        await asyncio.sleep(WORK_S)
    return "Generated text content" if "artifact-text" in scene else "Hello from TCK"


@agent(name="dure-classifier", repeatable=True)
async def classifier(task):
    return {"intent": "general_answer", "reply": "Direct message response"}


def steered(body):
    """A body that is not a message with an id goes on as it is."""
    with suppress(ValueError, LookupError, TypeError):
        call = json.loads(body)
        message = call["params"]["message"]
        scene = message["messageId"]
        message["messageId"] = scene and f"{scene}-{uuid.uuid4().hex[:8]}"
        if "taskId" in message:
            latest_ids[message["taskId"]] = scene
        elif "message-response" not in scene:
            step = {"id": "a", "agent": "scripted", "input": scene, "on_failure": "abort"}
            plan = {"steps": [step], "answer": "{{a.output}}"}
            message.setdefault("metadata", {})["dure"] = {"plan": plan}
        return json.dumps(call).encode()
    return body


def proxy(http):
    async def forward(request):
        headers = {k: v for k, v in request.headers.items() if k != "content-length"}
        body = steered(await request.body())
        sent = http.build_request(request.method, request.url.path, content=body, headers=headers)
        reply = await http.send(sent, stream=True)
        kept = {k: v for k, v in reply.headers.items() if k not in ("date", "server")}
        closing = BackgroundTask(reply.aclose)
        return StreamingResponse(reply.aiter_raw(), reply.status_code, kept, background=closing)

    return Starlette(routes=[Route("/{path:path}", forward, methods=["GET", "POST"])])


async def main(port):
    with Nats() as nats, tempfile.TemporaryDirectory() as folder:
        async with Stack(fresh_settings(nats.url, folder), "executor", "hub", "gateway") as stack:
            await stack.host(scripted, classifier)
            async with serving(lambda _: proxy(stack.http), port) as app:
                print(f"Serving at {app.url}", flush=True)
                await asyncio.Future()


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        asyncio.run(main(int(sys.argv[1])))
