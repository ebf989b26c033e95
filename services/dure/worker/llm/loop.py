"""The tool loop of an LLM agent. It can stop at any checkpoint and go on elsewhere."""

import asyncio
from dataclasses import replace
from typing import Final

import msgspec

from dure.events.values import Usage
from dure.llm import ContextTooLong, Model, ModelError, Reply, system, tokens_in, user
from dure.llm.schema import json_objects
from dure.sdk import Fail, Handoff, Output, Task, Wait
from dure.worker.llm.calls import Calls, unknown_outcome
from dure.worker.llm.compaction import compact
from dure.worker.llm.delegation import deliver_results, send_delegations, undelivered
from dure.worker.llm.spec import LlmSpec
from dure.worker.llm.state import State
from dure.worker.llm.tools import Pause, Toolbox

_AS_JSON: Final = "Give your final answer as one JSON object and nothing else."
_LAST_TURN: Final = "This is your last turn. Call no tool; answer with what you have."


def resumed_state(task: Task) -> State:
    """Raises `OutcomeUnknown` if a call was under way when the last worker was lost."""
    if task.checkpoint is None:
        return State(task.prompt)
    state = msgspec.convert(task.checkpoint, State)
    if state.started and task.step.resolution != "retry":
        calls = [call for call in state.calls if call.id in state.started]
        raise unknown_outcome(calls, "Its worker stopped before the result was recorded.")
    state.started = set()
    return state


class Loop:
    def __init__(
        self, task: Task, state: State, spec: LlmSpec, model: Model, toolbox: Toolbox
    ) -> None:
        self._task = task
        self._state = state
        self._spec = spec
        self._model = model
        self._toolbox = toolbox
        self._calls = Calls(task, state, toolbox, self._save, spec.result_chars)
        self._saving = asyncio.Lock()
        self._saved = task.checkpoint

    async def run(self) -> Output | Pause:
        state = self._state
        send_delegations(self._task, state)
        outcome = await self._converse()
        for fact, keep in state.memory.items():
            (self._task.remember if keep else self._task.forget)(fact)
        state.memory = {}
        if isinstance(outcome, Output | Handoff):
            return outcome
        return replace(outcome, checkpoint=msgspec.to_builtins(state))

    async def _converse(self) -> Output | Pause:
        state = self._state
        while True:
            if state.calls:
                if pause := await self._calls.settle():
                    return pause
                state.close_turn()
            if news := deliver_results(self._task, state, self._spec.result_chars):
                state.messages.append(user(news))
            if state.answer is None:
                await self._take_turn()
            elif undelivered(state):
                return Wait()
            elif (value := self._output(state.answer)) is not None:
                return Output(value, files=list(state.files.values()))
            else:
                state.messages.append(user(_AS_JSON))

    def _output(self, answer: str) -> object:
        return next(json_objects(answer), None) if self._spec.output == "json" else answer

    async def _take_turn(self) -> None:
        state, spec = self._state, self._spec
        if state.tokens >= spec.tokens_max:
            raise Fail(
                f"It used {state.tokens:,} tokens without an answer; "
                f"its `tokens_max` is {spec.tokens_max:,}."
            )
        if state.turns >= spec.turns_max:
            raise self._out_of_turns()
        try:
            reply = await self._reply()
        except ModelError as error:
            self._count(error.usage)
            raise
        self._count(reply.usage)
        state.turns += 1
        if reply.truncated:
            raise Fail("Its answer was cut off at the token limit. Raise its `reply_tokens`.")
        if reply.calls and state.turns >= spec.turns_max:
            raise self._out_of_turns()
        if reply.text and (reply.calls or undelivered(state)):
            self._task.write("\n\n")
        state.messages.append(reply.message)
        await self._save()

    def _out_of_turns(self) -> Fail:
        return Fail(f"It had no answer after {self._spec.turns_max} turns, its `turns_max`.")

    async def _reply(self) -> Reply:
        state, budget = self._state, self._spec.context_tokens
        if tokens_in(state.conversation) > budget:
            self._count(await compact(state, self._model, budget))
        try:
            return await self._chat()
        except ContextTooLong:
            if not state.messages:
                raise
            self._count(await compact(state, self._model, tokens_in(state.conversation) // 2))
            return await self._chat()

    async def _chat(self) -> Reply:
        spec, tools = self._spec, self._toolbox.shown
        rules = [spec.prompt]
        if spec.output == "json":
            rules.append(_AS_JSON)
        if tools and self._state.turns + 1 == spec.turns_max:
            rules.append(_LAST_TURN)
        return await self._model.chat(
            [system("\n\n".join(rules)), *self._state.conversation],
            tools=tools,
            on_text=self._task.write,
            max_tokens=spec.reply_tokens,
        )

    def _count(self, usage: Usage) -> None:
        self._task.count(usage)
        self._state.tokens += usage.tokens

    async def _save(self) -> None:
        """One at a time and always the newest, so parallel calls share a commit."""
        async with self._saving:
            if (checkpoint := msgspec.to_builtins(self._state)) != self._saved:
                await self._task.save(checkpoint)
                self._saved = checkpoint
