"""A file that is gone, or that stops half-way, is never passed off as whole."""

import time

from msgspec.structs import replace
from sqlalchemy import delete

from dure.events.files import CHUNK_BYTES
from dure.sdk import agent
from dure.store.db import open_store
from dure.store.files import file_chunks
from dure.store.retention import prune
from tests.support.gateway import chain, serving
from tests.support.in_process import dure
from tests.support.waiting import until


@agent(repeatable=True)
async def measure(task):
    """Counts the bytes of a file."""
    return len(await task.read(task.files[0]))


async def test_a_retry_fails_when_its_attachment_was_pruned(settings):
    async with serving(settings, agents=[measure]) as stack, open_store(settings) as store:
        file = await stack.client.upload(b"twelve bytes", "a.txt")
        run = await stack.client.submit(**chain("measure"), files=[file])
        assert (await run.result()).answer == "12"

        async def pruned():
            return (await prune(store, replace(settings, keep_files_s=1), time.time() + 60)).files

        await until(pruned)
        await run.retry("s0")
        again = await run.result()
    assert again.status == "failed"
    assert f"There is no file {file.id!r}" in again.error


async def test_a_download_that_breaks_off_fails_and_leaves_no_file(settings, tmp_path):
    async with serving(settings) as stack, open_store(settings) as store:
        file = await stack.client.upload(b"x" * (CHUNK_BYTES + 1), "a.txt")
        run = await stack.client.submit(**chain("copy"), files=[file])
        await run.result()
        async with store.write() as connection:
            await connection.execute(delete(file_chunks).filter_by(position=1))
        saved = await dure(settings, "show", run.id, "--save", tmp_path / "out")
    assert (saved.returncode, saved.stdout) == (1, "")
    assert "broke off" in saved.stderr
    assert not list((tmp_path / "out").iterdir())
