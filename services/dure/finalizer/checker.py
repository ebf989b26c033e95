"""The `dure-checker` agent. It keeps a few processes that run `dure.finalizer.judge`."""

import asyncio
import sys
from asyncio.subprocess import PIPE, Process
from contextlib import suppress
from typing import Final

from dure.events.base import decode, encode
from dure.events.limits import OUTPUT_BYTES
from dure.events.stages import Finding
from dure.sdk import Fail, RetryLater, Task

JUDGES_MAX: Final = 4


class Checker:
    def __init__(self) -> None:
        self._idle: list[Process] = []
        self._slots = asyncio.Semaphore(JUDGES_MAX)

    async def check(self, task: Task) -> Finding:
        async with self._slots:
            judge = self._idle.pop() if self._idle else await _start()
            try:
                line = await _ask(judge, encode(task.data))
            except BaseException:
                await _stop(judge)
                raise
            self._idle.append(judge)
        finding: Finding | str = decode(line, Finding | str)
        if isinstance(finding, str):
            raise Fail(finding)
        return finding

    async def aclose(self) -> None:
        while self._idle:
            await _stop(self._idle.pop())


async def _start() -> Process:
    """It ends with its input, so it cannot outlive a killed service."""
    return await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "dure.finalizer.judge"),
        stdin=PIPE,
        stdout=PIPE,
        limit=OUTPUT_BYTES,
        start_new_session=True,
    )


async def _ask(judge: Process, request: bytes) -> bytes:
    assert judge.stdin and judge.stdout
    if judge.returncode is None:
        judge.stdin.write(request + b"\n")
    if not (line := await judge.stdout.readline()).endswith(b"\n"):
        raise RetryLater("The process that runs checks ended unexpectedly.")
    return line


async def _stop(judge: Process) -> None:
    with suppress(ProcessLookupError):
        judge.kill()
    await judge.wait()
