"""An agent that is not repeatable has no second effect unless a person knowingly allows it."""

import asyncio
import threading
import time

from dure.sdk import OutcomeUnknown, Task, agent
from tests.support.plans import finish, start
from tests.support.waiting import until

CHARGES = "Charges the customer's card for an order."


async def test_a_twin_does_not_repeat_an_effect_unasked(stack):
    effects = []

    @agent(description=CHARGES)
    async def first(task: Task):
        effects.append("first")
        raise TimeoutError("The bank did not answer.")

    @agent(description=CHARGES)
    async def second(task: Task):
        effects.append("second")

    await stack.host(first, second)
    run = await start(stack, {"id": "a", "agent": "first"}, fields={"text": "Charge the card"})
    assert [question.kind for question in (await run.wait()).questions] == ["approval"]
    assert effects == ["first"]


async def test_a_follow_up_does_not_redo_an_unknown_outcome_unasked(stack):
    effects = []

    @agent
    async def buy(task: Task):
        """Buys flowers for an amount."""
        effects.append(task.input)
        raise OutcomeUnknown("The florist hung up.")

    await stack.host(buy)
    for text in ("Buy flowers for 20 dollars", "make it 30 dollars instead"):
        view = await (await stack.client.send(text, conversation_id="flowers")).wait()
    assert (view.intent, view.status) == ("continuation_request", "failed")
    assert len(effects) == 1


async def test_a_retry_does_not_repeat_a_step_that_was_canceled_at_work(stack):
    effects, canceled = [], threading.Event()

    @agent
    def pay(task: Task):
        """Wires money."""
        effects.append("paid")
        canceled.wait(60)

    await stack.host(pay)
    run = await start(stack, {"id": "a", "agent": "pay"})
    await until(lambda: effects)
    await run.cancel()
    canceled.set()
    await run.retry()
    view = await run.wait()
    assert (view.status, view.steps[0].unknown) == ("blocked", True)
    assert effects == ["paid"]


async def test_a_step_that_timed_out_keeps_its_scope_until_its_handler_ends(stack):
    inside, most = [], []

    @agent(repeatable=True)
    def edit(task: Task):
        """Goes on for a while after it is told to stop."""
        inside.append(task)
        while not task.canceled:
            time.sleep(0.01)
        for _ in range(30):
            most.append(len(inside))
            time.sleep(0.01)
        inside.remove(task)

    await stack.host(edit)
    step = {"id": "a", "agent": "edit", "scope": "s", "timeout_s": 0.2, "on_failure": "abort"}

    async def two_have_worked():
        """An attempt whose time runs out while it is claimed never calls its handler."""
        await asyncio.gather(*(finish(stack, step | {"attempts": 2}) for _ in range(2)))
        return len(most) >= 2 * 30

    await until(two_have_worked)
    assert max(most) == 1
