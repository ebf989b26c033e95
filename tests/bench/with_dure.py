"""Dure as shipped, each service a process of its own, and the ways to call it."""

import asyncio
import json
import subprocess
import tempfile
import time
from contextlib import asynccontextmanager
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import psutil

from dure.events.base import encode
from dure.events.plans import Plan, PlanStep
from dure.sdk import Client
from dure.settings import Settings
from tests.bench.raw_http import Connection
from tests.bench.shapes import OUTPUT, SHAPES
from tests.support.processes import DURE, Processes, environment
from tests.support.servers import free_port
from tests.support.stack import fresh_settings

AGENTS = Path(__file__).with_name("agents.py")


def plan_of(steps, agent="work"):
    """Each step has an input of its own, so that none can share another's result."""
    planned = (
        PlanStep(s.name, agent, input={"seconds": s.seconds, "step": s.name}, after=s.after)
        for s in steps
    )
    return Plan(tuple(planned), f"{{{{{steps[-1].name}.output}}}}")


@cache
def _plan(shape):
    return plan_of(SHAPES[shape])


def outputs(view):
    assert (view.status, view.answer) == ("completed", OUTPUT), view
    return sum(step.output == OUTPUT for step in view.steps)


def over_the_bus(client):
    async def run(shape):
        return outputs(await (await client.submit(plan=_plan(shape))).result())

    return run


def over_http(settings):
    """`POST /v1/runs`, then `GET /v1/runs/{id}?wait`, on connections that are kept open."""
    idle, body = [], cache(lambda shape: encode({"plan": _plan(shape)}).decode())

    async def run(shape):
        while idle and idle[-1].reader.at_eof():  # The gateway closes those that stood idle.
            idle.pop().writer.close()
        http = idle.pop() if idle else await Connection().open(settings)
        accepted = await http.call("POST /v1/runs", body(shape))
        ended = await http.call(f"GET /v1/runs/{accepted['id']}?wait=60")
        idle.append(http)
        assert ended["answer"] == OUTPUT, ended
        return sum(step["output"] == OUTPUT for step in ended["steps"])

    return run


@asynccontextmanager
async def deployment(nats, postgres, *services, environment=None, **changes):
    """With no names, one of every service."""
    with tempfile.TemporaryDirectory(prefix="dure-bench-") as folder:
        settings = fresh_settings(
            nats.url, folder, database_url=postgres.create_database(), **changes
        )
        async with Processes(settings, [AGENTS], **environment or {}) as processes:
            await processes.start(*services)
            await at_rest(processes.all)
            async with Client(settings) as client:
                yield SimpleNamespace(settings=settings, processes=processes, client=client)


async def at_rest(servers):
    """Services go on loading after they are ready, and go on learning after a load."""
    used = 0.0
    while (now := sum(map(cpu_s, servers))) - used > 0.05:
        used = now
        await asyncio.sleep(0.5)


@asynccontextmanager
async def dure_up():
    """`dure up`, on SQLite and its own nats-server."""
    with tempfile.TemporaryDirectory(prefix="dure-bench-") as folder:
        command = [*DURE, "up", "--agents", AGENTS, "--port", str(free_port())]
        env = environment(DURE_DATA=folder, DURE_EMBEDDING_MODEL="none")
        with subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as process:
            try:
                assert b"ready" in process.stdout.readline()
                running = json.loads(Path(folder, "running.json").read_text())
                async with Client(Settings(nats_url=running["nats_url"])) as client:
                    yield SimpleNamespace(pid=process.pid, client=client)
            finally:
                process.terminate()


def cpu_s(server):
    """Of a process and its children, those that have ended included."""
    parent = psutil.Process(server.pid)
    return sum(parent.cpu_times()[:4]) + sum(sum(one.cpu_times()[:2]) for one in parent.children())


async def cpu_per_step(parts, load):
    """Microseconds for each named group of processes, over `load()`, which returns its steps."""

    def used():
        return {name: sum(map(cpu_s, group)) for name, group in parts.items()} | {
            "caller": time.process_time()
        }

    before = used()
    steps = await load()
    return {name: round((seconds - before[name]) / steps * 1e6) for name, seconds in used().items()}


async def keep_busy(run, shape, in_flight, times):
    """Returns the steps that were run."""

    async def caller():
        return sum([await run(shape) for _ in range(times)])

    return sum(await asyncio.gather(*(caller() for _ in range(in_flight))))
