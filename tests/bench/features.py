"""Each feature through the SDK: its time alone, and its rate with many in flight."""

import os
from itertools import count

from dure.events.plans import Plan, PlanStep
from dure.settings import Settings
from tests.bench import shapes
from tests.bench.with_dure import at_rest, deployment, plan_of
from tests.bench.wording import forecasts, question

TURNS = 200


def one(agent):
    return Plan((PlanStep("a", agent),))


async def _actions(client):
    """Each with how many to have in flight."""
    file, numbers = await client.upload(os.urandom(10**7)), count()
    finance, fan = (plan_of(steps, "once") for steps in (shapes.FINANCE, shapes.fan(500)))

    async def finish(text=None, **fields):
        view = await (await client.submit(text, **fields)).result()
        assert view.status == "completed" and view.steps, view

    async def answer():
        run = await client.submit(plan=one("asker"))
        await run.wait()
        await run.answer("savings")
        assert (await run.result()).answer == shapes.OUTPUT

    async def download():
        assert sum([len(chunk) async for chunk in client.download(file)]) == file.size

    return {
        "finance, no agent repeatable": (lambda: finish(plan=finance), 50),
        "fan500, no agent repeatable": (lambda: finish(plan=fan), 4),
        "a question and its answer": (answer, 50),
        "five delegates": (lambda: finish(plan=one("boss")), 50),
        "a 1 MB output": (lambda: finish(plan=one("large")), 4),
        "a 10 MB upload": (lambda: client.upload(os.urandom(10**7)), 4),
        "a 10 MB download": (download, 4),
        "a request in plain language": (lambda: finish(question()), 50),
        "one of three clauses": (lambda: finish(forecasts(3)), 50),
        "a message in a conversation": (
            lambda: finish(question(), conversation_id=f"c{next(numbers) % 50}"),
            50,
        ),
    }


async def _long_conversation(client):
    async def say():
        assert (await (await client.send(question(), conversation_id="long")).result()).answer

    early, *_, late = [await shapes.typical_ms(say, 19) for _ in range(TURNS // 20)]
    print(f"{'its first and last 20 of 200 turns':40}{early:8.1f} ms{late:8.1f} ms")


async def features(nats, postgres):
    async with deployment(nats, postgres, embedding_model=Settings().embedding_model) as dure:
        for label, (action, in_flight) in (await _actions(dure.client)).items():
            alone = await shapes.typical_ms(action, 15)
            rate = await shapes.per_second(action, in_flight, shapes.LOAD_S)
            print(f"{label:40}{alone:8.1f} ms{rate:8.0f}/s with {in_flight} in flight", flush=True)
            await at_rest(dure.processes.all)
        await _long_conversation(dure.client)
