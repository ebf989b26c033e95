"""A run as an A2A task. The run's id is the task's, and its conversation is the context."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Final

from a2a import types as a2a

from dure.a2a import data_part, parameters_from
from dure.events.base import as_text
from dure.events.facts import CommandTaken, Fact, QuestionAnswered, QuestionAsked, RunAccepted
from dure.events.values import FREE_TEXT, FileRef, Question
from dure.events.views import RunStatus, RunView
from dure.gateway.a2a.requests import ID_PREFIX
from dure.gateway.access import Caller
from dure.gateway.core import Gateway

State = a2a.TaskState
ANSWER: Final = "answer"
"""The id of the artifact that holds the answer."""
INLINE_FILE_BYTES: Final = 1024**2
_INLINE_TASK_BYTES: Final = 8 * 1024**2
_STATES: Final = {
    RunStatus.PLANNING: State.TASK_STATE_SUBMITTED,
    RunStatus.RUNNING: State.TASK_STATE_WORKING,
    RunStatus.BLOCKED: State.TASK_STATE_WORKING,  # On an operator, which the caller cannot help.
    RunStatus.COMPLETED: State.TASK_STATE_COMPLETED,
    RunStatus.FAILED: State.TASK_STATE_FAILED,
    RunStatus.CANCELED: State.TASK_STATE_CANCELED,
}


def said(run: RunView, message_id: str, text: str, *, by_user: bool = False) -> a2a.Message:
    return a2a.Message(
        message_id=message_id,
        task_id=run.id,
        context_id=run.conversation_id,
        role=a2a.Role.ROLE_USER if by_user else a2a.Role.ROLE_AGENT,
        parts=[a2a.Part(text=text)],
    )


def status_at(state: State, at: float, message: a2a.Message | None = None) -> a2a.TaskStatus:
    status = a2a.TaskStatus(state=state, message=message)
    status.timestamp.FromMilliseconds(int(at * 1000))
    return status


def status_of(run: RunView) -> a2a.TaskStatus:
    if run.questions and not run.status.ended:
        question = run.questions[0]
        auth = question.kind == "auth"
        state = State.TASK_STATE_AUTH_REQUIRED if auth else State.TASK_STATE_INPUT_REQUIRED
        return status_at(state, question.asked_at, _asking(run, question))
    text = run.error if run.status.ended else run.waiting
    message = said(run, f"{run.id}-{run.seq}", text) if text else None
    return status_at(_STATES[run.status], run.ended_at or run.created_at, message)


def _asking(run: RunView, question: Question) -> a2a.Message:
    """A partial answer leaves fewer fields, and what is then asked is a new message."""
    message = said(run, f"{run.id}-{question.id}-{len(question.fields)}", question.text)
    message.metadata.update({"questionId": question.id, "kind": question.kind})
    if question.fields != (FREE_TEXT,):
        message.metadata.update({"requiredParameters": parameters_from(question.fields)})
    return message


def _history(run: RunView, journal: Iterable[Fact]) -> list[a2a.Message]:
    history: list[a2a.Message] = []
    answered_at = None
    for fact in journal:
        if isinstance(fact, RunAccepted):
            message_id = (fact.submission.id or run.id).removeprefix(ID_PREFIX)
            history.append(said(run, message_id, fact.submission.text or "", by_user=True))
        elif isinstance(fact, QuestionAsked):
            history.append(_asking(run, fact.question))
        elif isinstance(fact, QuestionAnswered):
            text = as_text(fact.values.get(FREE_TEXT.name, fact.values))
            history.append(said(run, f"{run.id}-{fact.seq}", text, by_user=True))
            answered_at = fact.at
        elif isinstance(fact, CommandTaken) and fact.at == answered_at:
            answer = next(sent for sent in reversed(history) if sent.role == a2a.Role.ROLE_USER)
            answer.message_id, answered_at = fact.id.removeprefix(ID_PREFIX), None
    return history


@dataclass(frozen=True)
class Tasks:
    """One caller's tasks."""

    gateway: Gateway
    caller: Caller
    base_url: str

    async def of(self, run: RunView, history: int | None, *, artifacts: bool = True) -> a2a.Task:
        """`history` is how many of the latest messages to give. None: all."""
        task = a2a.Task(id=run.id, context_id=run.conversation_id, status=status_of(run))
        task.metadata.update((run.metadata or {}) | {"traceId": run.trace_id})
        if history != 0:
            journal = await self.gateway.journal(self.caller, run.id)
            messages = _history(run, (fact for fact in journal if fact.seq <= run.seq))
            task.history.extend(messages[-history:] if history else messages)
        if artifacts:
            task.artifacts.extend(await self.artifacts(run))
        return task

    async def artifacts(self, run: RunView) -> list[a2a.Artifact]:
        found, room = [], _INLINE_TASK_BYTES
        if run.answer:
            found.append(a2a.Artifact(artifact_id=ANSWER, name=ANSWER, parts=[_answer(run)]))
        for number, file in enumerate(run.files, 1):
            inline = file.size <= min(room, INLINE_FILE_BYTES)
            room -= file.size if inline else 0
            part = await self._file(file, inline)
            found.append(a2a.Artifact(artifact_id=f"file-{number}", name=file.name, parts=[part]))
        return found

    async def _file(self, file: FileRef, inline: bool) -> a2a.Part:
        part = a2a.Part(filename=file.name, media_type=file.media_type)
        if inline:
            _, chunks = await self.gateway.download(self.caller, file.id)
            part.raw = b"".join([chunk async for chunk in chunks])
        else:
            part.url = f"{self.base_url}/v1/files/{file.id}"
        return part


def _answer(run: RunView) -> a2a.Part:
    """An answer that is one step's structured output stays data."""
    for step in run.steps[::-1]:
        if isinstance(step.output, dict | list) and as_text(step.output) == run.answer:
            return data_part(step.output)
    return a2a.Part(text=run.answer)
