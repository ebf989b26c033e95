"""How much each process grows while a 200 MB file goes up, to three parallel steps, and down.

`python -m tests.bench.large_file`. Linux only: it reads each process's peak from /proc.
"""

import asyncio
import hashlib
import os
import re
import tempfile
import time
from pathlib import Path

from tests.support.gateway import settled
from tests.support.processes import Processes
from tests.support.servers import Nats, Postgres
from tests.support.stack import fresh_settings, gateway_client
from tests.support.waiting import until

MEGABYTES = 200
AGENT = '''
import hashlib
from dure.sdk import agent

@agent(repeatable=True)
async def digest(task):
    """Hashes the attached file."""
    hashed = hashlib.sha256()
    async for chunk in task.stream(task.files[0]):
        hashed.update(chunk)
    return hashed.hexdigest()
'''


def megabytes(process, figure):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(rf"{figure}:\s+(\d+)", status)[1]) / 1024


async def random_bytes():
    for _ in range(MEGABYTES):
        yield os.urandom(1024**2)


async def move(http):
    times = [time.perf_counter()]
    file = (await http.post("/v1/files?name=large.bin", content=random_bytes())).json()
    times.append(time.perf_counter())
    steps = [{"id": name, "agent": "digest", "input": name, "after": []} for name in "abc"]
    run = await settled(http, {"plan": {"steps": steps, "answer": "Read."}, "files": [file["id"]]})
    assert [step["output"] for step in run["steps"]] == [file["sha256"]] * 3
    times.append(time.perf_counter())
    hashed = hashlib.sha256()
    async with http.stream("GET", f"/v1/files/{file['id']}") as response:
        async for piece in response.aiter_bytes():
            hashed.update(piece)
    assert hashed.hexdigest() == file["sha256"]
    start, up, read = times
    return f"up {up - start:.1f} s, read {read - up:.1f} s, down {time.perf_counter() - read:.1f} s"


async def measure(nats, folder, database_url):
    settings = fresh_settings(nats.url, folder, database_url=database_url)
    (agents := Path(folder, "digest.py")).write_text(AGENT)
    async with Processes(settings, [agents]) as processes, gateway_client(settings) as http:

        async def hosted():
            return (await http.get("/v1/agents")).json()["agents"]

        await processes.start("executor", "hub", "worker", "gateway")
        await until(hosted)
        watched = {replica.name: replica for replica in processes.all} | {"nats": nats}
        before = {name: megabytes(process, "VmRSS") for name, process in watched.items()}
        print("PostgreSQL:" if database_url else "SQLite:", await move(http))
        for name, process in watched.items():
            print(f"  {name:9} +{megabytes(process, 'VmHWM') - before[name]:.0f} MB")


async def main():
    with Postgres(fsync=True) as postgres:
        for database_url in (None, postgres.create_database()):
            with Nats() as nats, tempfile.TemporaryDirectory() as folder:
                await measure(nats, folder, database_url)


if __name__ == "__main__":
    asyncio.run(main())
