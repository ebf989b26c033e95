"""What a handler is given: its input and context, and the means to report and to delegate."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Coroutine, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any, Protocol, TypeVar

from dure.events.base import as_text, encode
from dure.events.values import FileRef, Turn, Usage
from dure.events.work import Delegation, Peer, StepRequest, StepResult, idempotency_key

T = TypeVar("T")


@dataclass(slots=True)
class Report:
    """All that a handler has reported in this turn."""

    progress: str | None = None
    text: list[str] = field(default_factory=list)
    usage: Usage | None = None
    delegations: dict[str, Delegation] = field(default_factory=dict)
    remember: tuple[str, ...] = ()
    forget: tuple[str, ...] = ()


class Runtime(Protocol):
    """What runs a handler: a worker, or `dure.sdk.testing`."""

    loop: asyncio.AbstractEventLoop
    report: Report
    context_tokens: int
    stopped: str | None
    withdrawn: bool

    def changed(self) -> None:
        """The report has news. May be called from any thread."""

    async def save(self, checkpoint: Any) -> None: ...

    async def upload(self, source: Path | bytes, name: str, media_type: str | None) -> FileRef: ...

    def stream(self, file: FileRef) -> AsyncIterator[bytes]: ...


class Task:
    def __init__(self, step: StepRequest, runtime: Runtime) -> None:
        self.step = step
        self.checkpoint: Any = step.checkpoint.output if step.checkpoint else None
        """What this step last saved, in this attempt or an earlier one."""
        self._runtime = runtime
        self._folder: tempfile.TemporaryDirectory[str] | None = None

    @property
    def input(self) -> str:
        return as_text(self.step.input)

    @property
    def data(self) -> Any:
        """The input as the plan gave it: text, a mapping, a list, or a referenced value."""
        return self.step.input

    @property
    def request(self) -> str:
        """What the person asked for."""
        return self.step.request

    @property
    def results(self) -> tuple[StepResult, ...]:
        """Direct dependencies (`distance` 1) whole, and the levels before them as summaries."""
        return self.step.results

    @property
    def files(self) -> tuple[FileRef, ...]:
        return self.step.files

    @property
    def parameters(self) -> dict[str, Any]:
        """The answers kept for this conversation."""
        return self.step.parameters

    @property
    def memory(self) -> tuple[str, ...]:
        return self.step.memory

    @property
    def history(self) -> tuple[Turn, ...]:
        return self.step.history

    @property
    def answers(self) -> dict[str, Any]:
        return self.step.answers

    @property
    def delegates(self) -> dict[str, StepResult]:
        """By the keys that `delegate` returned."""
        return self.step.delegates

    @property
    def peers(self) -> tuple[Peer, ...]:
        """The agents that this step may delegate to."""
        return self.step.peers

    @property
    def feedback(self) -> str | None:
        """Why the previous result was sent back."""
        return self.step.feedback

    @property
    def idempotency_key(self) -> str:
        """The same for every attempt at this step."""
        return idempotency_key(self.step.run, self.step.step, self.step.generation)

    @property
    def canceled(self) -> bool:
        """For a sync handler to poll. An async one gets `CancelledError`."""
        return self._runtime.stopped is not None

    @property
    def withdrawn(self) -> bool:
        """It was canceled or timed out. Otherwise `canceled` means that another worker goes on."""
        return self._runtime.withdrawn

    @cached_property
    def prompt(self) -> str:
        """Input and context as Markdown, within the token budget."""
        from dure.sdk.prompt import build_prompt  # Most handlers never ask for it.

        return build_prompt(self.step, self._runtime.context_tokens)

    @property
    def folder(self) -> Path:
        """A work folder, which is removed when the turn ends."""
        self._folder = self._folder or tempfile.TemporaryDirectory(prefix="dure-")
        return Path(self._folder.name)

    def progress(self, text: str) -> None:
        """Says what is going on. The caller sees it live."""
        self._runtime.report.progress = str(text)
        self._runtime.changed()

    def write(self, text: str) -> None:
        """Adds to the partial text that the caller sees live, and that a cancel keeps."""
        self._runtime.report.text.append(str(text))
        self._runtime.changed()

    def count(self, usage: Usage) -> None:
        report = self._runtime.report
        report.usage = report.usage + usage if report.usage else usage

    def remember(self, fact: str) -> None:
        """Keeps a fact about the user, once this turn has ended without failing."""
        self._runtime.report.remember += (fact,)

    def forget(self, fact: str) -> None:
        self._runtime.report.forget += (fact,)

    def delegate(
        self,
        input: str | dict[str, Any] | list[Any],
        agent: str | None = None,
        *,
        key: str | None = None,
        title: str = "",
        after: Sequence[str] = (),
    ) -> str:
        """Hands work on and returns its key. Return `Wait()` to get the result.

        A key is delegated once, however often the step is called or retried. The default comes
        from the agent and the input.
        """
        delegations = self._runtime.report.delegations
        if key is None:
            key = first = sha256(encode([agent, input])).hexdigest()[:8]
            while key in delegations:
                key = f"{first}-{len(delegations)}"
        delegations.setdefault(key, Delegation(key, input, agent, title, tuple(after)))
        self._runtime.changed()
        return key

    async def save(self, checkpoint: Any) -> None:
        """Returns once the checkpoint is committed, and never if the step was taken away."""
        await self._runtime.save(checkpoint)
        self.checkpoint = checkpoint

    def stream(self, file: FileRef) -> AsyncIterator[bytes]:
        return self._runtime.stream(file)

    async def read(self, file: FileRef) -> bytes:
        return b"".join([chunk async for chunk in self.stream(file)])

    async def download(self, file: FileRef, path: Path | None = None) -> Path:
        """Streams a file to `path`, or into the work folder."""
        path = path or Path(tempfile.mkdtemp(dir=self.folder)) / local_name(file.name)
        with path.open("wb") as target:
            async for chunk in self.stream(file):
                target.write(chunk)
        return path

    async def upload(
        self, source: Path | bytes, name: str | None = None, media_type: str | None = None
    ) -> FileRef:
        """Stores a file. Return it in `Output(files=…)` to pass it on."""
        name = name or ("file" if isinstance(source, bytes) else source.name)
        return await self._runtime.upload(source, name, media_type)

    def blocking(self, call: Coroutine[Any, Any, T]) -> T:
        """Lets a sync handler use the async methods: `task.blocking(task.download(file))`."""
        return asyncio.run_coroutine_threadsafe(call, self._runtime.loop).result()

    def close(self) -> None:
        if self._folder:
            self._folder.cleanup()


def local_name(name: str) -> str:
    """A file's name as one harmless path component."""
    return (
        name.replace("\\", "/").rpartition("/")[2].replace("\x00", "").strip(". ")[-80:] or "file"
    )
