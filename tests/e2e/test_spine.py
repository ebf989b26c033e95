"""A request crosses every service, each in a process of its own."""

import asyncio
import json
from collections import Counter

import nats

from tests.support.waiting import until

AGENTS = '''
import asyncio, os, threading
from pathlib import Path
from dure.sdk import agent

FOLDER = Path(os.environ["DURE_DATA"])

def note(effect):
    with (FOLDER / "effects").open("a") as log:
        print(effect, file=log)

@agent(repeatable=True, examples=["Shout hello"])
async def shout(task):
    """Shouts: writes a text in capitals."""
    note("shout")
    return task.input.upper()

@agent(repeatable=True)
async def ledger(task):
    """Records an entry."""
    note(task.step.step)
    while task.step.step == "held" and not (FOLDER / "go").exists():
        await asyncio.sleep(0.02)
    return f"{task.input}+"

@agent(repeatable=True)
def stuck(task):
    """Never returns."""
    note("stuck")
    threading.Event().wait()
'''


def effects(settings):
    log = settings.data_dir / "effects"
    return Counter(log.read_text().split() if log.exists() else [])


async def next_json(subscription, wanted):
    while True:
        message = json.loads((await subscription.next_msg(timeout=90)).data)
        if wanted(message):
            return message


async def test_a_bare_nats_client_gets_one_run_and_a_killed_executor_repeats_nothing(
    processes, settings, tmp_path
):
    (tmp_path / "agents.py").write_text(AGENTS)
    await processes.start(agents=[tmp_path / "agents.py"])
    prefix = settings.namespace
    async with await nats.connect(settings.nats_url) as bus:
        results = await bus.subscribe(f"{prefix}.results.operator")

        async def submit(**submission):
            await bus.publish(f"{prefix}.submit", json.dumps(submission).encode())

        for _ in range(2):
            await submit(id="order-1", text="Shout hello", metadata={"ticket": 7})
        first = await next_json(results, lambda run: True)
        assert (first["status"], first["answer"]) == ("completed", "SHOUT HELLO")
        assert first["metadata"] == {"ticket": 7}
        await submit(id="order-1", text="Shout hello")

        steps = [
            {"id": "before", "agent": "ledger", "input": "x"},
            {"id": "held", "agent": "ledger", "input": "{{before.output}}"},
            {"id": "later", "agent": "ledger", "input": "{{held.output}}"},
        ]
        await submit(id="order-2", plan={"steps": steps, "answer": "{{later.output}}"})
        await until(lambda: effects(settings)["held"])
        processes["executor"].kill()
        (settings.data_dir / "go").touch()
        await processes["executor"].start()
        second = await next_json(results, lambda run: run["id"] != first["id"])

        assert (second["status"], second["answer"]) == ("completed", "x+++")
        assert effects(settings) == {"shout": 1, "before": 1, "held": 1, "later": 1}

        await submit(plan={"steps": [{"id": "stuck", "agent": "stuck"}]})
        await until(lambda: effects(settings)["stuck"])
    codes = await asyncio.gather(*(asyncio.to_thread(each.terminate) for each in processes.all))
    assert codes == [0] * 7
