"""Submits runs and steers them, over NATS."""

import copy
import secrets
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, Final, Self

import msgspec
from msgspec.structs import replace

from dure.bus import Bus, open_bus
from dure.events import commands, hub
from dure.events.base import encode
from dure.events.cards import AgentRecord
from dure.events.commands import ExactSubmission, Submission, run_id_for
from dure.events.errors import DureError, Invalid, TooLarge, Unavailable
from dure.events.limits import SUBMISSION_BYTES
from dure.events.plans import Plan
from dure.events.strict import convert
from dure.events.subjects import SAFE_TOKEN
from dure.events.values import FileRef
from dure.sdk.run import Run
from dure.sdk.transfer import Transfer
from dure.sdk.watching import Watch
from dure.settings import Settings, load_settings
from dure.telemetry import spans

_COMMAND_S: Final = 30.0
_AGAIN_S: Final = 1.5


class Client:
    """Enter it to connect, or give it an open `bus`."""

    bus: Bus

    def __init__(self, settings: Settings | None = None, *, bus: Bus | None = None) -> None:
        self.settings = bus.settings if bus else settings or load_settings()
        self.principal = self.settings.principal
        self._watches: dict[str, Watch] = {}
        self._exit = AsyncExitStack()
        if bus:
            self.bus = bus

    async def __aenter__(self) -> Self:
        if not hasattr(self, "bus"):
            self.bus = await self._exit.enter_async_context(open_bus(self.settings, service=False))
            self._exit.callback(delattr, self, "bus")
        return self

    async def __aexit__(self, *_: object) -> None:
        self._watches.clear()
        await self._exit.aclose()

    def acting_as(self, principal: str) -> Self:
        """Shares the connection, whose NATS permissions must allow that principal."""
        if not SAFE_TOKEN.fullmatch(principal):
            raise Invalid("A principal has at most 64 letters, digits, '-' and '_'.")
        other = copy.copy(self)
        other.principal = principal
        return other

    async def submit(
        self,
        text: str | None = None,
        *,
        plan: Plan | dict[str, Any] | None = None,
        files: Sequence[Path | FileRef | str] = (),
        **fields: Any,
    ) -> Run:
        """Returns once the run is in SQL. `fields` are those of a `Submission`.

        A `Path` in `files` is uploaded; text is the id of a file that was.
        """
        if files:
            fields["files"] = [await self._file_id(file, fields.get("user")) for file in files]
        fields |= {"text": text, "plan": plan}
        try:
            submission: Submission = msgspec.convert(fields, ExactSubmission)
        except (msgspec.ValidationError, UnicodeError):
            # Slower, but it names the place and the fix.
            submission = convert(msgspec.to_builtins(fields), Submission)
        return await self.start(submission)

    async def send(self, text: str, *, conversation_id: str, **fields: Any) -> Run:
        """Says something in a conversation. An answer to a question gives the run it resumed."""
        return await (await self.submit(text, conversation_id=conversation_id, **fields)).routed()

    async def start(
        self, submission: Submission, traceparent: str | None = None, timeout_s: float = 60.0
    ) -> Run:
        """Sends the submission until it is accepted or rejected. Its id makes that safe."""
        submission_id = submission.id or secrets.token_hex(12)
        data = encode(replace(submission, id=submission_id))
        if len(data) > SUBMISSION_BYTES:
            raise TooLarge(
                f"The submission has {len(data):,} bytes; the limit is {SUBMISSION_BYTES:,}. "
                "Send large content as a file."
            )
        run_id = run_id_for(self.principal, submission_id)
        subject = self.bus.subjects.submit(self.principal)
        traceparent = traceparent or spans.current_traceparent()
        headers = {"traceparent": traceparent[:200]} if traceparent else None
        watch = await self.watch(run_id)
        try:
            wait_s = 1.0
            while timeout_s > 0 and not (watch.view or watch.problem):
                await self.bus.send(subject, data, headers=headers)
                await watch.changed(min(wait_s, timeout_s))
                timeout_s, wait_s = timeout_s - wait_s, min(wait_s * 2, 8)
            if watch.view:
                return Run(self, run_id, watch.view)
        finally:
            await watch.release()
        if watch.problem:
            raise DureError.from_problem(watch.problem)
        raise Unavailable(
            "No executor has accepted the submission yet, though one still may. "
            f"It is safe to send it again with the id {submission_id!r}."
        )

    async def run(self, run_id: str) -> Run:
        run = Run(self, run_id)
        await run.read()
        return run

    async def watch(self, run_id: str) -> Watch:
        if not SAFE_TOKEN.fullmatch(run_id):
            raise Invalid(f"{run_id[:80]!r} is not a run id.")
        subject = self.bus.subjects.updates(self.principal, run_id)
        return await Watch.of(self.bus, subject, self._watches)

    async def command(self, command: commands.Command, kind: Any) -> Any:
        """Every command is safe to repeat, so one outlives the executor that took it."""
        subject = self.bus.subjects.commands(self.principal)
        return await self.bus.call(subject, command, kind, _COMMAND_S, again_s=_AGAIN_S)

    async def agents(self) -> tuple[AgentRecord, ...]:
        subject = self.bus.subjects.hub(self.principal)
        listed: hub.Agents = await self.bus.call(subject, hub.ListAgents(), hub.Agents)
        return listed.agents

    async def search(self, text: str, limit: int = 5, user: str | None = None) -> hub.Found:
        subject = self.bus.subjects.hub(self.principal)
        return await self.bus.call(subject, hub.SearchAgents(text, limit, user), hub.Found, 60)

    async def remember(self, text: str, user: str | None = None) -> list[str]:
        """This, `forget` and `recall` return all of the user's remembered facts."""
        return list(await self.command(commands.Remember(text, user), list[str]))

    async def forget(self, text: str | None = None, user: str | None = None) -> list[str]:
        return list(await self.command(commands.Forget(text, user), list[str]))

    async def recall(self, user: str | None = None) -> list[str]:
        return list(await self.command(commands.Recall(user), list[str]))

    async def advance(self, scope: str, revision: str) -> None:
        """Sets a scope's revision, so that work against another one is refused."""
        await self.command(commands.AdvanceScope(scope, revision), None)

    @property
    def transfer(self) -> Transfer:
        return Transfer(self.bus, self.bus.subjects.files(self.principal))

    async def upload(
        self,
        source: Path | bytes,
        name: str | None = None,
        *,
        media_type: str | None = None,
        user: str | None = None,
    ) -> FileRef:
        name = name or ("file" if isinstance(source, bytes) else source.name)
        return await self.transfer.upload(source, name, media_type, user)

    def download(self, file: FileRef) -> AsyncIterator[bytes]:
        return self.transfer.stream(file)

    async def _file_id(self, file: Path | FileRef | str, user: str | None) -> str:
        if isinstance(file, Path):
            file = await self.upload(file, user=user)
        return file if isinstance(file, str) else file.id
