"""A run's events as the updates of its A2A task."""

import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Final

from a2a import types as a2a
from msgspec.structs import replace

from dure.events import facts
from dure.events.views import RunView
from dure.gateway.a2a.tasks import ANSWER, State, Tasks, said, status_at, status_of

Update = a2a.TaskStatusUpdateEvent | a2a.TaskArtifactUpdateEvent

_ANSWER_STEP: Final = "_answer"


def interrupted(run: RunView) -> bool:
    return run.status.ended or bool(run.questions)


async def settle(tasks: Tasks, run: RunView) -> RunView:
    """Waits until the run ends, asks, or needs an operator."""
    if interrupted(run) or any(step.unknown for step in run.steps):
        return run
    async with aclosing(_events(tasks, run)) as events:
        async for event in events:
            if isinstance(event, facts.QuestionAsked | facts.RunEnded) or _needs_operator(event):
                run = await tasks.gateway.read(tasks.caller, run.id)
                if interrupted(run) or _needs_operator(event):
                    break
    return run


async def _events(tasks: Tasks, run: RunView) -> AsyncGenerator[facts.Event]:
    """They also end when the gateway stops, so that callers turn to another replica."""
    async with aclosing(tasks.gateway.follow(tasks.caller, run.id, run.seq)) as events:
        while True:
            event = None
            async with tasks.gateway.holding(None):
                event = await anext(events, None)
            if event is None:
                return
            yield event


def _needs_operator(event: facts.Event) -> bool:
    return isinstance(event, facts.StepBlocked) and event.waits == "operator"


class Updates:
    """All but live text comes from the journal, so every stream of a task has the same order."""

    def __init__(self, tasks: Tasks, run: RunView) -> None:
        self._tasks, self._run = tasks, run
        self._open = {question.id: question for question in run.questions}
        self._written = 0

    async def follow(self, *, past_questions: bool) -> AsyncGenerator[Update]:
        async with aclosing(_events(self._tasks, self._run)) as events:
            async for event in events:
                if isinstance(event, facts.RunEnded):
                    for update in await self._ending():
                        yield update
                    return
                if (told := self._told(event)) is not None:
                    yield told
                if self._open and not past_questions:
                    return

    def _told(self, event: facts.Event) -> Update | None:
        if isinstance(event, facts.QuestionAsked | facts.QuestionClosed):
            return self._asked(event)
        if self._open:
            return None
        if isinstance(event, facts.StepProgress):
            if event.step == _ANSWER_STEP:
                return self._chunk(event)
            return self._working(event, event.progress) if event.progress else None
        if isinstance(event, facts.StepRequested) and not event.step.startswith("_"):
            return self._working(event, f"{event.step}: sent to {event.receiver}")
        if isinstance(event, facts.StepBlocked) and _needs_operator(event):
            return self._working(event, f"{event.step}: its outcome waits for an operator")
        return None

    def _asked(self, event: facts.QuestionAsked | facts.QuestionClosed) -> Update:
        if isinstance(event, facts.QuestionAsked):
            self._open[event.question.id] = event.question
        else:
            self._open.pop(event.question_id, None)
        if not self._open:
            return self._status(status_at(State.TASK_STATE_WORKING, event.at))
        return self._status(status_of(replace(self._run, questions=tuple(self._open.values()))))

    def _working(self, event: facts.Stamped, text: str) -> Update:
        message = said(self._run, f"{self._run.id}-{event.seq or time.time_ns()}", text)
        return self._status(status_at(State.TASK_STATE_WORKING, event.at or time.time(), message))

    def _chunk(self, event: facts.StepProgress) -> Update | None:
        """Live text may have gaps. The whole answer replaces it at the end."""
        if not event.text or event.text_from not in (0, self._written):
            return None
        self._written = event.text_from + len(event.text)
        artifact = a2a.Artifact(artifact_id=ANSWER, name=ANSWER, parts=[a2a.Part(text=event.text)])
        return self._artifact(artifact, append=event.text_from > 0, last=False)

    async def _ending(self) -> list[Update]:
        run = await self._tasks.gateway.read(self._tasks.caller, self._run.id)
        artifacts = await self._tasks.artifacts(run)
        whole = [self._artifact(artifact, append=False, last=True) for artifact in artifacts]
        return [*whole, self._status(status_of(run))]

    def _status(self, status: a2a.TaskStatus) -> Update:
        run = self._run
        return a2a.TaskStatusUpdateEvent(
            task_id=run.id, context_id=run.conversation_id, status=status
        )

    def _artifact(self, artifact: a2a.Artifact, *, append: bool, last: bool) -> Update:
        return a2a.TaskArtifactUpdateEvent(
            task_id=self._run.id,
            context_id=self._run.conversation_id,
            artifact=artifact,
            append=append,
            last_chunk=last,
        )
