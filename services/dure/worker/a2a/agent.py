"""Runs a step as one task of a remote A2A agent."""

import asyncio
import logging
import time
import uuid
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import Any, Final, NoReturn

import httpx
import msgspec
from a2a import types as a2a
from a2a.client import Client, ClientConfig, ClientFactory
from msgspec.structs import replace

from dure.a2a import text_of
from dure.bus.lifecycle import background, end_tasks, wait_until
from dure.events.base import Message
from dure.events.errors import Unavailable
from dure.events.values import excerpt
from dure.sdk import Ask, Fail, OutcomeUnknown, Output, RetryLater, Task
from dure.telemetry.spans import current_traceparent
from dure.worker.a2a import parts
from dure.worker.a2a.access import Access, same_site
from dure.worker.a2a.cards import RemoteCard
from dure.worker.a2a.failures import CALL_ERRORS, trouble_of
from dure.worker.a2a.questions import AUTHORIZED, need_of
from dure.worker.a2a.spec import A2ASpec
from dure.worker.a2a.tracking import ASKING, State, Tracked, mark

log = logging.getLogger(__name__)

_FIRST_POLL_S: Final = 0.05
_CANCEL_S: Final = 4.0
_NAMING_S: Final = 10.0
"""How long a withdrawn step waits for the id of the task that it must cancel."""
_FAILURE_CHARS: Final = 4_000
_NOT_AUTHORIZED: Final = "The agent was not authorized."


class Saved(Message, frozen=True):
    """The checkpoint. With `message_id` alone, the first message may or may not have arrived."""

    message_id: str = ""
    task_id: str = ""
    context_id: str = ""
    asked: str = ""
    """The mark of the question that `message_id` answers."""
    fields: tuple[str, ...] = ()
    failure: str = ""
    """How the work ended, for the next worker to report should this one be lost first."""


@dataclass
class Remote:
    spec: A2ASpec
    access: Access
    card: RemoteCard | None
    repeatable: bool

    async def handle(self, task: Task) -> Output | Ask:
        if (card := self.card) is None:
            raise RetryLater("The agent's card has not been fetched yet.")
        url = httpx.URL(card.interface.url)
        self.access.check_endpoint(card.interface.url)
        self.access.credentials()  # A missing one is reported before anything is sent.
        async with self.access.client(
            lambda to: same_site(url, to), self.spec.message_bytes
        ) as http:
            http.headers["traceparent"] = current_traceparent() or task.step.traceparent
            if self.spec.extensions:
                http.headers["A2A-Extensions"] = ", ".join(self.spec.extensions)
            streaming = card.streaming and self.spec.streaming
            # A second listener makes servers on the 0.3 SDK store each appended chunk twice.
            subscribes = streaming and card.interface.version == "1.0"
            return await _Turn(self, _client(card, http, streaming), subscribes, task).run()


def _client(card: RemoteCard, http: httpx.AsyncClient, streaming: bool) -> Client:
    interface = card.interface
    offer = a2a.AgentInterface(
        url=interface.url,
        protocol_binding=interface.binding,
        protocol_version=interface.version,
        tenant=interface.tenant,
    )
    config = ClientConfig(
        httpx_client=http,
        streaming=streaming,
        polling=not streaming,
        supported_protocol_bindings=[interface.binding],
    )
    capabilities = a2a.AgentCapabilities(streaming=streaming)
    return ClientFactory(config).create(
        a2a.AgentCard(name=card.name, supported_interfaces=[offer], capabilities=capabilities)
    )


