"""The planner among the other services, and its commands."""

import json

import msgspec

from dure.cli.main import dispatch
from dure.sdk import Fail, agent
from tests.support.model import ScriptedModel
from tests.support.planning import OFFICE
from tests.support.processes import dure
from tests.support.stack import Stack


def echo(name, description, **card):
    @agent(name=name, description=description, repeatable=True, **card)
    async def work(task):
        return f"{name} got {task.input}"

    return work


async def test_a_printed_plan_runs_as_it_is(stack, tmp_path):
    await stack.host(
        echo("count", "Counts words.", produces=["counts"]),
        echo("report", "Writes a report.", consumes=["counts"]),
    )
    text = "Write a report on '예: {{x.output}} # no'"
    shown = await dure(stack.settings, "plan", text)
    assert (await stack.http.get("/v1/runs")).json()["runs"] == []
    (tmp_path / "plan.yaml").write_text(shown.stdout)
    ran = await dure(stack.settings, "run", tmp_path / "plan.yaml")
    assert ran.stdout.strip() == f"report got {text}"


async def test_the_user_picks_an_agent_and_the_run_goes_on(stack):
    await stack.host(echo("hotels", "Books a hotel stay."), echo("flights", "Books a flight seat."))
    run = await stack.client.submit("Book something")
    (question,) = (await run.wait()).questions
    assert "Books a hotel stay" in question.text
    await run.answer(text="flights")
    assert (await run.result()).answer == "flights got Book something"

    nothing = await (await stack.client.submit("Tune my piano")).result()
    assert "No registered agent fits" in nothing.answer
    assert nothing.steps == ()


async def test_each_twin_is_tried_once_when_steps_fail(stack):
    tried = []

    def twin(name):
        @agent(name=name, description="Finds today's news headlines.", repeatable=True)
        async def work(task):
            tried.append(name)
            raise Fail("The feed is down.")

        return work

    await stack.host(twin("wire"), twin("press"))
    run = await stack.client.submit(plan={"steps": [{"id": "a", "agent": "wire"}]})
    assert (await run.result()).status == "failed"
    assert tried == ["wire", "press"]


async def test_a_caller_is_planned_only_the_agents_it_may_use(stack):
    await stack.host(echo("payroll", "Pays salaries.", callers=["hr"]))
    for principal, steps in {"hr": 1, "sales": 0}.items():
        run = await stack.client.acting_as(principal).submit("Pay the salaries")
        assert len((await run.result()).steps) == steps


async def test_a_first_request_costs_one_model_call_and_a_merge_one_more(settings):
    def respond(request):
        if request.schema != "Draft":
            return "Merged."
        names = ["news", "weather"][: 1 + ("weather in Oslo" in request.text)]
        return {"steps": [{"id": name, "agent": name} for name in names]}

    with ScriptedModel(respond=respond) as server:
        async with Stack(server.configure(settings)) as stack:
            await stack.host(*(echo(card.name, card.description) for card in OFFICE))
            one = await (await stack.client.submit("Get the news")).result()
            assert (one.answer, len(server.requests)) == ("news got Get the news", 1)
            two = await (await stack.client.submit("Get the news and the weather in Oslo")).result()
            assert (two.answer, len(server.requests)) == ("Merged.", 3)


def test_planning_is_scored_by_rules_or_with_the_model(tmp_path, monkeypatch, capfd):
    rows = [
        {
            "request": "Get the news, then send a mail",
            "agents": ["news", "mail"],
            "edges": [["news", "mail"]],
        },
        {"request": "Check the weather", "agents": ["translate"], "edges": []},
    ]
    (tmp_path / "cards.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(OFFICE))
    (tmp_path / "requests.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(rows))
    monkeypatch.setenv("DURE_DATA", str(tmp_path))
    monkeypatch.setenv("DURE_EMBEDDING_MODEL", "none")
    monkeypatch.delenv("DURE_MODEL", raising=False)

    def scores():
        dispatch(["eval", "planning", str(tmp_path), "--json"])
        figures = json.loads(capfd.readouterr().out)
        return round(figures["node_f1"], 2), figures["edge_f1"]

    assert scores() == (0.67, 1.0)
    with ScriptedModel(respond=lambda _: {"steps": [{"id": "a", "agent": "news"}]}) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        assert scores() == (0.4, 0.0)
