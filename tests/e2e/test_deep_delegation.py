"""A three-deep delegation outlives every process."""

from dure.sdk import Client

AGENTS = """
from pathlib import Path

from dure.sdk import Wait, agent


def manager(name, below):
    @agent(name=name, links=[below], repeatable=True)
    async def work(task):
        key = task.delegate(task.input, below)
        return f"{name} < {task.delegates[key].output}" if task.delegates else Wait()

    return work


first = manager("first", "second")
second = manager("second", "third")
third = manager("third", "pay")


@agent(approval=True)
def pay(task):
    with Path(task.input).open("a") as ledger:
        ledger.write("paid\\n")
    return "paid"
"""


async def test_a_leaf_is_approved_after_every_process_was_killed(settings, processes, tmp_path):
    module, ledger = tmp_path / "chain.py", tmp_path / "ledger"
    module.write_text(AGENTS)
    replicas = await processes.start("executor", "hub", "worker", agents=[module])
    async with Client(settings) as client:
        run = await client.submit(str(ledger), plan={"steps": [{"id": "root", "agent": "first"}]})
        (question,) = (await run.wait()).questions
        assert question.kind == "approval"

        for replica in replicas:
            replica.kill()
        for replica in replicas:
            replica.spawn()
        for replica in replicas:
            await replica.ready()

        assert not ledger.exists()
        await run.answer(text="yes")
        result = await run.result()
    assert result.answer == "first < second < third < paid"
    assert ledger.read_text() == "paid\n"
