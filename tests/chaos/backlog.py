"""A backlog is not multiplied, and a caller that was away gets every result."""

import asyncio

from tests.chaos.rig import Results, rig, step
from tests.support.waiting import until


async def backlog_on_the_bus(nats, postgres, steps):
    """The most requests that wait at once, while executors restart and send them all again."""
    async with rig(nats, postgres, "hub", "executor", "worker", worker_slots=1) as world:
        bus, sizes = world.client.bus, []
        slow = {
            "id": "all",
            "agent": "count",
            "for_each": list(range(steps)),
            "input": {"seconds": 600, "n": "{{item}}"},
        }

        async def offered(times):
            """Whether the executor has sent this many requests for each step."""
            sizes.append(
                (await bus.jetstream.stream_info(bus.subjects.stream("work"))).state.messages
            )
            return sent[0] >= times * (steps - 2)

        async def count(_):
            sent[0] += 1

        sent = [0]
        async with bus.subscribed(bus.subjects.work("count", "*", "*"), count):
            await world.client.submit(plan={"steps": [slow]})
            await until(lambda: offered(1), 120)
            await world.processes["executor"].restart()
            await until(lambda: offered(3), 120)
        other = await world.client.submit(plan={"steps": [step("other", "charge", 0)]})
        assert (await other.result()).status == "completed", "a slow agent held up another"
        return max(sizes)


async def results_after_a_wipe(nats, postgres, runs):
    """How many results a caller gets that was away while they finished and the bus was wiped."""
    async with rig(nats, postgres, "hub", "executor", "worker") as world:
        results, ids = Results(world.client), set()
        await results.read()

        async def call(count):
            for _ in range(count):
                run = await world.client.submit(plan={"steps": [step("a", "count", 0)]})
                ids.add((await run.result()).id)

        await asyncio.gather(*(call(runs // 100) for _ in range(50)))
        await asyncio.to_thread(nats.wipe)
        await asyncio.gather(*(call(runs // 100) for _ in range(50)))

        async def all_there():
            return ids <= (await results.read()).keys()

        await until(all_there, 180)
        return len(ids & results.runs.keys())
