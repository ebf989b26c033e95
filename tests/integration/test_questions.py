import asyncio

import pytest

from dure.events.errors import Invalid
from dure.events.facts import QuestionAsked
from dure.sdk import Field, agent
from tests.support.stack import Stack
from tests.support.talking import ACCOUNT, CURRENCY, asking, outputs, questions_of, side_by_side
from tests.support.waiting import until

BALANCE, RATE = asking("balance", ACCOUNT, CURRENCY), asking("rate", CURRENCY)


@pytest.fixture
async def stack(settings):
    async with Stack(settings, "executor", "hub", "classifier", "finalizer") as running:
        await running.host(BALANCE, RATE)
        yield running


@pytest.fixture
async def orders(stack):
    """The inputs that an agent marked `approval` has been called with."""
    placed = []

    @agent(approval=True)
    async def order(task):
        placed.append(task.input)
        return "placed"

    await stack.host(order)
    return placed


async def output_of(run, step):
    return outputs(await run.read())[step]


@pytest.mark.usefixtures("patient")
async def test_parallel_needs_are_one_question_and_a_shared_field_is_asked_once(stack):
    run = await stack.client.submit(plan=side_by_side("balance", "rate"))
    (question,) = (await run.wait()).questions
    assert sorted(field.name for field in question.fields) == ["account", "currency"]
    await run.answer("won, savings")
    assert outputs(await run.result()) == {
        "balance": {"account": "savings", "currency": "KRW"},
        "rate": {"currency": "KRW"},
    }


@pytest.mark.usefixtures("patient")
async def test_a_partial_answer_frees_the_steps_it_satisfies(stack):
    run = await stack.client.submit(plan=side_by_side("balance", "rate"))
    await run.wait()
    await run.answer("won")
    await until(lambda: output_of(run, "rate"))
    assert [field.name for field in run.view.questions[0].fields] == ["account"]
    with pytest.raises(Invalid, match="one of checking, savings"):
        await run.answer("savings or checking")
    await run.answer(values={"account": "저축"})
    assert outputs(await run.result())["balance"] == {"account": "savings", "currency": "KRW"}


@pytest.mark.usefixtures("patient")
async def test_two_free_text_questions_get_their_own_answers(stack):
    await stack.host(asking("city"), asking("dish"))
    run = await stack.client.submit(plan=side_by_side("city", "dish"))
    await run.wait()
    with pytest.raises(Invalid, match="not clear"):
        await run.answer("Paris")
    await run.answer("dish_answer: Soup, cold; city_answer: Paris")
    assert outputs(await run.result()) == {
        "city": {"answer": "Paris"},
        "dish": {"answer": "Soup, cold"},
    }


async def test_other_branches_work_while_a_question_is_open(stack):
    finish = asyncio.Event()

    @agent
    async def slow(task):
        await finish.wait()
        return "done"

    await stack.host(slow)
    run = await stack.client.submit(plan=side_by_side("rate", "slow"))
    await questions_of(run)
    finish.set()
    await until(lambda: output_of(run, "slow"))
    assert run.view.questions


async def test_answers_are_kept_for_the_conversation_and_its_user_alone(stack):
    async def start(conversation, user):
        plan = side_by_side("rate")
        run = await stack.client.submit(plan=plan, conversation_id=conversation, user=user)
        await run.wait()
        return run

    first = await start("c", "ann")
    await first.answer("won")
    await first.result()
    assert outputs((await start("c", "ann")).view) == {"rate": {"currency": "KRW"}}
    assert (await start("other", "ann")).view.status == "blocked"
    assert (await start("c", "bob")).view.status == "blocked"


async def test_an_approval_shows_the_exact_input_and_is_never_kept(stack, orders):
    plan = side_by_side("order", input="Buy 3 shares")
    for reply in ("Yes ", "아니요"):
        run = await stack.client.submit(plan=plan, conversation_id="c")
        (question,) = (await run.wait()).questions
        assert question.kind == "approval" and "Buy 3 shares" in question.text
        with pytest.raises(Invalid, match="yes or no"):
            await run.answer("yes, but only two")
        await run.answer(reply)
        await run.result()
    assert orders == ["Buy 3 shares"]


async def test_each_approval_has_its_own_id(stack, orders):
    steps = [{"id": name, "agent": "order", "input": name, "after": []} for name in ("a", "b")]
    run = await stack.client.submit(plan={"steps": steps}, conversation_id="c")
    questions = await questions_of(run, 2)
    with pytest.raises(Invalid):
        await run.answer("yes")
    unclear = await (await stack.client.send("yes", conversation_id="c")).result()
    assert "1: yes" in unclear.answer and not orders
    for question in questions:
        await run.answer("yes" if question.step == "b" else "no", question_id=question.id)
    await run.result()
    assert orders == ["b"]


@pytest.mark.parametrize(("reply", "status"), [("yes", "completed"), ("no", "canceled")])
async def test_a_plan_can_wait_for_approval(stack, reply, status):
    calls = []
    await stack.host(agent(name="work")(lambda task: calls.append(1) or "done"))
    run = await stack.client.submit(plan=side_by_side("work"), approve_plan=True)
    (question,) = (await run.wait()).questions
    assert "work" in question.text and not calls
    await run.answer(reply)
    assert (await run.result()).status == status
    assert len(calls) == (reply == "yes")


async def test_a_step_can_be_the_users(stack):
    fields = [{"name": "guests", "type": "integer", "minimum": 1}]
    step = {"id": "ask", "agent": "user", "input": "How many?", "fields": fields}
    run = await stack.client.submit(plan={"steps": [step], "answer": "{{ask.output.guests}} seats"})
    assert (await run.wait()).questions[0].text == "How many?"
    with pytest.raises(Invalid, match="at least 1"):
        await run.answer("0")
    await run.answer("four of us")
    assert (await run.result()).answer == "4 seats"


async def test_an_agent_can_wait_for_a_sign_in_which_is_not_kept(stack):
    await stack.host(asking("mail", kind="auth"))
    for _ in range(2):
        run = await stack.client.submit(plan=side_by_side("mail"), conversation_id="c")
        assert (await run.wait()).questions[0].kind == "auth"
        await stack.client.send("done", conversation_id="c")
        assert (await run.result()).status == "completed"


async def test_a_question_can_expire(stack):
    await stack.host(asking("code", Field("code"), expires_s=0.2))
    runs = [
        await stack.client.submit(plan=side_by_side("code")),
        await stack.client.submit(plan=side_by_side("rate"), question_timeout_s=0.2),
    ]
    for run in runs:
        view = await run.result()
        assert view.status == "failed" and "expired" in view.error and not view.questions


async def test_an_unattended_run_fails_with_its_question(stack):
    run = await stack.client.submit(plan=side_by_side("rate"), unattended=True)
    view = await run.result()
    assert view.status == "failed" and "What does rate need?" in view.error
    assert not any(isinstance(fact, QuestionAsked) for fact in await run.journal())
