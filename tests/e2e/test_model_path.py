"""Requests through every service, with a scripted model behind each that uses one."""

import re
import textwrap
import threading
from contextlib import aclosing

import pytest
from msgspec.structs import replace

from dure.events.facts import StepProgress
from tests.support.model import Call, Error, Say, ScriptedModel
from tests.support.stack import Stack

AGENTS = {
    "poet.yaml": """
        description: Writes a poem.
        repeatable: true
        llm: {prompt: You are the poet.}
    """,
    "counter.yaml": """
        description: Counts the words in a text.
        team: desk
        command: {run: [wc, -w]}
    """,
    "chief.yaml": "description: Leads.\nteam: desk\nleads: true\nllm: {prompt: You are the chief.}",
    "sorter.yaml": """
        description: Sorts the lines of a file.
        command: {run: [sort, -o, sorted.txt, "{{files}}"]}
    """,
    "boss.yaml": "description: Leads.\nlinks: [cashier]\nllm: {prompt: You are the boss.}",
    "cashier.yaml": """
        description: Pays bills.
        llm:
          prompt: You are the cashier.
          tools: [{python: cashier_tools, allow: [pay], approval: [pay]}]
    """,
    "cashier_tools.py": """
        from pathlib import Path

        def pay(payee: str) -> str:
            with Path(__file__).with_name("ledger").open("a") as ledger:
                ledger.write(payee)
            return f"paid {payee}"
    """,
}
REQUEST = "Write a poem about rain and count its words."
DRAFT = {
    "steps": [
        {"id": "poem", "agent": "poet", "input": "A poem about rain."},
        {"id": "count", "agent": "counter", "input": "{{poem.output}}", "after": ["poem"]},
        {"id": "other", "agent": "poet", "input": "A second poem."},
    ]
}


@pytest.fixture
def model():
    with ScriptedModel() as scripted:
        yield scripted


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "agents").mkdir()
    for name, text in AGENTS.items():
        (tmp_path / "agents" / name).write_text(textwrap.dedent(text))
    return tmp_path / "agents"


@pytest.fixture
async def stack(settings, model, folder):
    settings = replace(model.configure(settings), planner_model="large")
    async with Stack(settings, agents=[folder]) as running:
        yield running


def one_step(agent, **fields):
    return {"steps": [{"id": "work", "agent": agent} | fields]}


async def test_a_sentence_is_planned_worked_on_and_merged_by_the_model(stack, model):
    def respond(request):
        if request.schema:
            return {"Draft": DRAFT, "Sorted": {"intent": "new_request"}}[request.schema]
        if "You are the poet." in request.text:
            return "Rain on the roof"
        return "It has 4 words."

    model.respond = respond
    accepted = await stack.http.post("/v1/runs", json={"text": REQUEST})
    run = await stack.client.run(accepted.json()["id"])
    result = await run.result()

    assert (result.status, result.answer) == ("completed", "It has 4 words.")
    assert {step.id: step.output.strip() for step in result.steps}["count"] == "4"
    assert [request.model for request in model.requests] == ["large", *["scripted"] * 3]
    assert (result.usage.model_calls, result.usage.tokens) == (4, 60)


async def test_the_merged_answer_reaches_the_caller_while_it_is_written(stack, model):
    listening, hold = threading.Event(), threading.Event()
    model.script(Say("A poem.", hold=listening), Say("Here are both.", hold=hold))
    steps = [{"id": name, "agent": name, "after": []} for name in ("poet", "counter")]
    run = await stack.client.submit("Rain", plan={"steps": steps})
    streamed = ""
    async with aclosing(run.events()) as events:
        async for event in events:
            listening.set()
            if isinstance(event, StepProgress) and event.step not in ("poet", "counter"):
                streamed += event.text
            if streamed == "Here are both.":
                hold.set()
    assert (await run.result()).answer == streamed


async def test_a_wrong_key_fails_the_run_with_that_reason_after_one_call(stack, model):
    model.respond = Error(401, "Incorrect API key")
    result = await (await stack.client.submit(REQUEST)).result()
    assert (result.status, len(model.requests)) == ("failed", 1)
    assert "DURE_MODEL_KEY" in result.error


async def test_a_failed_check_sends_the_reason_to_the_model(stack, model):
    model.script("Sunshine", "Rain at last")
    plan = one_step("poet", check={"pattern": "Rain"})
    result = await (await stack.client.submit("A poem", plan=plan)).result()
    assert (result.answer, result.steps[0].status) == ("Rain at last", "verified")
    assert '/Rain/ matches "Rain"' in result.steps[0].evidence
    assert "Nothing matches /Rain/" in model.requests[1].text


async def test_a_delegates_tool_waits_for_the_users_approval(stack, model, folder):
    model.script(
        Say(calls=[Call("delegate", {"agent": "cashier", "task": "Pay kim.", "wait": True})]),
        Say(calls=[Call("pay", {"payee": "kim"})]),
        Say(calls=[Call("ask_user", {"question": "Send a receipt?"})]),
        "Kim is paid.",
        Say(calls=[Call("remember", {"fact": "Rents from Kim"})]),
        "The cashier paid Kim.",
    )
    run = await stack.client.submit("Pay my rent.", plan=one_step("boss"))
    [approval] = (await run.wait()).questions
    assert (approval.kind, '"payee": "kim"' in approval.text) == ("approval", True)
    assert not (folder / "ledger").exists()

    await run.answer("yes")
    [question] = (await run.wait()).questions
    assert "Send a receipt?" in question.text
    await run.answer("By post, please")

    assert (await run.result()).answer == "The cashier paid Kim."
    assert (folder / "ledger").read_text() == "kim"
    assert model.requests[3].tool_results == ["paid kim", "By post, please"]
    assert model.requests[4].tool_results == ["Kim is paid."]
    assert await stack.client.recall() == ["Rents from Kim"]


@pytest.mark.usefixtures("patient")
async def test_a_lead_uses_the_board_a_pattern_and_a_handoff(stack, model):
    model.script(
        Say(calls=[Call("create_task", {"task": "one two"})]),
        Say(calls=[Call("orchestrate", {"pattern": "blackboard", "task": "one two three"})]),
        Say(calls=[Call("handoff", {"agent": "counter", "task": "a b c d"})]),
    )
    result = await (await stack.client.submit("Count", plan=one_step("chief"))).result()
    assert (result.answer.strip(), result.steps[0].owner) == ("4", "counter")
    assert "3" in model.requests[2].tool_results[1]
    assert re.search(r'"agent":"counter","result":" *2"', model.requests[2].text)


async def test_an_agent_that_spawns_for_ever_is_stopped(stack, model):
    def respond(request):
        if request.tool_results:
            return request.tool_results[0]
        return Say(calls=[Call("spawn", {"task": "Go deeper.", "wait": True})])

    model.respond = respond
    result = await (await stack.client.submit("Dig", plan=one_step("poet"))).result()
    assert "deep" in result.answer
    assert len(model.requests) == 2 * (stack.settings.delegation_depth + 1)


async def test_a_command_gets_and_returns_files(stack):
    file = await stack.client.upload(b"b\na\n", "lines.txt")
    plan = one_step("sorter", check={"file": "*.txt"})
    result = await (await stack.client.submit("Sort", plan=plan, files=[file])).result()
    [written] = result.steps[0].files
    assert written.name == "sorted.txt"
    assert [chunk async for chunk in stack.client.download(written)] == [b"a\nb\n"]
