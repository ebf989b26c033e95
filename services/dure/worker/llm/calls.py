"""Runs the tool calls of one model turn: in parallel, with approval, and none twice unasked."""

import asyncio
import json
from collections.abc import Awaitable, Callable

from dure.events.errors import Invalid
from dure.events.values import excerpt
from dure.llm import ToolCall
from dure.sdk import Ask, Fail, OutcomeUnknown, RetryLater, Task, Wait
from dure.telemetry import names, spans
from dure.worker.llm.state import State
from dure.worker.llm.tools import Disconnected, Invocation, NoAnswer, Pause, Toolbox, Usable


class Calls:
    def __init__(
        self,
        task: Task,
        state: State,
        toolbox: Toolbox,
        save: Callable[[], Awaitable[None]],
        result_chars: int,
    ) -> None:
        self._task = task
        self._state = state
        self._toolbox = toolbox
        self._save = save
        self._result_chars = result_chars

    async def settle(self) -> Pause | None:
        """Returns what the step must wait for, or None once every call has a result."""
        state = self._state
        calls = [(n, call) for n, call in enumerate(state.calls, 1) if call.id not in state.results]
        # A call that fails must not cancel its neighbours, whose outcome would then be unknown.
        outcomes = await asyncio.gather(
            *(self._settle_one(call, f"task-{state.turns}-{n}") for n, call in calls),
            return_exceptions=True,
        )
        errors = [outcome for outcome in outcomes if isinstance(outcome, BaseException)]
        if errors:
            raise next((error for error in errors if isinstance(error, OutcomeUnknown)), errors[0])
        state.asking = None
        pauses = {
            call.id: outcome
            for (_, call), outcome in zip(calls, outcomes, strict=True)
            if isinstance(outcome, Pause)
        }
        # Questions go one at a time, so that each yes is for exactly one call.
        for call_id, pause in pauses.items():
            if isinstance(pause, Ask):
                state.asking = call_id
                return pause
        waits = [pause for pause in pauses.values() if isinstance(pause, Wait)]
        if waits:
            return Wait(all=len(waits) == len(state.delegations) - len(state.delivered))
        return next(iter(pauses.values()), None)

    async def _settle_one(self, call: ToolCall, key: str) -> Pause | None:
        state = self._state
        try:
            usable = self._toolbox.find(call.name)
            invocation = Invocation(call.id, key, call.parsed(), self._task, state)
            outcome = self._approval(usable, invocation) or await self._run(usable, invocation)
        except Invalid as error:
            outcome = f"Error: {error}"
        except (RetryLater, Fail):
            state.started.discard(call.id)
            await self._save()
            raise
        if not isinstance(outcome, str):
            return outcome
        state.results[call.id] = excerpt(outcome, self._result_chars) or "Done, with no output."
        state.started.discard(call.id)
        state.asking = None if state.asking == call.id else state.asking
        await self._save()
        return None

    def _approval(self, usable: Usable, call: Invocation) -> Ask | None:
        state = self._state
        if not usable.approval or call.id in state.approved:
            return None
        answer = self._task.answers.get("approved") if state.asking == call.id else None
        if answer is None:
            arguments = json.dumps(call.arguments, ensure_ascii=False, indent=2)
            text = f"{self._task.step.agent} wants to call {usable.tool.name} with:\n{arguments}"
            return Ask(text, kind="approval")
        if answer is not True:
            raise Invalid("The user declined this call, so it was not made. Do not try it again.")
        state.approved.add(call.id)
        return None

    async def _run(self, usable: Usable, call: Invocation) -> str | Pause:
        name = usable.tool.name
        if not usable.repeatable:
            # Committed before the call, so that whoever takes over knows it may have happened.
            self._state.started.add(call.id)
            await self._save()
        self._task.progress(f"Calling {name}")
        with spans.span(
            f"execute_tool {name}", {names.TOOL: name, names.TOOL_CALL: call.id}
        ) as span:
            span.content(names.TOOL_ARGUMENTS, call.arguments)
            try:
                async with asyncio.timeout(usable.timeout_s):
                    outcome = await usable.run(call)
            except (TimeoutError, NoAnswer) as error:
                raise _unanswered(usable, call, error) from None
            span.content(names.TOOL_RESULT, outcome if isinstance(outcome, str) else None)
            return outcome


def _unanswered(usable: Usable, call: Invocation, error: Exception) -> Exception:
    reason = str(error) or f"It took more than {usable.timeout_s:g} s."
    if not usable.repeatable:
        return unknown_outcome([made for made in call.state.calls if made.id == call.id], reason)
    return RetryLater(reason) if isinstance(error, Disconnected) else Invalid(reason)


def unknown_outcome(calls: list[ToolCall], reason: str) -> OutcomeUnknown:
    listed = ", ".join(f"{call.name}({excerpt(call.arguments)})" for call in calls)
    return OutcomeUnknown(f"The tool call {listed} may or may not have taken effect. {reason}")
