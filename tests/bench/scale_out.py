"""More workers on a load that waits, and what more executors cost."""

import time

from tests.bench import shapes
from tests.bench.with_dure import (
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


async def executors(nats, postgres):
    for count in (1, 2, 4):
        async with deployment(nats, postgres, "hub", "worker", *["executor"] * count) as dure:
            run = over_the_bus(dure.client)
            parts = {name: dure.processes.replicas(name) for name in ("executor", "worker")}
            parts |= {"postgres": [postgres], "nats": [nats]}
            await keep_busy(run, "finance", 400, 2)
            for load in (("finance", 400, 20), ("fan500", 1, 40)):
                cpu = await cpu_per_step(parts, lambda run=run, load=load: keep_busy(run, *load))
                print(f"{count} executors, {load[1]} × {load[0]}: µs of CPU a step {cpu}")
