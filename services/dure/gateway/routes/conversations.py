"""Conversations, remembered facts and scopes."""

from dure.events import commands
from dure.events.base import Document
from dure.events.commands import Name, Submission
from dure.events.errors import Invalid
from dure.events.reports import Epoch, Memory, Messages
from dure.events.views import RunView
from dure.gateway.conversation import ConversationStream, Position
from dure.gateway.endpoints import Call, Routes
from dure.gateway.overviews import read_messages
from dure.gateway.responses import EventStream
from dure.gateway.routes.runs import LAST_EVENT_ID, SUBMISSION_HEADERS, Waiting, keyed

routes = Routes("Conversations")


class Whose(Document, frozen=True):
    user: Name | None = None


class Following(Whose, frozen=True):
    since: Epoch = 0


@routes.add(
    "POST /v1/conversations/{conversation_id:path}/messages",
    status=202,
    parameters=SUBMISSION_HEADERS,
)
async def send_message(call: Call, query: Waiting, body: Submission) -> RunView:
    """Says something. A message that answers a question gives the run it resumed."""
    traceparent = call.request.headers.get("traceparent")
    run = await call.gateway.converse(call.caller, keyed(call, body), traceparent)
    return await call.gateway.wait(call.caller, run.id, query.wait) if query.wait else run


@routes.add("GET /v1/conversations/{conversation_id:path}/messages")
async def list_messages(call: Call, conversation_id: str, query: Whose) -> Messages:
    """Gives the conversation's latest runs, oldest first. Each is a request and its answer."""
    return await read_messages(call.gateway, call.caller, conversation_id, query.user)


@routes.add("GET /v1/conversations/{conversation_id:path}/events", parameters=[LAST_EVENT_ID])
async def follow_conversation(call: Call, conversation_id: str, query: Following) -> EventStream:
    """Streams the events of the conversation's runs: past and future, or from `since` on."""
    at = Position.read(call.request.headers.get("last-event-id"), query.since)
    stream = ConversationStream(call.gateway, call.caller, conversation_id, query.user, at)
    return EventStream(stream.frames(), call.gateway.holding(None))


@routes.add("GET /v1/memory")
async def recall(call: Call, query: commands.Recall) -> Memory:
    """Lists a user's remembered facts."""
    return Memory(await call.gateway.command(call.caller, query, tuple[str, ...]))


@routes.add("POST /v1/memory")
async def remember(call: Call, body: commands.Remember) -> Memory:
    """Remembers a fact for a user."""
    return Memory(await call.gateway.command(call.caller, body, tuple[str, ...]))


@routes.add("DELETE /v1/memory")
async def forget(call: Call, query: commands.Forget) -> Memory:
    """Forgets the fact `text`, or else all of the user's facts."""
    if call.request.query_params.get("text") == "":
        raise Invalid("`text` is empty. Name a fact, or leave it out to forget them all.")
    return Memory(await call.gateway.command(call.caller, query, tuple[str, ...]))


@routes.add("PUT /v1/scopes/{scope:path}")
async def advance_scope(call: Call, body: commands.AdvanceScope) -> None:
    """Sets a scope's revision, so that work against another one is refused."""
    await call.gateway.command(call.caller, body, None)
