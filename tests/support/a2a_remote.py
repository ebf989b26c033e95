"""A remote agent on the official a2a-sdk, 1.x or 0.3.x: whichever its interpreter has.

The last line of a task's first message picks what it does. It imports nothing of Dure.
Run as a script, it takes a port. `GET /seen` tells what it was sent, and `POST /release` lets the
tasks that are holding go on.
"""

import asyncio
import base64
import sys
import uuid
from importlib.metadata import version

import uvicorn
from a2a import types
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route

OLD = version("a2a-sdk").startswith("0.")
CURRENCY = [{"name": "currency", "enum": ["KRW", "USD"]}, {"name": "days", "type": "integer"}]


class Old:
    """What differs in 0.3."""

    def state(self, name):
        return types.TaskState[name]

    def text(self, text):
        return types.Part(root=types.TextPart(text=text))

    def file(self, name, data):
        content = base64.b64encode(data).decode()
        file = types.FileWithBytes(bytes=content, name=name, mime_type="text/plain")
        return types.Part(root=types.FilePart(file=file))

    def files(self, message):
        found = [part.root.file for part in message.parts if part.root.kind == "file"]
        return {file.name: base64.b64decode(file.bytes) for file in found}

    def routes(self, script, url, card, streaming):
        from a2a.server.apps import A2AStarletteApplication

        card = types.AgentCard(
            url=f"{url}/rpc", capabilities=types.AgentCapabilities(streaming=streaming), **card
        )
        handler = DefaultRequestHandler(script, InMemoryTaskStore())
        return A2AStarletteApplication(card, handler).routes(rpc_url="/rpc")


class New:
    def __init__(self, binding="JSONRPC"):
        self.binding = binding

    def state(self, name):
        return types.TaskState.Value(f"TASK_STATE_{name.upper()}")

    def text(self, text):
        return types.Part(text=text)

    def file(self, name, data):
        return types.Part(raw=data, filename=name, media_type="text/plain")

    def files(self, message):
        return {part.filename: part.raw for part in message.parts if part.HasField("raw")}

    def routes(self, script, url, card, streaming):
        from a2a.server import routes

        interface = types.AgentInterface(
            url=f"{url}/rpc", protocol_binding=self.binding, protocol_version="1.0"
        )
        self.card = types.AgentCard(
            supported_interfaces=[interface],
            capabilities=types.AgentCapabilities(streaming=streaming),
            **card,
        )
        handler = DefaultRequestHandler(script, InMemoryTaskStore(), self.card)
        if self.binding == "JSONRPC":
            calls = routes.create_jsonrpc_routes(handler, "/rpc")
        else:
            calls = routes.create_rest_routes(handler, path_prefix="/rpc")
        return [*routes.create_agent_card_routes(self.card), *calls]


class Script(AgentExecutor):
    def __init__(self, sdk):
        self.sdk = sdk
        self.messages, self.canceled, self.holding = [], [], 0
        self.released = asyncio.Event()
        self._scenes, self._files = {}, {}

    @property
    def tasks(self):
        return {message["task"] for message in self.messages}

    async def execute(self, context, queue):
        text = context.get_user_input()
        headers = context.call_context.state["headers"]
        self.messages.append(
            {"task": context.task_id, "context": context.context_id, "text": text, **headers}
        )
        scene, _, rest = text.splitlines()[-1].partition(" ")
        first = context.task_id not in self._scenes
        scene = self._scenes.setdefault(context.task_id, scene)
        self._files.setdefault(context.task_id, self.sdk.files(context.message))
        task = TaskUpdater(queue, context.task_id, context.context_id)
        if scene == "message":
            reply = types.Message(
                message_id=str(uuid.uuid4()), role="ROLE_AGENT", parts=[self.sdk.text(rest)]
            )
            return await queue.enqueue_event(reply)
        if first:
            status = types.TaskStatus(state=self.sdk.state("submitted"))
            ids = {"id": context.task_id, "context_id": context.context_id}
            await queue.enqueue_event(types.Task(**ids, status=status, history=[context.message]))
        return await getattr(self, f"do_{scene}")(task, rest if first else text, first)

    async def cancel(self, context, queue):
        self.canceled.append(context.task_id)
        await TaskUpdater(queue, context.task_id, context.context_id).cancel()

    async def say(self, task, state, text, **metadata):
        message = task.new_agent_message([self.sdk.text(text)], metadata or None)
        final = {"final": state != "working"} if OLD else {}
        await task.update_status(self.sdk.state(state), message, **final)

    async def hold(self, task):
        await self.say(task, "working", "Holding")
        self.holding += 1
        await self.released.wait()

    async def do_report(self, task, text, first):
        """Works on a file, asks, works again, and streams its result."""
        await self.hold(task)
        if first:
            return await self.say(task, "input_required", "Which?", requiredParameters=CURRENCY)
        ((name, data),) = self._files[task.task_id].items()
        await task.add_artifact([self.sdk.text(f"{name} in ")], "report")
        await task.add_artifact([self.sdk.text(text)], "report", append=True, last_chunk=True)
        await task.add_artifact([self.sdk.file("loud.txt", data.upper())])
        return await task.complete()

    async def do_hold(self, task, text, first):
        await self.hold(task)
        await self.say(task, "completed", "Released")

    async def do_end(self, task, text, first):
        await self.say(task, text, f"It ended as {text}")

    async def do_ask(self, task, text, first):
        again = first or text == "again"
        await self.say(task, "input_required" if again else "completed", f"You said {text}")

    async def do_auth(self, task, text, first):
        if not first:
            return await self.say(task, "completed", "Signed in")
        await self.say(task, "auth_required", "Sign in first", requiredParameters=["password"])
        if text == "unprompted":
            await self.released.wait()
            await self.say(task, "completed", "Went on alone")
        return None

    async def do_data(self, task, text, first):
        from a2a.helpers import new_data_part

        await task.add_artifact([new_data_part({"count": 42, "rate": 0.5})])
        await task.complete()

    async def do_link(self, task, text, first):
        await task.add_artifact([types.Part(url=text, filename="linked.txt")])
        await task.complete()

    async def do_leak(self, task, text, first):
        await self.say(task, text, f"You sent {self.messages[-1]['authorization']}")


def application(url, *, streaming=True, binding="JSONRPC"):
    script = Script(Old() if OLD else New(binding))
    skill = types.AgentSkill(id="report", name="Report", description="Reports.", tags=["money"])
    card = {
        "name": "Remote Reporter",
        "description": "Writes reports on files.",
        "version": "1",
        "default_input_modes": ["text/plain"],
        "default_output_modes": ["text/plain"],
        "skills": [skill],
    }

    async def seen(request):
        return JSONResponse({"messages": script.messages, "holding": script.holding})

    async def release(request):
        waiting, script.released = script.released, asyncio.Event()
        waiting.set()
        return JSONResponse({})

    own = [Route("/seen", seen), Route("/release", release, methods=["POST"])]
    app = Starlette(routes=[*own, *script.sdk.routes(script, url, card, streaming)])
    app.state.script = script
    return app


if __name__ == "__main__":
    port = int(sys.argv[1])
    uvicorn.run(application(f"http://127.0.0.1:{port}"), port=port, log_level="warning")
