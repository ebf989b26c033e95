"""Times `dure up` until ready, and `dure runs`, against Python importing the base libraries.

Run `python -m tests.bench.startup` on an idle machine.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager

from tests.support.processes import DURE, environment
from tests.support.servers import free_port

ROUNDS = 7
BASELINE = [sys.executable, "-c", "import nats, msgspec, rich"]


def timed(command, env):
    started = time.perf_counter()
    subprocess.run(command, env=env, check=True, capture_output=True)
    return time.perf_counter() - started


@contextmanager
def up(env):
    """Yields the seconds until it was ready."""
    started = time.perf_counter()
    command = [*DURE, "up", "--port", str(free_port())]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as process:
        try:
            assert b"ready" in process.stdout.readline()
            yield time.perf_counter() - started
        finally:
            process.terminate()


def one_round():
    with tempfile.TemporaryDirectory() as folder:
        env = environment(DURE_DATA=folder)
        times = {"import": timed(BASELINE, env)}
        with up(env) as times["dure up, new data"]:
            pass
        with up(env) as times["dure up, kept data"]:
            # The first request also lets the hub finish loading its model.
            timed([*DURE, "ask", "Hello"], env)
            times["dure runs"] = min(timed([*DURE, "runs"], env) for _ in range(3))
        times["import"] = min(times["import"], timed(BASELINE, env), timed(BASELINE, env))
    return times


def main():
    rounds = [one_round() for _ in range(ROUNDS)]
    medians = {name: statistics.median(each[name] for each in rounds) for name in rounds[0]}
    for name, seconds in medians.items():
        print(f"{name:<20}{seconds * 1000:7.0f} ms{seconds / medians['import']:6.1f}×")


if __name__ == "__main__":
    main()
