"""Dure and the peers in turn, on one PostgreSQL server."""

import json
import subprocess
import sys
from pathlib import Path
from statistics import median

import uvloop

from tests.bench import with_dure
from tests.bench.shapes import IN_FLIGHT, figures, median_ms, steps_per_second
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


def measure_peer(python, name, postgres):
    """Throughput is that of one process or of two, whichever is higher."""
    command = [python, "-m", f"tests.bench.peers.with_{name}", postgres.create_database()]
    alone = json.loads(subprocess.check_output(command, cwd=ROOT))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": ROOT}
    halves = []
    for _ in range(2):
        halves.append(subprocess.Popen([*command, "half"], **pipes))
        assert halves[-1].stdout.readline() == "ready\n"
    for half in halves:
        print(file=half.stdin, flush=True)
    together = sum(int(half.communicate()[0]) for half in halves)
    return alone | {"steps_per_s": max(alone["steps_per_s"], together)}


async def _rate(run):
    await median_ms(run, "finance", 20)
    return await steps_per_second(run, IN_FLIGHT, 8)


async def measure_dure(nats, postgres):
    async with with_dure.deployment(nats, postgres) as dure:
        found = await figures(with_dure.over_the_bus(dure.client))
        found["http"] = await _rate(with_dure.over_http(dure.settings))
    async with with_dure.dure_up() as client:
        found["sqlite"] = await _rate(with_dure.over_the_bus(client))
    return found | {"traced": await _traced(nats, postgres)}


async def _traced(nats, postgres):
    steps = 0
    with Receiver() as receiver:
        async with with_dure.deployment(nats, postgres, environment=receiver.env) as dure:

            async def run(shape):
                nonlocal steps
                done = await with_dure.over_the_bus(dure.client)(shape)
                steps += done
                return done

            rate = await _rate(run)
            for name in ("worker", "executor"):
                dure.processes[name].terminate()
        assert len(receiver.named("invoke_agent")) >= steps, "spans were dropped"
        assert not receiver.orphans()
    return rate


def compare(nats, postgres, rounds):
    python, seen = peers_python(), {name: [] for name in ("dure", *PEERS)}
    for _ in range(rounds):
        seen["dure"].append(uvloop.run(measure_dure(nats, postgres)))
        for name in PEERS:
            seen[name].append(measure_peer(python, name, postgres))
        print({name: each[-1] for name, each in seen.items()}, file=sys.stderr, flush=True)
    medians = {
        name: {key: median(one[key] for one in each) for key in each[0]}
        for name, each in seen.items()
    }
    for figures_of in medians.values():
        figures_of["skewed_ms"] -= SKEWED_MS
    _print(medians.pop("dure"), medians)


def _print(dure, peers):
    print(f"{'':38}{'Dure':>9}{'LangGraph':>11}{'DBOS':>9}  against the better peer")
    for label, own, theirs in [
        ("steps/s", "steps_per_s", "steps_per_s"),
        ("steps/s, every step traced", "traced", "steps_per_s"),
        ("finance, ms", "finance_ms", "finance_ms"),
        ("chain20, ms", "chain20_ms", "chain20_ms"),
        ("fan500, ms", "fan500_ms", "fan500_ms"),
        ("skewed, ms above its critical path", "skewed_ms", "skewed_ms"),
    ]:
        others = [peers[name][theirs] for name in PEERS]
        ratio = dure[own] / max(others) if theirs == "steps_per_s" else min(others) / dure[own]
        print(f"{label:38}{dure[own]:9.1f}{others[0]:11.1f}{others[1]:9.1f}  {ratio:.2f}× as fast")
    for label, own in [
        ("steps/s through HTTP", "http"),
        ("steps/s on dure up with SQLite", "sqlite"),
    ]:
        print(
            f"{label:38}{dure[own]:9.1f}{'':20}  {dure[own] / dure['steps_per_s']:.0%} of the bus"
        )
