"""How often the planner starts an agent unasked when a quarter of the catalogue is missing.

python -m tests.bench.abstention DIR [SEEDS]

DIR has `cards.jsonl` and `queries.jsonl`, as for `dure eval search`. No chat model is used.
"""

import asyncio
import random
import sys
from collections import Counter
from pathlib import Path

from dure.cli.jsonl import read_jsonl
from dure.events.cards import Card
from dure.events.stages import PlanTask, Proposal
from dure.planner.brief import Brief
from dure.planner.catalog import Catalog
from dure.planner.evaluation import Offline
from dure.planner.request import plan_request
from dure.search.local import open_index
from dure.settings import load_settings


async def count(cards, queries):
    counts, names = Counter(), {card.name for card in cards}
    async with open_index(load_settings(), cards) as index:
        for row in queries:
            kind = "servable" if names.intersection(row["relevant"]) else "unservable"
            outcome = await plan_request(Brief(PlanTask(row["query"]), Catalog(Offline(index))))
            counts[kind] += 1
            if isinstance(outcome, Proposal) and outcome.plan:
                counts[f"{kind} started"] += 1
                counts["right"] += all(s.agent in row["relevant"] for s in outcome.plan.steps)
    return counts


def show(label, counts):
    print(
        f"{label:8} unservable started {counts['unservable started'] / counts['unservable']:.1%}"
        f"   servable started {counts['servable started'] / counts['servable']:.1%}"
        f"   of those right {counts['right'] / counts['servable started']:.1%}"
    )


async def main(folder, seeds):
    cards = read_jsonl(folder / "cards.jsonl", Card)
    queries = read_jsonl(folder / "queries.jsonl", dict)
    total = Counter()
    for seed in range(seeds):
        counts = await count(random.Random(seed).sample(cards, len(cards) * 3 // 4), queries)
        show(f"seed {seed}", counts)
        total += counts
    show("all", total)


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 10))
