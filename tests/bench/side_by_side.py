"""Dure and the peers on one PostgreSQL server. They take turns at each figure, seconds apart, so
that a change in the machine's speed reaches all of them."""

import asyncio
import subprocess
import sys
from collections import defaultdict
from contextlib import AsyncExitStack, ExitStack, contextmanager
from pathlib import Path
from statistics import median

from tests.bench import with_dure
from tests.bench.shapes import TIMES, figure
from tests.support.traces import Receiver

ROOT = Path(__file__).parents[2]
PEERS = ("langgraph", "dbos")
SKEWED_MS = 600


def peers_python():
    """The peers have an environment of their own."""
    folder = ROOT / ".venv-peers"
    subprocess.run(
        ["uv", "venv", "-q", "--allow-existing", "-p", sys.executable, folder], check=True
    )
    needs = Path(__file__).parent / "peers/requirements.txt"
    subprocess.run(
        ["uv", "pip", "install", "-q", "-p", folder / "bin/python", "-r", needs], check=True
    )
    return folder / "bin/python"


@contextmanager
def fresh_peers(python, postgres):
    """Two processes of each, on an empty database, so that no round slows their next."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": ROOT}
    with ExitStack() as stack:
        pairs = {name: [] for name in PEERS}
        for name, pair in pairs.items():
            command = [python, "-m", f"tests.bench.peers.with_{name}", postgres.create_database()]
            for _ in range(2):
                pair.append(stack.enter_context(subprocess.Popen(command, **pipes)))
                assert pair[-1].stdout.readline() == "ready\n"
        yield pairs


def _ask(processes, name):
    for process in processes:
        print(name, file=process.stdin, flush=True)
    return sum(float(process.stdout.readline()) for process in processes)


async def _peer_figure(pair, name):
    """Throughput is that of one process or of two, whichever is higher."""
    alone = await asyncio.to_thread(_ask, pair[:1], name)
    return max(alone, await asyncio.to_thread(_ask, pair, "half-load")) if name == "load" else alone


async def compare(nats, postgres, rounds):
    python, seen, traced_steps = peers_python(), defaultdict(list), 0
    async with AsyncExitStack() as stack:
        receiver, enter = stack.enter_context(Receiver()), stack.enter_async_context
        plain = await enter(with_dure.deployment(nats, postgres))
        traced = await enter(with_dure.deployment(nats, postgres, environment=receiver.env))
        local = await enter(with_dure.dure_up())

        async def run_traced(shape):
            nonlocal traced_steps
            steps = await with_dure.over_the_bus(traced.client)(shape)
            traced_steps += steps
            return steps

        ways = {
            "dure": with_dure.over_the_bus(plain.client),
            "traced": run_traced,
            "http": with_dure.over_http(plain.settings),
            "sqlite": with_dure.over_the_bus(local.client),
        }
        turns = [(who, shape) for shape in TIMES for who in ("dure", *PEERS)]
        turns += [(who, "load") for who in ("sqlite", "http", "dure", *PEERS, "traced")]
        busy = [*plain.processes.all, *traced.processes.all, local, postgres]
        for _ in range(rounds):
            with fresh_peers(python, postgres) as peers:
                for who, name in turns:
                    await with_dure.at_rest(busy)
                    found = await (
                        figure(ways[who], name) if who in ways else _peer_figure(peers[who], name)
                    )
                    seen[who, name].append(found - (SKEWED_MS if name == "skewed" else 0))
            print({turn: round(each[-1], 1) for turn, each in seen.items()}, file=sys.stderr)
        for name in ("worker", "executor"):
            traced.processes[name].terminate()
    assert len(receiver.named("invoke_agent")) >= traced_steps, "spans were dropped"
    assert not receiver.orphans()
    _print(seen)


def _print(seen):
    """Medians of the rounds. A ratio is taken within each round."""
    print(f"{'':38}{'Dure':>9}{'LangGraph':>11}{'DBOS':>9}  against the better peer")
    for label, who, name in [
        ("steps/s", "dure", "load"),
        ("steps/s, every step traced", "traced", "load"),
        ("finance, ms", "dure", "finance"),
        ("chain20, ms", "dure", "chain20"),
        ("fan500, ms", "dure", "fan500"),
        ("skewed, ms above its critical path", "dure", "skewed"),
    ]:
        columns = [seen[one, name] for one in (who, *PEERS)]
        ratios = [
            own / max(others) if name == "load" else min(others) / own
            for own, *others in zip(*columns, strict=True)
        ]
        figures = "{:9.1f}{:11.1f}{:9.1f}".format(*map(median, columns))
        print(f"{label:38}{figures}  {_spread(ratios, '{:.2f}×')} as fast")
    for label, who in [
        ("steps/s through HTTP", "http"),
        ("steps/s on dure up with SQLite", "sqlite"),
    ]:
        own = seen[who, "load"]
        shares = [one / bus for one, bus in zip(own, seen["dure", "load"], strict=True)]
        print(f"{label:38}{median(own):9.1f}{'':20}  {_spread(shares, '{:.0%}')} of the bus")


def _spread(values, form):
    return f"{form} ({form} to {form})".format(median(values), min(values), max(values))
