"""`python -m tests.sim --seeds N [--first SEED]`. A failing seed prints its journals."""

import argparse
import logging
import sys
import traceback
from collections import Counter

from tests.sim.world import World

parser = argparse.ArgumentParser()
parser.add_argument("--seeds", type=int, default=10_000)
parser.add_argument("--first", type=int, default=0)
options = parser.parse_args()
logging.disable()

endings, facts = Counter(), Counter()
for seed in range(options.first, options.first + options.seeds):
    world = World(seed)
    try:
        world.run()
    except Exception:
        for journal in world.database.journals.values():
            print(*journal, sep="\n", end="\n\n")
        traceback.print_exc()
        sys.exit(f"Seed {seed} failed, with {world.faults}.")
    for name, journal in world.database.journals.items():
        endings[str(world.ended.get(name, "waiting for a person"))] += 1
        facts.update(type(fact).__name__ for fact in journal)
print(f"{options.seeds:,} seeds passed, with {facts.total():,} facts of {len(facts)} kinds.")
print(f"Runs: {dict(endings)}")
