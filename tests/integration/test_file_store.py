import os
import time
from hashlib import sha256

import pytest
from sqlalchemy import func, select

from dure.events.errors import Invalid, NotFound
from dure.events.files import CHUNK_BYTES
from dure.store import files
from dure.store.db import open_store


@pytest.fixture
async def store(database):
    async with open_store(database) as opened:
        yield opened


async def content(store, file_id):
    return b"".join([chunk async for chunk in files.read_file(store, file_id)])


async def chunk_count(store):
    async with store.read() as connection:
        return await connection.scalar(select(func.count()).select_from(files.chunks))


async def test_files_come_back_whole_and_only_to_their_owner(store):
    for size in (0, 1, CHUNK_BYTES, 2 * CHUNK_BYTES + 7):
        data = os.urandom(size)
        ref = await files.put_file(store, "alice", "kim", "보고서\x00.bin", "a/b", data)
        assert (ref.size, ref.sha256) == (size, sha256(data).hexdigest())
        assert await content(store, ref.id) == data
    assert await files.file_refs(store, "alice", "kim", [ref.id]) == (ref,)
    for principal, user in [("bob", "kim"), ("alice", "lee"), ("alice", None)]:
        with pytest.raises(NotFound, match="same user"):
            await files.file_refs(store, principal, user, [ref.id])


async def test_shared_content_is_stored_once_and_goes_with_its_last_file(store):
    data = os.urandom(CHUNK_BYTES + 1)
    first, again, other = [
        await files.put_file(store, principal, None, "a.bin", "a/b", data)
        for principal in ("alice", "alice", "bob")
    ]
    assert first == again != other
    assert await chunk_count(store) == 2
    async with store.write() as connection:
        await files.delete_files(connection, [first.id])
    assert await content(store, other.id) == data
    async with store.write() as connection:
        await files.delete_files(connection, [other.id])
    assert await chunk_count(store) == 0


async def test_an_upload_is_kept_only_if_it_matches_and_an_abandoned_one_is_dropped(store):
    ref = files.describe("alice", None, "a", "a/b", 4, sha256(b"good").hexdigest())
    await files.put_chunk(store, "wrong", 0, b"evil")
    with pytest.raises(Invalid, match="do not match"):
        await files.finish_upload(store, "wrong", "alice", None, ref)
    with pytest.raises(Invalid, match="do not match"):
        await files.finish_upload(store, "nothing sent", "alice", None, ref)

    await files.put_chunk(store, "right", 0, b"good")
    for _repeat in range(2):
        await files.finish_upload(store, "right", "alice", None, ref)

    assert await files.drop_unfinished(store, time.time() - 60) == 0
    assert await files.drop_unfinished(store, time.time() + 60) == 1
    assert (await chunk_count(store), await content(store, ref.id)) == (1, b"good")
