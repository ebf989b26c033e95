"""Streams files over the bus, for callers and for agents."""

import asyncio
import io
import mimetypes
import secrets
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing
from dataclasses import dataclass
from hashlib import sha256
from itertools import count, islice
from pathlib import Path
from typing import IO, Any, Final

from dure.bus import Bus
from dure.bus.lifecycle import end_tasks
from dure.events.base import decode
from dure.events.errors import Unavailable
from dure.events.files import CHUNK_BYTES, Attempt, Chunk, FinishUpload, GetChunk, PutChunk
from dure.events.values import FileRef

_TRIES: Final = 6
_AHEAD: Final = 3


@dataclass(frozen=True)
class Transfer:
    bus: Bus
    subject: str
    attempt: Attempt | None = None

    async def upload(
        self, source: Path | bytes, name: str, media_type: str | None, user: str | None = None
    ) -> FileRef:
        upload, digest, size = secrets.token_hex(16), sha256(), 0

        def puts(reader: IO[bytes]) -> Iterator[PutChunk]:
            nonlocal size
            while chunk := reader.read(CHUNK_BYTES):
                digest.update(chunk)
                size += len(chunk)
                yield PutChunk(upload, (size - 1) // CHUNK_BYTES, chunk, self.attempt)

        with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as reader:
            async for _ in self._call_each(puts(reader), None):
                continue
        media_type = media_type or mimetypes.guess_type(name)[0] or "application/octet-stream"
        finish = FinishUpload(
            upload, name, media_type, size, digest.hexdigest(), user, self.attempt
        )
        file: FileRef = await self._call(finish, FileRef)
        return file

    async def stream(self, file: FileRef) -> AsyncIterator[bytes]:
        indexes = range(-(-file.size // CHUNK_BYTES))
        gets = (GetChunk(file.id, index, self.attempt) for index in indexes)
        async with aclosing(self._call_each(gets, Chunk)) as chunks:
            async for chunk in chunks:
                yield chunk.data

    async def load(self, stored: FileRef) -> Any:
        """A value that was too large to travel in a message."""
        return decode(b"".join([chunk async for chunk in self.stream(stored)]), Any)

    async def _call_each(self, messages: Iterator[object], kind: Any) -> AsyncGenerator[Any, None]:
        """The replies in order. A few calls are under way at once, so bus and store overlap."""
        calls: deque[asyncio.Task[Any]] = deque()
        try:
            while True:
                for message in islice(messages, _AHEAD - len(calls)):
                    calls.append(asyncio.create_task(self._call(message, kind)))
                if not calls:
                    return
                yield await calls.popleft()
        finally:
            await end_tasks(*calls)
            await asyncio.gather(*calls, return_exceptions=True)

    async def _call(self, message: object, kind: Any) -> Any:
        """Each call is safe to repeat, so a gateway may restart in mid-file.

        An agent waits for as long as its step lasts: its result must not be lost to an outage.
        """
        for _ in count() if self.attempt else range(_TRIES - 1):
            try:
                return await self.bus.call(self.subject, message, kind)
            except Unavailable:
                await asyncio.sleep(0.2)
        return await self.bus.call(self.subject, message, kind)
