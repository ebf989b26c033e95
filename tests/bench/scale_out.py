"""More workers on a load that waits, and what more executors cost."""

import time
from collections import defaultdict
from contextlib import AsyncExitStack
from functools import partial
from statistics import median

from tests.bench import shapes
from tests.bench.with_dure import (
    at_rest,
    cpu_per_step,
    deployment,
    keep_busy,
    outputs,
    over_the_bus,
    plan_of,
)

SLOTS = 16
WAIT_S = 0.2


async def workers(nats, postgres):
    plan, one = plan_of([shapes.Step(f"s{n}", seconds=WAIT_S) for n in range(800)]), None
    for count in (1, 2, 4):
        async with deployment(
            nats, postgres, "hub", "executor", *["worker"] * count, worker_slots=SLOTS
        ) as dure:
            started = time.perf_counter()
            steps = outputs(await (await dure.client.submit(plan=plan)).result())
            rate = steps / (time.perf_counter() - started)
        one = one or rate
        print(f"{count} workers of {SLOTS} slots: {rate:.0f} steps/s, {rate / one:.2f}×")


async def executors(nats, postgres, rounds=7):
    """The deployments take turns, and each figure is the median of its rounds."""
    async with AsyncExitStack() as stack:
        deployed = {
            count: await stack.enter_async_context(
                deployment(nats, postgres, "hub", "worker", *["executor"] * count)
            )
            for count in (1, 2, 4)
        }
        busy = [one for dure in deployed.values() for one in dure.processes.all]
        for load in (("finance", 400, 6), ("fan500", 1, 15)):
            seen = defaultdict(list)
            for count, dure in [*deployed.items()] * rounds:
                parts = {name: dure.processes.replicas(name) for name in ("executor", "worker")}
                parts |= {"postgres": [postgres], "nats": [nats]}
                await at_rest(busy)
                work = partial(keep_busy, over_the_bus(dure.client), *load)
                seen[count].append(await cpu_per_step(parts, work))
            for count, each in seen.items():
                cpu = {part: median(one[part] for one in each) for part in each[0]}
                print(f"{count} executors, {load[1]} × {load[0]}: µs of CPU a step {cpu}")
