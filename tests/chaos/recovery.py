"""How soon work resumes, with default settings."""

import asyncio
import time
from itertools import pairwise

from dure.events import facts as f
from tests.chaos.rig import rig, step
from tests.support.plans import facts
from tests.support.waiting import until


async def _longest_pause(world, runs, since):
    """The most that any run went without starting a step, after the fault."""
    assert {(await run.result()).status for run in runs} == {"completed"}
    starts = {run.id: [since] for run in runs}
    for run, _, _, at in world.effects():
        if run in starts and at > since:
            starts[run].append(at)
    return max(later - earlier for times in starts.values() for earlier, later in pairwise(times))


async def resumes_after(nats, postgres, service, how):
    """Seconds, for the worst of 100 runs, when one of two replicas is killed or frozen."""
    async with rig(nats, postgres, "hub", "executor", "executor", "worker", "worker") as world:
        chain = [step(f"s{n}", "count", 0.2) for n in range(25)]
        runs = await asyncio.gather(
            *(world.client.submit(plan={"steps": chain}) for _ in range(100))
        )
        await until(lambda: len(world.effects()) > 800)
        getattr(world.processes[service], how)()
        return await _longest_pause(world, runs, time.time())


async def outlasts_leases(nats, postgres, leases=10, **settings):
    """A long step, and an executor outage of two leases in it. Returns how often it started."""
    async with rig(nats, postgres, "hub", "executor", "worker", **settings) as world:
        lease_s = world.settings.lease_s
        steps = [step(agent, agent, leases * lease_s, after=[]) for agent in ("count", "charge")]
        run = await world.client.submit(plan={"steps": steps, "answer": "done"})

        async def both_working():
            return len(await facts(run, f.StepStarted)) == 2

        await until(both_working)
        world.processes["executor"].kill()
        await asyncio.sleep(2 * lease_s)
        await world.processes["executor"].start()
        assert (await run.wait()).status == "completed"
        assert not await facts(run, f.StepRetried | f.StepBlocked)
        return len(world.effects()) / len(steps)