class _Turn:
    """From a message, or from a checkpoint, until the remote task ends or asks."""

    def __init__(self, remote: Remote, client: Client, subscribes: bool, task: Task) -> None:
        self._remote, self._client, self._task = remote, client, task
        self._subscribes = subscribes
        self._scrub = remote.access.scrub
        self._saved = msgspec.convert(task.checkpoint or {}, Saved)
        self._inherited = self._saved.task_id if task.step.attempt > 1 else None
        """The task of an earlier attempt, which canceled it if it was withdrawn."""
        self._tracked = Tracked(self._saved.task_id, self._saved.context_id, self._saved.asked)
        self._may_repeat = remote.repeatable or task.step.resolution == "retry"
        self._written = ""
        self._objection = ""
        """Why the agent did not take the last answer."""

    async def run(self) -> Output | Ask:
        if self._task.withdrawn:
            await self._cancel()
            return Output()
        if self._saved.failure and self._task.step.interrupted and not self._may_repeat:
            raise Fail(self._saved.failure)
        try:
            await (self._resume() if self._saved.task_id else self._start())
            await self._watch()
            return await self._outcome()
        except asyncio.CancelledError:
            # A worker that merely stops leaves the task running, for the next one to attach to.
            if self._task.withdrawn:
                await self._cancel()
            raise

    async def _save(self, saved: Saved) -> None:
        self._saved = saved
        await self._task.save(msgspec.to_builtins(saved))

    async def _save_failure(self, text: str) -> None:
        """Lets go of the task, so that a retry is another one."""
        await self._save(Saved(failure=excerpt(text, _FAILURE_CHARS)))

    async def _start(self) -> None:
        task, remote = self._task, self._remote
        if self._saved.message_id and not self._may_repeat:
            raise OutcomeUnknown(
                f"A worker was lost as it sent message {self._saved.message_id}, "
                "so the agent may or may not have started on it."
            )
        opening = await parts.opening(task, remote.spec.message_bytes)
        await self._save(Saved(self._saved.message_id or _new_id()))
        try:
            await self._open(opening)
            if not (self._tracked.task.id or self._tracked.settled):
                raise ValueError("its stream ended with no task or message")
        except CALL_ERRORS as error:
            trouble = trouble_of(error)
            if self._tracked.task.id and trouble.kind != "final":
                return
            if trouble.kind == "lost" and not remote.repeatable:
                raise OutcomeUnknown(f"{trouble.text} It may or may not have started.") from None
            if trouble.kind == "unsent":
                await self._save(Saved())
            elif trouble.kind != "lost" and not self._tracked.task.id:
                await self._save_failure(self._scrub(trouble.text))
            self._give_up(error)

    async def _open(self, content: list[a2a.Part]) -> None:
        """Outlasts a withdrawal, since only the reply names the task to cancel."""
        sending = asyncio.create_task(self._send(content))
        try:
            await asyncio.shield(sending)
        except asyncio.CancelledError:
            if self._task.withdrawn and not self._tracked.task.id:
                _, silent = await asyncio.wait([sending], timeout=_NAMING_S)
                if silent:
                    log.warning("The agent %s named no task to cancel.", self._task.step.agent)
            raise
        finally:
            await end_tasks(sending)
            await asyncio.gather(sending, return_exceptions=True)  # Or asyncio logs its error.

    async def _resume(self) -> None:
        """The task may have moved on by itself, or have had its answer from a lost worker."""
        await self._refresh()
        canceled = self._tracked.task.status.state == State.TASK_STATE_CANCELED
        if canceled and self._may_repeat:  # As the attempt before this one did when it timed out.
            self._saved, self._tracked, self._written = Saved(), Tracked("", "", ""), ""
            await self._start()
        elif self._tracked.stale and not self._has_arrived():
            await self._answer()

    async def _answer(self) -> None:
        saved, answers = self._saved, self._task.answers
        values = {name: answers[name] for name in saved.fields if name in answers}
        if not values:
            self._tracked.answered = ""  # The step was retried with its question still open.
            return
        if saved.fields == (AUTHORIZED.name,) and values.get(AUTHORIZED.name) is False:
            await self._cancel()
            await self._save_failure(_NOT_AUTHORIZED)
            raise Fail(_NOT_AUTHORIZED)
        try:
            await self._send(parts.answering(values))
        except a2a.InvalidParamsError as error:
            self._tracked.answered, self._objection = "", f"{self._scrub(error.message)}\n"
        except CALL_ERRORS as error:
            trouble = trouble_of(error)
            if trouble.kind == "lost":
                await self._refresh()
                if self._tracked.stale and not self._has_arrived():
                    raise RetryLater(self._scrub(trouble.text)) from None
            else:
                self._give_up(error)

    def _has_arrived(self) -> bool:
        return any(sent.message_id == self._saved.message_id for sent in self._tracked.task.history)

    async def _send(self, content: list[a2a.Part]) -> None:
        saved, tracked = self._saved, self._tracked
        message = a2a.Message(
            message_id=saved.message_id,
            task_id=saved.task_id,
            context_id=saved.context_id,
            role=a2a.Role.ROLE_USER,
            parts=content,
        )
        events: Any = self._client.send_message(a2a.SendMessageRequest(message=message))
        async with aclosing(events):
            async for event in events:
                tracked.take(event)
                if self._task.withdrawn:
                    return
                if tracked.task.id and not self._saved.task_id:
                    ids = {"task_id": tracked.task.id, "context_id": tracked.task.context_id}
                    await self._save(replace(saved, **ids))
                self._report()
                if tracked.settled:
                    return

    async def _watch(self) -> None:
        """Polls, since a subscription replays nothing. Its events only say when to look."""
        spec, tracked, news = self._remote.spec, self._tracked, asyncio.Event()
        if tracked.settled:
            return
        pause_s, since = _FIRST_POLL_S, time.monotonic()
        async with background(self._listen(news)):
            while not tracked.settled:
                await asyncio.sleep(_FIRST_POLL_S)
                await wait_until(news, pause_s - _FIRST_POLL_S)
                news.clear()
                pause_s = min(pause_s * 1.5, spec.poll_s)
                await self._refresh()
                if time.monotonic() - since > spec.reply_timeout_s:
                    tracked.answered = ""  # It took the answer and still asks, so ask again.

    async def _listen(self, news: asyncio.Event) -> None:
        if not self._subscribes:
            return
        events: Any = self._client.subscribe(a2a.SubscribeToTaskRequest(id=self._tracked.task.id))
        with suppress(*CALL_ERRORS):
            async with aclosing(events):
                async for event in events:
                    if event.HasField("status_update"):
                        news.set()
        news.set()

    async def _refresh(self) -> None:
        """Rides out an outage, because the task goes on meanwhile."""
        spec, since = self._remote.spec, time.monotonic()
        request = a2a.GetTaskRequest(id=self._tracked.task.id)
        while True:
            try:
                self._tracked.take_snapshot(await self._client.get_task(request))
                return self._report()
            except a2a.TaskNotFoundError:
                await self._vanished()
            except CALL_ERRORS as error:
                trouble = trouble_of(error)
                refused = trouble.kind == "final" and not trouble.garbled
                if refused or time.monotonic() - since > spec.unreachable_s:
                    if trouble.kind == "final" and self._remote.repeatable:
                        self._give_up(error)
                    self._doubt(
                        f"{self._scrub(trouble.text)} Its task {request.id} may be running."
                    )
                await asyncio.sleep(spec.poll_s)

    async def _vanished(self) -> NoReturn:
        # Should this worker be lost now, the next must not take the step for one never sent.
        await self._save(Saved(_new_id()))
        self._doubt(f"The agent no longer knows its task {self._tracked.task.id}.")

    def _doubt(self, text: str) -> NoReturn:
        raise (Unavailable if self._remote.repeatable else OutcomeUnknown)(text) from None

    def _give_up(self, error: BaseException) -> NoReturn:
        trouble = trouble_of(error)
        text = self._scrub(trouble.text)
        if trouble.kind == "unsent":
            raise RetryLater(text, trouble.retry_after_s) from None
        # With no task to attach to, another attempt would start the work again.
        again = trouble.kind != "final" and (self._remote.repeatable or self._saved.task_id)
        raise (Unavailable if again else Fail)(text) from None

    def _report(self) -> None:
        remote = self._tracked.task
        if remote.status.state not in ASKING and (said := text_of(remote.status.message.parts)):
            self._task.progress(self._scrub(said))
        text = self._remote.access.scrub_partial(self._tracked.text)
        if len(text) > len(self._written) and text.startswith(self._written):
            self._task.write(text[len(self._written) :])
            self._written = text

    async def _outcome(self) -> Output | Ask:
        remote, access = self._tracked.task, self._remote.access
        state = remote.status.state
        try:
            if state == State.TASK_STATE_COMPLETED:
                return await parts.output_of(remote, self._task, access)
            need = need_of(remote.status, self._task.answers, access) if state in ASKING else None
        except (httpx.HTTPError, ValueError) as error:
            self._give_up(error)
        if need:
            fields = tuple(field.name for field in need.fields)
            asked = replace(
                self._saved, message_id=_new_id(), asked=mark(remote.status), fields=fields
            )
            return Ask(
                self._objection + need.text,
                need.fields,
                kind=need.kind,
                checkpoint=msgspec.to_builtins(asked),
            )
        if state == State.TASK_STATE_CANCELED and remote.id == self._inherited:
            self._doubt(f"The agent's task {remote.id} was canceled part of the way through.")
        word = State.Name(state).removeprefix("TASK_STATE_").lower()
        reason = self._scrub(text_of(remote.status.message.parts)) or "It gave no reason."
        text = f"The agent's task {remote.id} ended as {word}: {reason}"
        await self._save_failure(text)
        again = state == State.TASK_STATE_FAILED and self._remote.repeatable
        raise (Unavailable if again else Fail)(text)

    async def _cancel(self) -> None:
        if not (task_id := self._tracked.task.id):
            return
        try:
            async with asyncio.timeout(_CANCEL_S):
                await self._client.cancel_task(a2a.CancelTaskRequest(id=task_id))
        except (TimeoutError, *CALL_ERRORS) as error:
            agent, reason = self._task.step.agent, type(error).__name__
            log.warning("The agent %s did not cancel its task %s: %s", agent, task_id, reason)


def _new_id() -> str:
    return str(uuid.uuid4())
