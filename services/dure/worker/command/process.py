"""The worker's side of a guarded command: starts the guard, feeds it signs of life, reads."""

import asyncio
import codecs
import os
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO, Final, Literal

import msgspec

from dure.events.base import decode, encode

_GUARD: Final = Path(__file__).with_name("guard.py")
_DRAIN_S: Final = 2.0
"""How long a pipe is read after the command's end; a daemon that it started may keep one open."""

OnText = Callable[[str], None]


class Job(msgspec.Struct, frozen=True):
    argv: list[str]
    env: dict[str, str]
    cwd: str
    scratch: str
    """A folder that the guard removes if the worker no longer can."""
    timeout_s: float
    lease_s: float


class Ending(msgspec.Struct, frozen=True):
    """The guard's news: first the `group` alone, and at the end the rest."""

    reason: Literal["exit", "timeout", "abandoned", "unstarted"] = "abandoned"
    code: int = 0
    error: str = ""
    group: int | None = None


async def run_guarded(job: Job, stdin: BinaryIO, on_stdout: OnText, on_stderr: OnText) -> Ending:
    """However this call ends, the command's process group has ended before it."""
    with ExitStack() as ours:
        with ExitStack() as theirs:
            lifeline, far_end = socket.socketpair()
            ours.enter_context(lifeline)
            theirs.enter_context(far_end)
            (stdout, stdout_end), (stderr, stderr_end) = _pipe(ours, theirs), _pipe(ours, theirs)
            news, writer = await asyncio.open_connection(sock=lifeline)
            ours.callback(writer.close)
            guard = await asyncio.create_subprocess_exec(
                *(sys.executable, "-I", "-S", _GUARD, str(far_end.fileno())),
                stdin=stdin,
                stdout=stdout_end,
                stderr=stderr_end,
                pass_fds=[far_end.fileno()],
                start_new_session=True,
            )
        try:
            writer.write(encode(job) + b"\n")
            return await _attend(job, news, writer, {stdout: on_stdout, stderr: on_stderr})
        finally:
            writer.close()
            await guard.wait()


def _pipe(ours: ExitStack, theirs: ExitStack) -> tuple[BinaryIO, int]:
    read_end, write_end = os.pipe()
    theirs.callback(os.close, write_end)
    return ours.enter_context(open(read_end, "rb", buffering=0)), write_end


async def _attend(
    job: Job,
    news: asyncio.StreamReader,
    writer: asyncio.StreamWriter,
    pipes: dict[BinaryIO, OnText],
) -> Ending:
    readers = [asyncio.create_task(_read(pipe, on_text)) for pipe, on_text in pipes.items()]
    ending = asyncio.create_task(_ending(news))
    try:
        while not (await asyncio.wait([ending], timeout=min(job.lease_s / 4, 0.5)))[0]:
            writer.write(b".")
            _raise_from(readers)
        await asyncio.wait(readers, timeout=_DRAIN_S)
        _raise_from(readers)
        return ending.result()
    finally:
        for task in (*readers, ending):
            task.cancel()
        await asyncio.gather(*readers, ending, return_exceptions=True)


def _raise_from(readers: list[asyncio.Task[None]]) -> None:
    for reader in readers:
        if reader.done():
            reader.result()


async def _ending(news: asyncio.StreamReader) -> Ending:
    group = None
    with suppress(ConnectionError):
        async for line in news:
            ending: Ending = decode(line, Ending)
            if ending.group is None:
                return ending
            group = ending.group
    if group is not None:  # The guard itself was killed.
        with suppress(ProcessLookupError):
            os.killpg(group, signal.SIGKILL)
    return Ending()


async def _read(pipe: BinaryIO, on_text: OnText) -> None:
    reader = asyncio.StreamReader()
    transport, _ = await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(reader), pipe
    )
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    try:
        while data := await reader.read(65_536):
            on_text(decoder.decode(data))
        on_text(decoder.decode(b"", final=True))
    finally:
        transport.close()
