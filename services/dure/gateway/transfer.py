"""Answers the file calls that callers and agents make on the bus."""

import asyncio
import logging
import time
from hashlib import sha256
from typing import Final

from sqlalchemy.exc import SQLAlchemyError

from dure.events.base import encode
from dure.events.errors import Forbidden, Invalid
from dure.events.files import CHUNK_BYTES, Chunk, FileCall, GetChunk, PutChunk
from dure.events.subjects import OPERATOR, agent_token
from dure.events.values import FileRef
from dure.gateway.core import Gateway
from dure.store import files, listing

log = logging.getLogger(__name__)

_ABANDONED_S: Final = 86_400.0
_SWEEP_EVERY_S: Final = 3_600.0


class FileCalls:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway, self._store = gateway, gateway.store

    async def from_caller(self, principal: str, call: FileCall) -> Chunk | FileRef | None:
        if isinstance(call, GetChunk):
            await files.find_file(
                self._store, call.file, None if principal == OPERATOR else principal
            )
        return await self._answer(call, principal, getattr(call, "user", None))

    async def from_agent(self, agent: str, call: FileCall) -> Chunk | FileRef | None:
        """An agent reads the files of a run it works for, and writes files for that run's owner."""
        holder = call.attempt and await listing.holder_of(self._store, call.attempt)
        if not call.attempt or not holder or agent_token(holder.agent) != agent:
            raise Forbidden("Files are open only to a current attempt.", code="stale_attempt")
        if isinstance(call, GetChunk) and not await listing.refers_to(
            self._store, call.attempt.run, call.file
        ):
            raise Forbidden(f"The file {call.file!r} is not one of this run's.")
        return await self._answer(call, holder.principal, holder.user or None)

    async def _answer(
        self, call: FileCall, principal: str, user: str | None
    ) -> Chunk | FileRef | None:
        if getattr(call, "index", 0) not in range(2**31):
            raise Invalid("A chunk's index counts from 0.")
        if isinstance(call, GetChunk):
            if not (data := await files.read_chunk(self._store, call.file, call.index)):
                await files.find_file(self._store, call.file, None)  # Retention may have taken it.
            return Chunk(data)
        # Senders pick their uploads' ids, so one must not be able to name another's.
        upload = "upload-" + sha256(encode([principal, call.attempt, call.upload])).hexdigest()
        if isinstance(call, PutChunk):
            if len(call.data) > CHUNK_BYTES:
                raise Invalid(f"A chunk has at most {CHUNK_BYTES:,} bytes.")
            self._gateway.check_file_size(call.index * CHUNK_BYTES + len(call.data))
            await files.put_chunk(self._store, upload, call.index, call.data)
            return None
        ref = files.describe(principal, user, call.name, call.media_type, call.size, call.sha256)
        await files.finish_upload(self._store, upload, principal, user, ref)
        return ref

    async def sweep(self) -> None:
        while True:
            try:
                await files.drop_unfinished(self._store, time.time() - _ABANDONED_S)
            except (SQLAlchemyError, OSError) as error:
                log.warning("Could not drop abandoned uploads: %s", error)
            await asyncio.sleep(_SWEEP_EVERY_S)
