"""Lists, filters and details over HTTP, with 1,000 and 100,000 stored runs.

`python -m tests.bench.listing`. The gateway is a process of its own. Times are medians.
"""

import asyncio
import random
import statistics
import tempfile
import time

from msgspec.structs import replace
from sqlalchemy import insert

from dure.events import facts as f
from dure.events.base import encode
from dure.events.commands import Submission
from dure.events.plans import PlanStep
from dure.events.values import Result
from dure.store.db import open_store
from dure.store.tables import journal
from tests.support.history import START, run_row, step_row, store_rows
from tests.support.processes import Processes
from tests.support.servers import Nats, Postgres
from tests.support.stack import fresh_settings, gateway_client

SIZES = (1_000, 100_000)
ROUNDS = 41
VERBS = ("Summarise", "Translate", "Review", "Draft", "Check", "Plan", "Compare", "Send")
THINGS = ("invoice", "contract", "roadmap", "ticket", "report", "budget", "memo", "order")


def journal_row(run, agents):
    specs = tuple(PlanStep(f"s{n}", name, after=()) for n, name in enumerate(agents))
    facts = [f.RunAccepted(run["principal"], Submission(run["request"]), 0, "0" * 55)]
    facts.append(f.PlanAdopted(specs))
    for step in specs:
        facts.append(f.StepRequested(step.id, step.agent, 1))
        facts.append(f.StepAcknowledged(step.id, "w", "t", run["created_at"]))
        facts += [f.StepStarted(step.id), f.StepDone(step.id, Result("An output."))]
    facts.append(f.RunEnded(run["status"], "An answer."))
    stamps = {"run": run["id"], "at": run["created_at"]}
    stamped = [replace(fact, seq=seq, **stamps) for seq, fact in enumerate(facts, 1)]
    return {"run_id": run["id"], "seq": len(facts), "facts": encode(stamped)}


async def fill(settings, size):
    chance = random.Random(size)
    async with open_store(settings) as store:
        for start in range(0, size, 1_000):
            runs, steps, journals = [], [], []
            for number in range(start, start + 1_000):
                run = run_row(
                    number,
                    principal=f"team{chance.randrange(8)}",
                    status="failed" if chance.random() < 0.06 else "completed",
                    request=f"{chance.choice(VERBS)} the {chance.choice(THINGS)} no{number}x",
                )
                agents = [f"agent{n}" for n in chance.sample(range(30), 3)]
                runs.append(run)
                steps += [step_row(run, f"s{n}", name) for n, name in enumerate(agents)]
                journals.append(journal_row(run, agents))
            await store_rows(store, runs, steps)
            async with store.write() as connection:
                await connection.execute(insert(journal), journals)
        if store.postgres:  # As autovacuum does within a minute.
            async with store.write() as connection:
                await connection.exec_driver_sql("ANALYZE")


def paths(size):
    middle, at = run_row(size // 2)["id"], START + size // 2
    return {
        "list": "/v1/runs",
        "a page half way": f"/v1/runs?cursor={at}_{middle}",
        "by status": "/v1/runs?status=failed",
        "by a status none has": "/v1/runs?status=canceled",
        "by agent": "/v1/runs?agent=agent7",
        "by principal": "/v1/runs?principal=team3",
        "by principal and a status none has": "/v1/runs?principal=team3&status=canceled",
        "by agent and a status none has": "/v1/runs?agent=agent7&status=canceled",
        "by time": f"/v1/runs?since={at}&until={at + 200}",
        "by a common word": "/v1/runs?text=invoice",
        "by a word one run has": f"/v1/runs?text=no{size // 2}x",
        "by id": f"/v1/runs?text={middle[:8]}",
        "detail": f"/v1/runs/{middle}",
        "inbox": "/v1/inbox",
        "console list": "/",
        "console detail": f"/runs/{middle}",
    }


async def timed(http, path):
    start = time.perf_counter()
    (await http.get(path)).raise_for_status()
    return (time.perf_counter() - start) * 1000


async def compare(small, large):
    """The two stores take turns, so that whatever else the machine does slows both."""
    for settings, size in zip((small, large), SIZES, strict=True):
        await fill(settings, size)
    async with (
        Processes(small) as one,
        Processes(large) as other,
        gateway_client(small) as few,
        gateway_client(large) as many,
    ):
        await asyncio.gather(one.start("gateway"), other.start("gateway"))
        for (name, first), second in zip(
            paths(SIZES[0]).items(), paths(SIZES[1]).values(), strict=True
        ):
            pairs = [(await timed(few, first), await timed(many, second)) for _ in range(ROUNDS)]
            a, b = map(statistics.median, zip(*pairs, strict=True))
            print(f"  {name:36} {a:6.1f} ms {b:6.1f} ms {b / a:5.2f}×", flush=True)


async def main():
    with Nats() as nats, Postgres() as postgres, tempfile.TemporaryDirectory() as folder:
        for kind, url in [("SQLite", lambda: None), ("PostgreSQL", postgres.create_database)]:
            print(f"{kind}: {SIZES[0]:,} runs, {SIZES[1]:,} runs", flush=True)
            await compare(
                *(
                    fresh_settings(nats.url, f"{folder}/{kind}{n}", database_url=url())
                    for n in SIZES
                )
            )


if __name__ == "__main__":
    asyncio.run(main())
