"""Runs a handler without a bus, for its author's tests."""

import asyncio
import inspect
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from mimetypes import guess_type
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from dure.events.base import decode, encode
from dure.events.values import FileRef, Result
from dure.events.work import StepRequest, StepResult
from dure.sdk.agents import Agent
from dure.sdk.outcomes import Output
from dure.sdk.task import Report, Task


@dataclass
class Trial:
    """One turn of a handler."""

    outcome: Any = None
    """What it returned: a value, or an `Output`, `Ask`, `Wait` or `Handoff`."""
    report: Report = field(default_factory=Report)
    checkpoints: list[Any] = field(default_factory=list)
    files: dict[str, bytes] = field(default_factory=dict)
    """Those it was given and those it wrote, by name."""
    loop: asyncio.AbstractEventLoop = field(default_factory=asyncio.get_running_loop)
    context_tokens: int = 8_000
    stopped: str | None = None
    withdrawn: bool = False

    @property
    def output(self) -> Any:
        return self.outcome.value if isinstance(self.outcome, Output) else self.outcome

    def changed(self) -> None:
        """The test reads the report afterwards."""

    async def save(self, checkpoint: Any) -> None:
        self.checkpoints.append(decode(encode(checkpoint), Any))

    async def upload(self, source: Path | bytes, name: str, media_type: str | None) -> FileRef:
        data = self.files[name] = source if isinstance(source, bytes) else source.read_bytes()
        media_type = media_type or guess_type(name)[0] or "application/octet-stream"
        return FileRef(name, name, media_type, len(data), sha256(data).hexdigest())

    async def stream(self, file: FileRef) -> AsyncIterator[bytes]:
        yield self.files[file.id]


async def run_agent(
    agent: Agent,
    input: Any = "",
    *,
    results: Mapping[str, Any] | None = None,
    files: Mapping[str, Path | bytes] | None = None,
    checkpoint: Any = None,
    **context: Any,
) -> Trial:
    """`results` are dependencies' outputs by step id. `context` sets other fields of the
    `StepRequest`, such as `answers` or `memory`. What the handler raises is raised here."""
    trial = Trial()
    step = StepRequest("run", "step", agent.card.name, 1, 0, 0, 0.0, "operator", "", 10.0, input)
    step = replace(
        step,
        results=tuple(
            StepResult(id, id, "done", output=out) for id, out in (results or {}).items()
        ),
        files=tuple([await trial.upload(data, name, None) for name, data in (files or {}).items()]),
        checkpoint=None if checkpoint is None else Result(checkpoint),
        **context,
    )
    task = Task(decode(encode(step), StepRequest), trial)
    try:
        if inspect.iscoroutinefunction(agent.handler):
            trial.outcome = await agent.handler(task)
        else:
            trial.outcome = await asyncio.to_thread(agent.handler, task)
            if inspect.isawaitable(trial.outcome):
                trial.outcome = await trial.outcome
        for file in trial.outcome.files if isinstance(trial.outcome, Output) else ():
            if not isinstance(file, FileRef):
                await task.upload(Path(file))
    finally:
        task.close()
    return trial
