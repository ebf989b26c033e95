"""One delivery of a request: claim it, run the handler, and report until the executor has it."""

import asyncio
import contextvars
import inspect
import time
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any, Final

import msgspec
from msgspec.structs import replace

from dure.bus.lifecycle import wait_until
from dure.events import files
from dure.events.base import decode, encode
from dure.events.errors import DureError
from dure.events.limits import INLINE_BYTES
from dure.events.values import FileRef, Result
from dure.events.work import Receipt, StepRequest, Verdict
from dure.hosting import outcome
from dure.hosting.post import Post
from dure.sdk.outcomes import Fail, RetryLater
from dure.sdk.task import Report, Task
from dure.sdk.transfer import Transfer
from dure.telemetry import names
from dure.telemetry.spans import attempt_span

_QUIET_S: Final = 0.1
"""A repeatable step that ends sooner sends one receipt, which says everything."""
_NEWS_S: Final = 0.03
_FRESH_S: Final = 3.0
"""An older request may have been withdrawn, so it is claimed first."""
_FROZEN_S: Final = 1.0
_TEXT_CHARS: Final = 32_000
_NOTHING: Final = Report()
_STOPPING: Final = "Its worker stopped."


class Attempt:
    def __init__(self, post: Post, request: StepRequest, ack: str, redelivered: bool) -> None:
        self.request = request
        self.token = post.new_token()
        self.loop = post.loop
        self.report = Report()
        self.context_tokens = post.bus.settings.context_tokens
        self.stopped: str | None = None
        self.withdrawn = request.withdrawn
        self.ack: str | None = ack
        self.subject = post.bus.subjects.receipts(request.lane, post.token)
        self._post = post
        self._taken_at = time.time()
        self._must_claim = (
            request.claim
            or request.oversize
            or redelivered
            or not post.agent.card.repeatable
            or request.sent_at < max(self._taken_at - _FRESH_S, post.bus.connected_at)
        )
        self._standing: dict[str, Any] = {"status": "acknowledged"}
        """What every receipt repeats until the executor confirms it."""
        self._number = self._confirmed = self._text_sent = 0
        self._verdict: asyncio.Event | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._news = self._in_handler = False
        self.runner: asyncio.Task[Any] | None = None

    async def run(self) -> None:
        if self.withdrawn and self.ack:
            self._post.outbox.acknowledge(self.ack)
            await self._work()
            return
        try:
            if self._must_claim and not await self._claim():
                return
            self._standing = {"status": "working"}
            self._timer = self.loop.call_later(_QUIET_S, self.beat)
            self._standing = self._checked(await self._work())
            self._timer.cancel()
            if self._number:
                await self._confirm()
            else:
                self._send()
        finally:
            if self._timer:
                self._timer.cancel()

    async def _claim(self) -> bool:
        self._standing = {"status": "acknowledged", "whole": self.request.oversize}
        await self._confirm()
        if self.stopped:
            # Should the claim have been committed after all, nothing was started on it.
            self._standing = outcome.raised(RetryLater(self.stopped, 0), self.request.agent)
            self._send()
        return not self.stopped

    async def _work(self) -> dict[str, Any]:
        task, card = None, self._post.agent.card
        self._in_handler = True
        try:
            with attempt_span(self.request, card) as span:
                task = Task(await self._whole(self.request), self)
                value = await self._call(task)
                span.content(names.OUTPUT, value)
                return await outcome.returned(value, task)
        except asyncio.CancelledError as error:
            return self._interrupted() if self.stopped else outcome.raised(error, card.name)
        except (Exception, SystemExit) as error:
            return outcome.raised(error, card.name)
        finally:
            self._in_handler = False
            if task:
                task.close()

    async def _call(self, task: Task) -> Any:
        post = self._post
        if post.is_async:
            return await post.agent.handler(task)
        context = contextvars.copy_context()
        thread = self.loop.run_in_executor(post.threads, context.run, post.agent.handler, task)
        try:
            value = await asyncio.shield(thread)
        except asyncio.CancelledError:
            # A thread cannot be stopped, and the step's scope is not free until it has ended.
            if self.stopped != _STOPPING:
                await asyncio.wait([thread])
            if not thread.done():
                raise
            value = thread.result()
        return await value if inspect.isawaitable(value) else value

    def _interrupted(self) -> dict[str, Any]:
        assert self.runner
        self.runner.uncancel()
        agent = self._post.agent
        fields = outcome.raised(RetryLater(self.stopped or "", 0), agent.card.name)
        if not (agent.card.repeatable or agent.resumable):
            fields["failure"] = replace(fields["failure"], kind="unknown")
        partial = "".join(self.report.text)[: INLINE_BYTES // 4]
        return fields | {"result": Result(partial) if partial else None}

    def _checked(self, fields: dict[str, Any]) -> dict[str, Any]:
        """What the executor could not read, or the bus not carry, fails the step here instead."""
        result = fields.get("result")
        if result and not (result.summary or fields.get("revision")) and self.report == _NOTHING:
            return fields
        try:
            data = encode(self._receipt(fields))
            decode(data, Receipt)
            if len(data) < self._post.bus.message_bytes - 4 * _TEXT_CHARS:
                return fields
            problem = "Its question or delegations are too large. Pass content as a file."
        except (TypeError, msgspec.ValidationError) as error:
            problem = f"The agent returned something that Dure cannot read: {error}"
        self.report = Report(usage=self.report.usage)
        return outcome.raised(Fail(problem), self.request.agent)

    async def _whole(self, request: StepRequest) -> StepRequest:
        """Fetches the values that travelled by reference."""
        values = (*request.results, *request.delegates.values(), request.checkpoint)
        if not any(value and value.stored for value in values):
            return request

        async def loaded(value: Any) -> Any:
            stored = value and value.stored
            return replace(value, output=await self._transfer.load(stored)) if stored else value

        try:
            return replace(
                request,
                results=tuple([await loaded(result) for result in request.results]),
                delegates={key: await loaded(value) for key, value in request.delegates.items()},
                checkpoint=await loaded(request.checkpoint),
            )
        except DureError as error:
            raise RetryLater(str(error)) from None

    def _receipt(self, fields: dict[str, Any]) -> Receipt:
        request, report, post = self.request, self.report, self._post
        return Receipt(
            request.run,
            request.step,
            request.attempt,
            request.turn,
            post.worker,
            self.token,
            self._number,
            acknowledged_at=self._taken_at,
            repeatable=post.agent.card.repeatable or post.agent.resumable,
            version=post.profile.version,
            compatible=post.profile.compatible,
            capabilities=post.profile.capabilities,
            progress=report.progress and report.progress[:1_000],
            delegations=tuple(report.delegations.copy().values()),
            usage=report.usage,
            remember=report.remember,
            forget=report.forget,
            **fields,
        )

    def heartbeat(self) -> bytes:
        """A bare receipt, which another thread may take while this one's loop is blocked."""
        self._number = self._number or 1
        status = "working" if self._in_handler else "acknowledged"
        return encode(replace(self._receipt({"status": status}), delegations=()))

    def _send(self) -> None:
        self._number += 1
        self._news = False
        receipt = self._receipt(self._standing)
        if self.report.text:
            text = self.report.text[:]
            self.report.text[: len(text)] = [whole := "".join(text)]
            unsent = whole[self._text_sent : self._text_sent + _TEXT_CHARS]
            receipt = replace(receipt, text=unsent, text_from=self._text_sent)
            self._text_sent += len(unsent)
        data = encode(receipt)
        if len(data) > self._post.bus.message_bytes:
            data = self.heartbeat()
        self._post.outbox.add(self.subject, data)
        if self.ack:
            self._post.outbox.acknowledge(self.ack)
            self.ack = None

    def beat(self) -> None:
        """Renews the lease and passes on any news."""
        if self._timer:
            self._timer.cancel()
        if self._in_handler:
            self._timer = self.loop.call_later(self.request.lease_s * 0.3, self.beat)
            self._send()

    async def _confirm(self) -> None:
        """Repeats the standing receipt until the executor has committed it, or says stop."""
        self._standing["confirm"] = True
        self._verdict = self._verdict or asyncio.Event()
        first, wait_s = self._number + 1, 0.5
        while self._confirmed < first:
            self._verdict.clear()
            self._send()
            if self.stopped:
                return
            sent_at = time.monotonic()
            await wait_until(self._verdict, wait_s)
            if self.stopped:
                return
            if time.monotonic() - sent_at > wait_s + _FROZEN_S:
                # This process stood still, and its lease may have run out since the verdict.
                first = self._number + 1
            wait_s = min(wait_s * 2, self.request.lease_s * 0.3)

    def hear(self, verdict: Verdict) -> None:
        if verdict.stop:
            self.withdrawn |= verdict.withdrawn
            self.stop(verdict.stop)
            return
        self.request = verdict.request or self.request
        self._confirmed = max(self._confirmed, verdict.number)
        if self._verdict:
            self._verdict.set()

    def stop(self, reason: str = _STOPPING) -> None:
        first, self.stopped = self.stopped is None, reason
        if self._in_handler and self.runner and (first or reason == _STOPPING):
            self.runner.cancel()
        if self._verdict:
            self._verdict.set()

    def changed(self) -> None:
        if not self._news:
            self._news = True
            self.loop.call_soon_threadsafe(self.loop.call_later, _NEWS_S, self.beat)

    async def save(self, checkpoint: Any) -> None:
        packed = await outcome.packed(checkpoint, Task(self.request, self))
        standing = self._standing = {"status": "working", "checkpoint": packed}
        await self._confirm()
        if self.stopped:
            raise asyncio.CancelledError
        if self._standing is standing:
            self._standing = {"status": "working"}

    @property
    def _transfer(self) -> Transfer:
        request, bus = self.request, self._post.bus
        attempt = files.Attempt(request.run, request.step, request.attempt)
        return Transfer(bus, bus.subjects.agent_files(self._post.token), attempt)

    async def upload(self, source: Path | bytes, name: str, media_type: str | None) -> FileRef:
        return await self._transfer.upload(source, name, media_type)

    def stream(self, file: FileRef) -> AsyncIterator[bytes]:
        return self._transfer.stream(file)
