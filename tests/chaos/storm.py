"""Runs flow while services, NATS and PostgreSQL are killed, frozen, restarted and wiped."""

import asyncio
import time
from collections import Counter
from contextlib import suppress
from itertools import cycle, islice
from random import Random

from dure.events import facts as f
from dure.events.errors import Conflict, Unavailable
from dure.store.db import open_store
from dure.store.runs import read_journal
from tests.chaos.rig import Results, rig, step
from tests.support.servers import NatsCluster
from tests.support.waiting import until

SERVICES = ("executor", "worker", "hub", "classifier", "planner", "finalizer", "gateway")
SERVICE_FAULTS = [
    f"{how} {name}" for name in (*SERVICES, "executor", "worker") for how in ("kill", "freeze")
]
SERVER_FAULTS = ["restart nats", "restart postgres", "wipe nats"]


def submission(random):
    if random.random() < 0.1:
        return {"text": "Count the widgets in the warehouse"}
    seconds = [random.choice([0, 0, 0.3, 1.5]) for _ in range(4)]
    steps = [
        step("a", "count", seconds[0]),
        step("b", "count", seconds[1], scope=f"shelf-{random.randrange(200)}"),
        step("c", "charge", seconds[2], after=["a"]),
        step("d", "count", seconds[3], after=["b"] if random.random() < 0.3 else ["b", "c"]),
    ]
    return {"plan": {"steps": steps}}


class Storm:
    def __init__(self, nats, postgres, world, seed):
        self.nats, self.postgres, self.world = nats, postgres, world
        self.random = Random(seed)
        self.accepted, self.statuses, self.unknown = {}, {}, 0

    async def strike(self, fault):
        how, name = fault.split()
        if name == "postgres":
            await asyncio.to_thread(self.postgres.restart)
        elif how == "lose":
            self.random.choice(self.nats.nodes).kill()
            await asyncio.sleep(self.world.settings.lease_s * 1.5)
        elif name == "nats":
            await asyncio.to_thread(self.nats.wipe if how == "wipe" else self.nats.restart)
        elif how == "kill":
            await self.random.choice(self.world.processes.replicas(name)).restart()
        else:
            replica = self.random.choice(self.world.processes.replicas(name))
            replica.pause()
            await asyncio.sleep(self.world.settings.lease_s * self.random.choice([0.2, 0.5, 1.3]))
            replica.resume()

    async def call(self, name):
        """As a service would: sends the same id until it is accepted, then waits."""
        fields, run = submission(self.random), None
        while name not in self.statuses:
            with suppress(Unavailable, Conflict):
                run = self.accepted[name] = run or await self.world.client.submit(id=name, **fields)
                view = await run.wait()
                if view.status.ended:
                    self.statuses[name] = view.status
                for unknown in (one for one in view.steps if one.unknown):
                    await self.settle(run, unknown.id)

    async def settle(self, run, name):
        """The operator looks the outcome up, once a frozen worker would have woken."""
        await asyncio.sleep(self.world.settings.lease_s)
        await run.read()
        started = any(entry[:2] == [run.id, name] for entry in self.world.effects())
        await run.resolve(name, "done" if started else "retry", name)
        self.unknown += 1

    async def blow(self, runs, faults):
        calls = []
        for number, fault in enumerate(faults, 1):
            while len(calls) < runs * (number - 0.5) / len(faults):
                calls.append(asyncio.create_task(self.call(f"run-{len(calls)}")))
                await asyncio.sleep(0.02)
            striking = asyncio.create_task(self.strike(fault))
            while len(calls) < runs * number / len(faults):
                calls.append(asyncio.create_task(self.call(f"run-{len(calls)}")))
                await asyncio.sleep(0.05)
            await striking
        done, waiting = await asyncio.wait(calls, timeout=150)
        for call in waiting:
            call.cancel()
        for call in done:
            call.result()

    async def count(self):
        effects, recorded = self.world.effects(), {}
        async with open_store(self.world.settings) as store:
            for run in self.accepted.values():
                done = (
                    fact
                    for fact in await read_journal(store, run.id)
                    if isinstance(fact, f.StepDone)
                )
                recorded |= {(run.id, fact.step): fact.at for fact in done}
        charges = Counter((run, name) for run, name, agent, _ in effects if agent == "charge")
        results, ids = Results(self.world.client), {run.id for run in self.accepted.values()}

        async def all_delivered():
            return ids <= (await results.read()).keys()

        with suppress(TimeoutError):
            await until(all_delivered, 60)
        return {
            "lost or stuck": sum(self.statuses.get(name) != "completed" for name in self.accepted),
            "results missing": len(ids - results.runs.keys()),
            "recorded steps run again": sum(
                at > recorded.get((run, name), time.time()) for run, name, _, at in effects
            ),
            "second starts of a non-repeatable step": sum(charges.values()) - len(charges),
        }


def schedule(kinds, count, seed):
    faults = list(islice(cycle(kinds), count))
    Random(seed).shuffle(faults)
    return faults


async def storm(nats, postgres, runs, faults, seed=0, **settings):
    """Returns what was done, and the counts that must be zero."""
    if isinstance(nats, NatsCluster):
        settings["stream_replicas"] = 3
    async with rig(nats, postgres, *SERVICES, "executor", "worker", **settings) as world:
        weather = Storm(nats, postgres, world, seed)
        await weather.blow(runs, faults)
        broken = await weather.count()
        for name, run in weather.accepted.items():
            if weather.statuses.get(name) != "completed":
                print(name, await run.read())
        done = {
            "accepted": len(weather.accepted),
            "faults": len(faults),
            "steps started": len(world.effects()),
            "unknown outcomes settled": weather.unknown,
        }
        assert all(replica.alive for replica in world.processes.all), "a service ended by itself"
        return done, broken
