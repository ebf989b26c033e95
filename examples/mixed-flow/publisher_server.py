"""An A2A agent that knows nothing of Dure. It prints what it publishes. Takes a port."""

import sys

import uvicorn
from a2a import types
from a2a.helpers import new_task_from_user_message
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from starlette.applications import Starlette

CHANNEL = {"name": "channel", "enum": ["blog", "newsletter"]}


class Publisher(AgentExecutor):
    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        if context.current_task is None:
            await event_queue.enqueue_event(new_task_from_user_message(context.message))
            question = [types.Part(text="Where should the notes go?")]
            await task.requires_input(
                task.new_agent_message(question, {"requiredParameters": [CHANNEL]})
            )
            return
        notes = context.current_task.history[0].parts[0].text
        published = f"Published to the {context.get_user_input()}:\n{notes}"
        print(published, flush=True)
        await task.add_artifact([types.Part(text=published)])
        await task.complete()

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


def application(url: str) -> Starlette:
    about = "Publishes release notes to a blog or a newsletter."
    card = types.AgentCard(
        name="Publisher",
        description=about,
        version="1.0",
        supported_interfaces=[
            types.AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version="1.0")
        ],
        capabilities=types.AgentCapabilities(streaming=True),
        default_input_modes=["text/plain"],
        default_output_modes=["text/plain"],
        skills=[types.AgentSkill(id="publish", name="Publish", description=about, tags=["notes"])],
    )
    handler = DefaultRequestHandler(Publisher(), InMemoryTaskStore(), card)
    return Starlette(routes=[*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/")])


if __name__ == "__main__":
    port = int(sys.argv[1]) if sys.argv[1:] else 9999
    uvicorn.run(application(f"http://127.0.0.1:{port}"), port=port, log_level="warning")
