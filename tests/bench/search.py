"""Search over 10,000 cards against embedding the query alone: `python -m tests.bench.search`.

The cards are generated. The hub is a process of its own, on SQLite, with the default model.
Each query is embedded alone, searched in this process and searched over the bus, in turn, so that
a busy machine slows all three alike. `--data DIR` keeps the store, and so the embeddings.
"""

import argparse
import asyncio
import itertools
import random
import sqlite3
import tempfile
import time
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from dure.bus import open_bus
from dure.events.cards import Card
from dure.events.hub import SearchAgents
from dure.hub.indexer import Indexer
from dure.settings import Settings
from dure.store.agents import listings_after
from dure.store.db import open_store
from tests.support.hub import announce, names, search
from tests.support.processes import Processes
from tests.support.servers import Nats
from tests.support.stack import fresh_settings
from tests.support.waiting import until

VERBS = "find create cancel summarise translate check compare schedule export approve"
THINGS = """invoices contracts shipments tickets bookings payments reports meetings orders claims
licences surveys inspections budgets refunds permits quotes audits rosters samples leases grants
recipes prescriptions warranties"""
PLACES = """hospital school airline bank farm factory museum hotel library theatre mine port court
bakery gym zoo vineyard railway pharmacy studio laboratory warehouse garage newspaper charity
stadium casino brewery nursery embassy prison ferry orchestra quarry clinic university supermarket
restaurant observatory campsite"""
QUERIES = 300
SHAPES = {
    "short": (1, "{} the {} of our {}"),
    "one sentence": (1, "Could you please {} last month's {} for the {} in Lisbon before Friday?"),
    "three tasks": (3, "I need to {} the open {} of the {}."),
}


def jobs():
    return list(itertools.product(VERBS.split(), THINGS.split(), PLACES.split()))


def card(verb, thing, place):
    description = f"Can {verb} {thing} for a {place}, given a date range and a customer."
    return Card(f"{verb}-{place}-{thing}", description, tags=(place, thing))


async def timed(work):
    start = time.perf_counter()
    await work
    return time.perf_counter() - start


async def complete(bus):
    async def embedded():
        return (await search(bus, "invoices")).note is None or await asyncio.sleep(0.25)

    await until(embedded, 1_800)


async def local_index(settings, store):
    indexer = Indexer(settings, store)
    async with store.read() as connection:
        for _, name, listing in await listings_after(connection, 0):
            indexer.note(name, listing)
    await indexer.load_model()
    await indexer.work()
    while indexer.index.unembedded:
        await indexer.work()
    return indexer.index


async def latencies(bus, index):
    pick, every = random.Random(1), jobs()
    print(f"{'p95 ms':14}{'embed':>8}{'search':>8}{'ratio':>7}{'on bus':>8}{'ratio':>7}")
    for name, (count, shape) in SHAPES.items():
        rows = []
        for _ in range(QUERIES):
            text = " ".join(shape.format(*job) for job in pick.sample(every, count))
            embed = await timed(index.embedder.embed([text]))
            here = await timed(index.search(SearchAgents(text)))
            rows.append((embed, here, await timed(search(bus, text))))
        embed, here, there = np.percentile(rows, 95, axis=0) * 1000
        print(
            f"{name:14}{embed:8.2f}{here:8.2f}{here / embed:7.2f}{there:8.2f}{there / embed:7.2f}"
        )


def count_embeddings_from_now(settings):
    """Returns a function that counts the cards whose vectors were written since."""
    db = sqlite3.connect(settings.data_dir / f"{settings.namespace}.db", timeout=60)
    db.executescript(
        "CREATE TABLE IF NOT EXISTS embedded (name); DELETE FROM embedded;"
        "CREATE TRIGGER IF NOT EXISTS counted BEFORE INSERT ON agent_vectors "
        "BEGIN INSERT INTO embedded VALUES (new.name); END"
    )
    return lambda: db.execute("SELECT count(*) FROM embedded").fetchone()[0]


async def register(bus, cards):
    for start in range(0, len(cards), 500):
        await asyncio.gather(
            *(announce(bus, it, online=False) for it in cards[start : start + 500])
        )


async def measure(settings):
    cards = [card(*job) for job in jobs()]
    async with Processes(settings) as processes:
        await processes.start("hub")
        async with open_bus(settings) as bus:
            print(f"{len(cards):,} cards registered in {await timed(register(bus, cards)):.1f} s")
            print(f"embedded after another {await timed(complete(bus)):.1f} s")
    embedded = count_embeddings_from_now(settings)
    async with Processes(settings) as processes, open_bus(settings) as bus:
        print(f"restart: ready in {await timed(processes.start('hub')):.1f} s")
        print(f"restart: full search after another {await timed(complete(bus)):.1f} s")
        print(f"restart: {embedded()} cards embedded")
        new = Card(f"apiarist-{time.time_ns()}", "Looks after beehives.")
        start = time.perf_counter()
        await announce(bus, new, online=False)
        assert (
            names(await search(bus, "who knows about honey?", diverse=False))[0][:8] == "apiarist"
        )
        print(f"a new card is found by meaning in {time.perf_counter() - start:.3f} s")
        print(f"it cost {embedded()} embedding")
        async with open_store(settings) as store:
            await latencies(bus, await local_index(settings, store))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    with Nats() as nats, tempfile.TemporaryDirectory() as scratch:
        settings = fresh_settings(nats.url, parser.parse_args().data or scratch, namespace="bench")
        asyncio.run(measure(replace(settings, embedding_model=Settings().embedding_model)))


if __name__ == "__main__":
    main()
