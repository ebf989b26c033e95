"""`python -m tests.bench [PART…] [--rounds N]`, on an idle machine. The default part is `peers`."""

import argparse

import uvloop

from tests.bench import features, growth, interfaces, scale_out, side_by_side
from tests.support.servers import Nats, Postgres

PARTS = {
    "peers": lambda *servers: side_by_side.compare(*servers, options.rounds),
    "features": features.features,
    "interfaces": interfaces.interfaces,
    "streams": growth.event_streams,
    "large-plans": growth.large_plans,
    "blocked": growth.blocked_runs,
    "long-load": growth.long_load,
    "workers": scale_out.workers,
    "executors": scale_out.executors,
}

parser = argparse.ArgumentParser()
parser.add_argument("parts", nargs="*", help=", ".join(PARTS))
parser.add_argument("--rounds", type=int, default=7)
options = parser.parse_args()
with Nats() as nats, Postgres(fsync=True) as postgres:
    for part in options.parts or ["peers"]:
        uvloop.run(PARTS[part](nats, postgres))
