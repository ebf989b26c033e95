"""What size and time cost: large plans, a full store, blocked runs, and a long load."""

import asyncio
import resource
import time
from statistics import median

import psutil

from dure.events.plans import Plan, PlanStep
from tests.bench import shapes
from tests.bench.features import one
from tests.bench.raw_http import Connection
from tests.bench.with_dure import cpu_s, deployment, keep_busy, outputs, over_the_bus, plan_of


def memory_mb(dure):
    """Without pages of files, which the system drops and reads again as it likes."""
    used = {one.name: psutil.Process(one.pid).memory_info() for one in dure.processes.all}
    return {name: round((it.rss - getattr(it, "shared", 0)) / 1e6) for name, it in used.items()}


STREAMS = 1_000


async def _us_per_step(client, steps):
    plan, times = plan_of(steps), []
    for _ in range(3):
        started = time.perf_counter()
        assert outputs(await (await client.submit(plan=plan)).result()) == len(steps)
        times.append((time.perf_counter() - started) / len(steps))
    return round(median(times) * 1e6)


async def large_plans(nats, postgres):
    async with deployment(nats, postgres) as dure:
        for shape in (shapes.fan, shapes.chain):
            small, large = [await _us_per_step(dure.client, shape(size)) for size in (500, 5_000)]
            print(f"{shape.__name__}: {small} µs a step at 500, {large} at 5,000")


async def blocked_runs(nats, postgres):
    async with deployment(nats, postgres) as dure:

        async def block(_):
            run = await dure.client.submit(plan=Plan((PlanStep("ask", "asker"),)))
            assert (await run.wait()).status == "blocked"
            return 1

        await keep_busy(over_the_bus(dure.client), "finance", 100, 5)
        before = sum(memory_mb(dure).values())
        runs = await keep_busy(block, None, 100, 100)
        await asyncio.sleep(10)
        busy_s = sum(map(cpu_s, dure.processes.all))
        await asyncio.sleep(30)
        idle = (sum(map(cpu_s, dure.processes.all)) - busy_s) / 30
        grown = sum(memory_mb(dure).values()) - before
        print(
            f"{runs:,} blocked runs: {grown} MB more, and {idle:.1%} of a core, over all services"
        )


async def long_load(nats, postgres, minutes=10):
    """The store fills as it goes, so the later minutes show what stored runs cost."""
    async with deployment(nats, postgres) as dure:
        run, stored = over_the_bus(dure.client), 0
        for minute in range(1, minutes + 1):
            rate = await shapes.steps_per_second(run, shapes.IN_FLIGHT, 60)
            stored += rate * 60 // len(shapes.FINANCE)
            print(
                f"minute {minute}: {rate} steps/s, {stored:,} runs stored, MB {memory_mb(dure)}",
                flush=True,
            )


async def event_streams(nats, postgres):
    """What open streams cost while their runs wait, and how soon all hear that theirs ended."""
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 10_000), most))
    async with deployment(nats, postgres) as dure:
        gateway = dure.processes["gateway"]
        plan, memory = one("asker"), psutil.Process(gateway.pid).memory_info
        runs = await asyncio.gather(*(dure.client.submit(plan=plan) for _ in range(STREAMS)))
        await asyncio.gather(*(run.wait() for run in runs))

        async def follow(run):
            http = await Connection().open(dure.settings)
            http.send(f"GET /v1/runs/{run.id}/events")
            await http.reader.readuntil(b"question.asked")
            return http

        before, started = memory().rss, time.perf_counter()
        streams = await asyncio.gather(*map(follow, runs))
        print(f"{STREAMS:,} streams open in {time.perf_counter() - started:.1f} s")
        used_s = cpu_s(gateway)
        await asyncio.sleep(12)
        idle = (cpu_s(gateway) - used_s) / 12
        print(f"idle: {idle:.1%} of a core, {(memory().rss - before) / 1e6:.0f} MB")
        started = time.perf_counter()
        await asyncio.gather(*(run.answer("savings") for run in runs))
        await asyncio.gather(*(http.reader.readuntil(b"run.ended") for http in streams))
        print(
            f"answered, and every stream told of the end, in {time.perf_counter() - started:.1f} s"
        )
