"""How requests are shared among three twins: `python -m tests.bench.twins [TRIALS]`.

They succeed 90, 50 and 10% of the time, and the best and the worst swap after 200 runs. Requests
in plain language go one at a time through every service, with the default embedding model.
"""

import asyncio
import logging
import random
import sys
import tempfile

from dure.sdk import Fail, Task, agent
from dure.settings import Settings
from tests.support.servers import Nats
from tests.support.stack import Stack, fresh_settings

CITIES = ("Oslo", "Seoul", "Lima", "Cairo", "Perth", "Quito", "Turin")
SERVICES = ("executor", "hub", "classifier", "planner", "finalizer")
RUNS = 200


def twin(name, rates, chance, tried):
    @agent(name=name, description="Gives the weather forecast for a city.", repeatable=True)
    async def handler(task: Task) -> str:
        tried.append(name)
        if chance.random() >= rates[name]:
            raise Fail("The barometer is stuck.")
        return "Sunny."

    return handler


async def shares(stack, rates, chance, tried):
    """The best twin's share of first attempts, in each half of the runs."""
    best, firsts = max(rates, key=rates.get), []
    for _ in range(RUNS):
        tried.clear()
        run = await stack.client.submit(
            f"What is the weather forecast for {chance.choice(CITIES)}?"
        )
        await run.result()
        firsts.append(tried[0] == best)
    return [f"{sum(half) / len(half):.0%}" for half in (firsts[: RUNS // 2], firsts[RUNS // 2 :])]


async def trial(settings, seed):
    chance, tried = random.Random(seed), []
    rates = dict(zip(("ash", "birch", "cedar"), chance.sample((0.9, 0.5, 0.1), 3), strict=True))
    async with Stack(settings, *SERVICES) as stack:
        await stack.host(*(twin(name, rates, chance, tried) for name in rates))
        before = await shares(stack, rates, chance, tried)
        rates.update({name: 1 - rate for name, rate in rates.items()})
        print(seed, *before, *await shares(stack, rates, chance, tried), sep="\t", flush=True)


def main():
    logging.disable(logging.WARNING)
    print("trial\t1-100\t101-200\tafter the swap: 1-100, 101-200")
    for seed in range(int(sys.argv[1]) if sys.argv[1:] else 5):
        with Nats() as nats, tempfile.TemporaryDirectory() as data:
            settings = fresh_settings(nats.url, data, embedding_model=Settings().embedding_model)
            asyncio.run(trial(settings, seed))


if __name__ == "__main__":
    main()
