"""`python -m tests.chaos [storm cluster recovery backlog] [--seed N]`."""

import argparse
import asyncio
import logging
import sys

from tests.chaos import backlog, recovery
from tests.chaos.storm import SERVER_FAULTS, SERVICE_FAULTS, schedule, storm
from tests.support.servers import Nats, NatsCluster, Postgres


def report(name, value, holds):
    print(f"{'ok    ' if holds else 'BROKEN'} {name}: {value}", flush=True)
    return holds


async def run_storm(postgres, seed):
    with Nats() as nats:
        faults = schedule(SERVICE_FAULTS + SERVER_FAULTS * 2, 48, seed)
        done, broken = await storm(nats, postgres, 1_700, faults, seed)
    return [report("one NATS server", done | broken, not any(broken.values()))]


async def run_cluster(postgres, seed):
    with NatsCluster() as nats:
        faults = [
            "kill executor",
            "lose nats",
            "kill worker",
            "freeze executor",
            "restart postgres",
        ]
        done, broken = await storm(nats, postgres, 300, faults, seed)
    return [report("a cluster of three", done | broken, not any(broken.values()))]


async def run_recovery(postgres, _):
    held = []
    with Nats() as nats:
        for service, limit_s in (("executor", 5), ("worker", 15)):
            for how in ("kill", "pause"):
                seconds = await recovery.resumes_after(nats, postgres, service, how)
                held.append(
                    report(
                        f"seconds to resume after {how} {service}",
                        round(seconds, 1),
                        seconds <= limit_s,
                    )
                )
        starts = await recovery.outlasts_leases(nats, postgres)
    return [*held, report("starts of a step that takes ten leases", starts, starts == 1)]


async def run_backlog(postgres, _):
    with Nats() as nats:
        most = await backlog.backlog_on_the_bus(nats, postgres, 10_000)
        results = await backlog.results_after_a_wipe(nats, postgres, 10_000)
    return [
        report("most requests on the bus, of 10,000", most, most <= 10_000),
        report("results after a wipe, of 10,000", results, results == 10_000),
    ]


PARTS = {
    "storm": run_storm,
    "cluster": run_cluster,
    "recovery": run_recovery,
    "backlog": run_backlog,
}
parser = argparse.ArgumentParser()
parser.add_argument("parts", nargs="*", default=list(PARTS))
parser.add_argument("--seed", type=int, default=0)
options = parser.parse_args()
logging.disable(logging.WARNING)
with Postgres(fsync=True) as server:
    promises = [
        held for part in options.parts for held in asyncio.run(PARTS[part](server, options.seed))
    ]
sys.exit(0 if all(promises) else 1)
