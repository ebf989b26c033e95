"""Runs a second through HTTP beside the bus, and what 1,000 open event streams cost.

`python -m tests.bench.gateway_speed`. Each service is a process of its own, on PostgreSQL.
"""

import asyncio
import json
import resource
import statistics
import tempfile
import time
from pathlib import Path

import psutil
import uvloop

from dure.sdk import Client
from tests.support.processes import Processes
from tests.support.servers import Nats, Postgres
from tests.support.stack import fresh_settings
from tests.support.waiting import until

IN_FLIGHT = 200
SECONDS = 4
ROUNDS = 3
STREAMS = 1_000
AGENT = '''
from dure.sdk import agent

@agent(repeatable=True)
async def echo(task):
    """Says its input again."""
    return task.input
'''


def chain(length, agent="echo"):
    steps = [{"id": f"s{n}", "agent": agent, "input": "hello"} for n in range(length)]
    return {"steps": steps, "answer": f"{{{{s{length - 1}.output}}}}"}


class Connection:
    """Just enough HTTP. A client library would take more of the two cores than the gateway."""

    async def open(self, settings):
        self.reader, self.writer = await asyncio.open_connection("127.0.0.1", settings.port)
        self.headers = f"Host: bench\r\nAuthorization: Bearer {settings.token}\r\n"
        return self

    def send(self, line, body=""):
        head = f"{line} HTTP/1.1\r\n{self.headers}Content-Length: {len(body)}\r\n\r\n"
        self.writer.write((head + body).encode())

    async def call(self, line, body=""):
        self.send(line, body)
        head = await self.reader.readuntil(b"\r\n\r\n")
        size = int(head.split(b"content-length: ")[1].split(b"\r")[0])
        return json.loads(await self.reader.readexactly(size))


async def over_bus(client, _, plan):
    return (await (await client.submit(plan=plan)).result()).answer


async def post_then_get(_, http, plan):
    run = await http.call("POST /v1/runs", json.dumps({"plan": plan}))
    return (await http.call(f"GET /v1/runs/{run['id']}?wait=60"))["answer"]


async def post_and_wait(_, http, plan):
    return (await http.call("POST /v1/runs?wait=60", json.dumps({"plan": plan})))["answer"]


def cpu_s(process):
    return sum(process.cpu_times()[:2])


async def rate(way, client, connections, plan, gateway):
    async def keep_going(http):
        count = 0
        while time.perf_counter() < start + SECONDS:
            assert await way(client, http, plan) == "hello"
            count += 1
        return count

    start, before = time.perf_counter(), cpu_s(gateway)
    runs = sum(await asyncio.gather(*map(keep_going, connections)))
    return runs / (time.perf_counter() - start), (cpu_s(gateway) - before) / runs


async def throughput(settings, client, gateway):
    connections = [await Connection().open(settings) for _ in range(IN_FLIGHT)]
    for length in (1, 5):
        seen = {way: [] for way in (over_bus, post_then_get, post_and_wait)}
        for _ in range(ROUNDS):
            for way, figures in seen.items():
                figures.append(await rate(way, client, connections, chain(length), gateway))
        medians = {way: [*map(statistics.median, zip(*f, strict=True))] for way, f in seen.items()}
        for way, (per_s, cpu) in medians.items():
            print(
                f"{length} steps, {way.__name__:14} {per_s:6.0f} runs/s "
                f"{per_s / medians[over_bus][0]:5.0%}, gateway {cpu * 1e6:4.0f} µs a run"
            )


async def streams(settings, client, gateway):
    runs = await asyncio.gather(*(client.submit(plan=chain(1, "user")) for _ in range(STREAMS)))
    await asyncio.gather(*(run.wait() for run in runs))
    memory, connections = gateway.memory_info().rss, []
    for run in runs:
        connections.append(http := await Connection().open(settings))
        http.send(f"GET /v1/runs/{run.id}/events")
        await http.reader.readuntil(b"question.asked")
    before = cpu_s(gateway)
    await asyncio.sleep(12)
    print(
        f"{STREAMS:,} idle streams: {(cpu_s(gateway) - before) / 12:.1%} of a core, "
        f"{(gateway.memory_info().rss - memory) / 1e6:.0f} MB"
    )
    await asyncio.gather(*(run.answer("hello") for run in runs))
    await asyncio.gather(*(http.reader.readuntil(b"run.ended") for http in connections))


async def main():
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 10_000), most))
    with Nats() as nats, Postgres(fsync=True) as postgres, tempfile.TemporaryDirectory() as folder:
        settings = fresh_settings(nats.url, folder, database_url=postgres.create_database())
        (agents := Path(folder, "echo.py")).write_text(AGENT)
        async with Processes(settings, [agents]) as processes, Client(settings) as client:
            await processes.start("executor", "hub", "worker", "gateway")
            await until(client.agents)
            gateway = psutil.Process(processes["gateway"].pid)
            await throughput(settings, client, gateway)
            await streams(settings, client, gateway)


if __name__ == "__main__":
    uvloop.run(main())
