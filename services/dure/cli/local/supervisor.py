"""Keeps child processes running, and makes sure that none outlives this one.

A child's standard input is a socket to the supervisor. It reports on it that it is ready, and
ends when the socket closes, which the kernel sees to even after `kill -9`.
"""

import asyncio
import os
import signal
import socket
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import IO, Final

from dure.cli.output import warn
from dure.events.errors import Unavailable

_BACKOFF_S: Final = (0.1, 10.0)
_HEALTHY_S: Final = 10.0
"""A child that has run this long is restarted at once."""


@dataclass
class Child:
    name: str
    command: Sequence[str]
    inherits: Sequence[int]
    """File descriptors."""
    orders: bytes = b""
    """Sent to it first. Secrets go here, where `ps` cannot see them."""
    log: IO[bytes] | None = None
    ready: asyncio.Event = field(default_factory=asyncio.Event)
    _process: asyncio.subprocess.Process | None = None
    _stopping: bool = False

    async def keep_running(self) -> None:
        """One that ends before it was ever ready would only do so again, so that is an error."""
        delay_s = _BACKOFF_S[0]
        while not self._stopping:
            started = time.monotonic()
            code = await self._run_once()
            if self._stopping:
                return
            if not self.ready.is_set():
                see = f" See {self.log.name}." if self.log else ""
                raise Unavailable(f"The {self.name} could not start.{see}")
            healthy = time.monotonic() - started > _HEALTHY_S
            delay_s = _BACKOFF_S[0] if healthy else min(delay_s * 2, _BACKOFF_S[1])
            warn(f"The {self.name} ended with code {code}. Starting it again.")
            await asyncio.sleep(delay_s)

    async def _run_once(self) -> int:
        ours, theirs = socket.socketpair()
        with theirs:
            # In a session of its own, Ctrl-C does not reach it, so children stop in order.
            process = self._process = await asyncio.create_subprocess_exec(
                *self.command,
                stdin=theirs.fileno(),
                stdout=self.log,
                stderr=self.log,
                pass_fds=self.inherits,
                start_new_session=True,
            )
        reader, writer = await asyncio.open_connection(sock=ours)
        listening = asyncio.create_task(self._listen(reader))
        try:
            writer.write(self.orders)
            return await process.wait()
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            listening.cancel()
            writer.close()
            await process.wait()

    async def _listen(self, reader: asyncio.StreamReader) -> None:
        with suppress(OSError):
            if await reader.readline():
                self.ready.set()

    async def stop(self, timeout_s: float) -> None:
        """Lets it drain. Cancelling `keep_running` kills what is left."""
        self._stopping = True
        if self._process:
            with suppress(ProcessLookupError, TimeoutError):
                self._process.terminate()
                await asyncio.wait_for(self._process.wait(), timeout_s)
