"""Files, as chunks that are stored once by their hash. A file belongs to a principal and user.

No function here holds more than one chunk in memory, or a transaction while it waits for one.
"""

import time
from collections.abc import AsyncIterable, AsyncIterator, Sequence
from hashlib import sha256
from itertools import count
from secrets import token_hex
from typing import Any

from sqlalchemy import (
    BigInteger,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    Row,
    Table,
    Text,
    delete,
    exists,
    select,
    update,
)
from sqlalchemy.ext.asyncio import AsyncConnection

from dure.events.base import encode
from dure.events.errors import Invalid, NotFound
from dure.events.files import CHUNK_BYTES
from dure.events.values import FileRef
from dure.store.db import SafeText, Store, metadata, safe_text
from dure.store.statements import batches

files = Table(
    "files",
    metadata,
    Column("id", SafeText, primary_key=True),
    Column("principal", Text, nullable=False),
    Column("user", SafeText),
    Column("name", SafeText, nullable=False),
    Column("media_type", SafeText, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("sha256", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    Index("files_by_owner", "principal", "user"),
)
uploads = Table(
    "uploads",
    metadata,
    Column("id", Text, primary_key=True),
    Column("touched_at", Double, nullable=False),
)
chunks = Table(
    "chunks",
    metadata,
    Column("sha256", Text, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)
file_chunks = Table(
    "file_chunks",
    metadata,
    # The id of an upload, until that is finished.
    Column("file_id", SafeText, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("chunk", Text, ForeignKey(chunks.c.sha256), nullable=False),
    Index("file_chunks_by_chunk", "chunk"),
)


def _ref(row: Row[Any]) -> FileRef:
    return FileRef(row.id, row.name, row.media_type, row.size, row.sha256)


def describe(
    principal: str, user: str | None, name: str, media_type: str, size: int, digest: str
) -> FileRef:
    """The same content under the same name is the same file, so sending it again is harmless."""
    name, media_type = safe_text(name), safe_text(media_type)
    file_id = sha256(encode([principal, user, name, media_type, digest])).hexdigest()[:32]
    return FileRef(file_id, name, media_type, size, digest)


async def file_refs(
    store: Store, principal: str, user: str | None, ids: Sequence[str]
) -> tuple[FileRef, ...]:
    query = select(files).where(
        files.c.id.in_(ids), files.c.principal == principal, files.c.user == user
    )
    async with store.read() as connection:
        found = {row.id: _ref(row) for row in await connection.execute(query)}
    for file_id in ids:
        if file_id not in found:
            raise NotFound(
                f"There is no file {file_id!r}. Upload it first, for the same user as the run.",
                code="unknown_file",
            )
    return tuple(found[file_id] for file_id in ids)


async def find_file(store: Store, file_id: str, principal: str | None) -> FileRef:
    """One of the principal's files, whichever of its users it is for. None: anyone's."""
    query = select(files).where(files.c.id == file_id)
    if principal is not None:
        query = query.where(files.c.principal == principal)
    async with store.read() as connection:
        row = (await connection.execute(query)).first()
    if row is None:
        raise NotFound(f"There is no file {file_id!r}.", code="unknown_file")
    return _ref(row)


async def read_chunk(store: Store, file_id: str, position: int) -> bytes:
    """Empty past the end."""
    query = (
        select(chunks.c.data)
        .select_from(file_chunks.join(chunks))
        .where(file_chunks.c.file_id == file_id, file_chunks.c.position == position)
    )
    async with store.read() as connection:
        return await connection.scalar(query) or b""


async def _read_chunks(store: Store, file_id: str) -> AsyncIterator[bytes]:
    for position in count():
        data = await read_chunk(store, file_id, position)
        if data:
            yield data
        if len(data) < CHUNK_BYTES:
            return


async def read_file(store: Store, file_id: str) -> AsyncIterator[bytes]:
    missing = (await find_file(store, file_id, None)).size
    async for data in _read_chunks(store, file_id):
        missing -= len(data)
        yield data
    if missing:
        raise NotFound(f"The file {file_id!r} was deleted while it was read.", code="unknown_file")


async def put_chunk(store: Store, upload: str, position: int, data: bytes) -> None:
    """Chunks may come in any order. One that comes again replaces the first."""
    digest, now = sha256(data).hexdigest(), time.time()
    touch = store.insert(uploads).values(id=upload, touched_at=now)
    link = store.insert(file_chunks).values(file_id=upload, position=position, chunk=digest)
    async with store.write() as connection:
        await connection.execute(
            touch.on_conflict_do_update(index_elements=["id"], set_={"touched_at": now})
        )
        await connection.execute(
            store.insert(chunks).values(sha256=digest, data=data).on_conflict_do_nothing()
        )
        await connection.execute(
            link.on_conflict_do_update(
                index_elements=["file_id", "position"], set_={"chunk": digest}
            )
        )


async def finish_upload(
    store: Store, upload: str, principal: str, user: str | None, claimed: FileRef
) -> None:
    """Keeps the chunks as the file `claimed`, if they are what their sender says they are."""
    digest, size = sha256(), 0
    async for data in _read_chunks(store, upload):
        digest.update(data)
        size += len(data)
    if (size, digest.hexdigest()) == (claimed.size, claimed.sha256):
        return await _keep(store, upload, principal, user, claimed)
    try:  # The reply to an earlier call may have been lost.
        kept = await find_file(store, claimed.id, principal)
    except NotFound:
        kept = None
    if size or kept != claimed:
        raise Invalid(
            f"The {size:,} bytes received of {claimed.name!r} do not match its size and hash. "
            "Send the file again.",
            code="upload_mismatch",
        )
    return None


async def _keep(store: Store, upload: str, principal: str, user: str | None, ref: FileRef) -> None:
    now = time.time()
    row = store.insert(files).values(
        id=ref.id, principal=principal, user=user, name=ref.name, media_type=ref.media_type,
        size=ref.size, sha256=ref.sha256, created_at=now,
    )  # fmt: skip
    sent = file_chunks.c.file_id == upload
    async with store.write() as connection:
        if await connection.scalar(row.on_conflict_do_nothing().returning(files.c.id)):
            await connection.execute(update(file_chunks).where(sent).values(file_id=ref.id))
        else:
            await connection.execute(delete(file_chunks).where(sent))
            await connection.execute(
                update(files).where(files.c.id == ref.id).values(created_at=now)
            )
        await connection.execute(delete(uploads).where(uploads.c.id == upload))


async def put_stream(
    store: Store,
    principal: str,
    user: str | None,
    name: str,
    media_type: str,
    pieces: AsyncIterable[bytes],
) -> FileRef:
    upload, digest, size = f"upload-{token_hex(16)}", sha256(), 0
    try:
        async for data in _rechunked(pieces):
            await put_chunk(store, upload, size // CHUNK_BYTES, data)
            digest.update(data)
            size += len(data)
    except Exception:
        async with store.write() as connection:
            await delete_files(connection, [upload])
        raise
    ref = describe(principal, user, name, media_type, size, digest.hexdigest())
    await _keep(store, upload, principal, user, ref)
    return ref


async def _rechunked(pieces: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    held = bytearray()
    async for piece in pieces:
        held += piece
        while len(held) >= CHUNK_BYTES:
            yield bytes(held[:CHUNK_BYTES])
            del held[:CHUNK_BYTES]
    if held:
        yield bytes(held)


async def in_one_piece(data: bytes) -> AsyncIterator[bytes]:
    yield data


async def put_file(
    store: Store, principal: str, user: str | None, name: str, media_type: str, data: bytes
) -> FileRef:
    return await put_stream(store, principal, user, name, media_type, in_one_piece(data))


async def delete_files(connection: AsyncConnection, ids: Sequence[str]) -> None:
    """Deletes files or uploads, and those of their chunks that nothing else is made of."""
    unused = ~exists().where(file_chunks.c.chunk == chunks.c.sha256)
    for file_ids in batches(ids):
        await connection.execute(delete(files).where(files.c.id.in_(file_ids)))
        await connection.execute(delete(uploads).where(uploads.c.id.in_(file_ids)))
        released = await connection.scalars(
            delete(file_chunks)
            .where(file_chunks.c.file_id.in_(file_ids))
            .returning(file_chunks.c.chunk)
        )
        for digests in batches(released.all()):
            await connection.execute(delete(chunks).where(chunks.c.sha256.in_(digests), unused))


async def drop_unfinished(store: Store, before: float) -> int:
    """Deletes the uploads that got no chunk since `before`, and says how many."""
    async with store.write() as connection:
        stale = await connection.scalars(select(uploads.c.id).where(uploads.c.touched_at < before))
        ids = stale.all()
        await delete_files(connection, ids)
    return len(ids)
