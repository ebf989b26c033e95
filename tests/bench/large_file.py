"""How much each process grows while three parallel steps read one large file.

Run: python -m tests.bench.large_file [MEGABYTES]
"""

import asyncio
import hashlib
import os
import sys
import tempfile
from pathlib import Path

import psutil

from dure.sdk import Client
from tests.support.processes import Processes
from tests.support.servers import Nats
from tests.support.stack import fresh_settings
from tests.support.talking import outputs, side_by_side

READERS = """
import hashlib
from dure.sdk import agent

async def digest(task):
    with (await task.download(task.files[0])).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

readers = [agent(name=name, description="Reads a file.")(digest) for name in "abc"]
"""


async def read_in_parallel(client, path):
    view = await (await client.submit(plan=side_by_side(*"abc"), files=[path])).result()
    with path.open("rb") as file:
        assert outputs(view) == dict.fromkeys(
            "abc", hashlib.file_digest(file, "sha256").hexdigest()
        )


async def growth(work):
    """Peak resident bytes above those at the start, for this process and all below it."""
    everyone = [psutil.Process(), *psutil.Process().children(recursive=True)]
    start = {process: process.memory_info().rss for process in everyone}
    peak, running = dict(start), asyncio.create_task(work)
    while not running.done():
        await asyncio.wait([running], timeout=0.02)
        peak = {process: max(peak[process], process.memory_info().rss) for process in everyone}
    running.result()
    return {process: peak[process] - start[process] for process in everyone}


def name_of(process):
    words = process.cmdline()
    return words[words.index("serve") + 1] if "serve" in words else process.name()


async def main(folder, megabytes):
    (folder / "readers.py").write_text(READERS)
    (folder / "small.bin").write_bytes(b"warm")
    with (folder / "large.bin").open("wb") as file:
        for _ in range(megabytes):
            file.write(os.urandom(1_000_000))
    with Nats() as nats:
        settings = fresh_settings(nats.url, folder / "data")
        async with Processes(settings, [folder / "readers.py"]) as processes:
            await processes.start()
            async with Client(settings) as client:
                await read_in_parallel(client, folder / "small.bin")
                grown = await growth(read_in_parallel(client, folder / "large.bin"))
                for process, size in grown.items():
                    print(f"{name_of(process):12} +{size / 1e6:.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 200))
