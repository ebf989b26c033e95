"""The MCP tools. Their docstrings are what a model reads."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Final

import msgspec
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field

from dure.events.base import as_text
from dure.events.commands import Answer, Cancel, Submission
from dure.events.errors import DureError
from dure.events.hub import Found, SearchAgents
from dure.events.strict import convert
from dure.events.values import excerpt
from dure.events.views import RunView, StepView
from dure.gateway.access import Caller
from dure.gateway.core import Gateway

Call = Context[Any, Any]
Wait = Annotated[
    float, Field(ge=0, le=300, description="Seconds to wait for the run to end or to ask.")
]

_WAIT_S: Final = 25.0
"""Below the 30 to 60 seconds after which clients commonly give up on a call."""
_STEPS_MAX: Final = 100
_OUTPUT_CHARS: Final = 2_000


@contextmanager
def _calling(context: Call) -> Iterator[Caller]:
    request: Any = context.request_context.request
    try:
        yield request.scope["dure.caller"]
    except DureError as error:
        raise ToolError(f"{error} ({error.code})") from None


class Tools:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway

    async def find_top_k_agents(
        self,
        context: Call,
        query: Annotated[str, Field(min_length=1, max_length=20_000)],
        top_k: Annotated[int, Field(ge=1, le=100)] = 5,
    ) -> dict[str, Any]:
        """Finds the agents that best fit a task, described in plain language. Best first."""
        with _calling(context) as caller:
            found: Found = await self._gateway.hub(caller, SearchAgents(query, top_k), Found)
        agents = [
            {
                "name": hit.card.name,
                "description": hit.card.description,
                "skills": msgspec.to_builtins(hit.card.skills),
                "online": hit.online,
                "score": round(hit.score, 4),
            }
            for hit in found.hits
        ]
        return {"agents": agents, "note": found.note}

    async def start_run(
        self,
        context: Call,
        text: str = "",
        plan: dict[str, Any] | None = None,
        agents: list[str] | None = None,
        pattern: str | None = None,
        files: list[str] | None = None,
        conversation_id: str | None = None,
        user: str | None = None,
        id: str | None = None,
        wait_s: Wait = _WAIT_S,
    ) -> dict[str, Any]:
        """Starts a run for a request in `text`, and returns it with its answer or its questions.

        Dure plans the steps, among `agents` if given, unless a `plan` is given, such as
        {"steps": [{"id": "a", "agent": "NAME", "input": "..."}]}. Pass an earlier run's
        `conversation_id` to follow up on it. `files` are ids of uploaded files. A repeat with
        the same `id` returns the same run.
        """
        given = {"text": text, "plan": plan, "agents": agents, "pattern": pattern, "files": files}
        given |= {"conversation_id": conversation_id, "user": user, "id": id}
        gateway = self._gateway
        with _calling(context) as caller:
            submission = convert({key: value for key, value in given.items() if value}, Submission)
            traceparent = (context.headers or {}).get("traceparent")
            send = gateway.converse if conversation_id and not plan else gateway.submit
            run = await send(caller, submission, traceparent)
            return _shown(await gateway.wait(caller, run.id, wait_s))

    async def get_run(self, context: Call, run_id: str, wait_s: Wait = _WAIT_S) -> dict[str, Any]:
        """Reads a run: its status, answer, open questions and steps."""
        with _calling(context) as caller:
            return _shown(await self._gateway.wait(caller, run_id, wait_s))

    async def answer_run(
        self,
        context: Call,
        run_id: str,
        text: str = "",
        values: dict[str, Any] | None = None,
        question_id: str | None = None,
        wait_s: Wait = _WAIT_S,
    ) -> dict[str, Any]:
        """Gives the user's answer to a run's question, as `text` or as `values` by field name.

        `question_id` is needed only while several questions are open. An approval is the user's
        to give: ask them first.
        """
        given = {"run": run_id, "text": text or None, "values": values, "question_id": question_id}
        with _calling(context) as caller:
            await self._gateway.steer(caller, convert(given, Answer))
            return _shown(await self._gateway.wait(caller, run_id, wait_s))

    async def cancel_run(self, context: Call, run_id: str, reason: str = "") -> dict[str, Any]:
        """Cancels a run and stops its steps."""
        with _calling(context) as caller:
            cancel = convert({"run": run_id, "reason": reason}, Cancel)
            return _shown(await self._gateway.steer(caller, cancel))


def _shown(run: RunView) -> dict[str, Any]:
    """The answer is whole. Steps are cut short, as all of this enters a model's context."""
    names = ("id", "conversation_id", "status", "answer", "error", "waiting", "trace_id")
    shown = {name: getattr(run, name) for name in (*names, "questions", "files")}
    shown |= {"steps": [_step(step) for step in run.steps[:_STEPS_MAX]]}
    shown |= {"steps_total": len(run.steps)}
    return dict(msgspec.to_builtins(shown))


def _step(step: StepView) -> dict[str, Any]:
    text = as_text(step.output)
    output = step.output if len(text) <= _OUTPUT_CHARS else excerpt(text, _OUTPUT_CHARS)
    shown = {name: getattr(step, name) for name in ("id", "agent", "status", "attempt", "error")}
    return shown | {"output": step.summary if step.stored else output}
