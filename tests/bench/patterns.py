"""Wall time of each team pattern, with agents and model turns of 0.2 s.

python -m tests.bench.patterns [ROUNDS]
"""

import asyncio
import sys
import tempfile
import time
from statistics import median

from tests.support.model import ScriptedModel
from tests.support.servers import Nats
from tests.support.stack import Stack, fresh_settings
from tests.support.teams import crew, supervisor

DELAY_S = 0.2
CASES = (
    ("supervisor", 4, 0.6),
    ("supervisor", 1, 1.8),
    ("hierarchical", 4, 0.6),
    ("market", 4, 0.2),
    ("blackboard", 4, 0.2),
    ("hierarchical,blackboard", 4, 0.8),
)


async def measure(settings, pattern, at_once, rounds):
    with ScriptedModel(respond=supervisor(at_once, DELAY_S)) as server:
        async with Stack(server.configure(settings), "executor", "hub", "planner") as stack:
            await stack.host(*crew([], DELAY_S))
            times = []
            for _ in range(rounds + 1):
                start = time.perf_counter()
                result = await (await stack.client.submit("Ask maths", pattern=pattern)).result()
                times.append(time.perf_counter() - start)
                assert result.status == "completed", result.error
    return median(times[1:])


async def main(rounds):
    print(f"{'pattern':38} ideal   median  over    within 5% or 15 ms")
    with Nats() as nats:
        for pattern, at_once, ideal_s in CASES:
            with tempfile.TemporaryDirectory() as folder:
                took_s = await measure(fresh_settings(nats.url, folder), pattern, at_once, rounds)
            name, over_s = pattern + (", one at a time" if at_once == 1 else ""), took_s - ideal_s
            within = "yes" if over_s <= max(0.05 * ideal_s, 0.015) else "no"
            print(f"{name:38} {ideal_s:.1f} s   {took_s:.3f}   {over_s * 1000:3.0f} ms  {within}")


if __name__ == "__main__":
    import uvloop

    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        runner.run(main(int(sys.argv[1]) if len(sys.argv) > 1 else 9))
