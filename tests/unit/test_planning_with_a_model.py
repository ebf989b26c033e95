"""The model path, over HTTP against a scripted server."""

import pytest

from dure.events.cards import Card
from dure.events.templates import expand_text
from dure.llm import BadReply
from tests.support.model import ScriptedModel
from tests.support.planning import FUNDS, OFFICE, graph, plan_for

GOOD = {"steps": [{"id": "a", "agent": "news"}, {"id": "b", "agent": "mail", "after": ["a"]}]}
INVENTED = {"steps": [{"id": "a", "agent": "oracle"}]}
CYCLE = {"steps": [{"id": "a", "agent": "news", "after": ["a"]}]}


async def test_one_call_writes_the_plan():
    usage = []
    with ScriptedModel(GOOD) as server:
        proposal = await plan_for(OFFICE, "Mail me the news", server=server, count=usage.append)
    assert graph(proposal) == {"a": set(), "b": {"a"}}
    assert len(server.requests) == usage[0].model_calls == 1


async def test_the_model_is_shown_twenty_candidates_with_what_they_depend_on():
    cards = (*FUNDS, *(Card(f"report-{n}", f"Reports on region {n}.") for n in range(60)))
    with ScriptedModel({"reason": "No."}) as server:
        await plan_for(cards, "Write an investment report", server=server)
    schema = server.requests[0].body["response_format"]["json_schema"]["schema"]
    names = set(schema["$defs"]["DraftStep"]["properties"]["agent"]["enum"]) - {"user", "lead"}
    assert len(names) == 20
    assert {"report", "stocks", "bonds", "allocation", "balance"} <= names


async def test_an_invalid_plan_goes_back_with_its_error():
    with ScriptedModel(INVENTED, CYCLE, GOOD) as server:
        proposal = await plan_for(OFFICE, "Mail me the news", server=server)
    assert len(proposal.plan.steps) == 2
    assert "'oracle' is not allowed" in server.requests[1].text
    assert "wait for each other" in server.requests[2].text


async def test_a_plan_is_repaired_at_most_twice():
    with ScriptedModel(CYCLE, CYCLE, CYCLE, GOOD) as server, pytest.raises(BadReply):
        await plan_for(OFFICE, "Mail me the news", server=server)
    assert len(server.requests) == 3


async def test_only_the_models_own_references_are_expanded():
    written = "{{a.summary}} / {{a.output}} / {{ nonsense"
    steps = [{"id": "a", "agent": "news"}, {"id": "b", "agent": "translate", "input": written}]
    with ScriptedModel({"steps": steps}) as server:
        proposal = await plan_for(OFFICE, "Translate the news and {{a.output}}", server=server)
    expanded = expand_text(proposal.plan.steps[1].input, lambda reference: "NEWS")
    assert expanded == "NEWS / {{a.output}} / {{ nonsense"


async def test_an_unsure_model_has_the_user_asked_once():
    unsure = {"unsure": ["news", "weather"]}
    with ScriptedModel(unsure, unsure, GOOD) as server:
        need = await plan_for(OFFICE, "What is up?", server=server)
        assert need.fields[0].choices[:2] == ("news", "weather")
        proposal = await plan_for(OFFICE, "What is up?", server=server, answers={"agent": "news"})
    assert proposal.plan
    assert '"the_user_chose":["news"]' in server.requests[1].text


async def test_no_agents_means_no_call():
    with ScriptedModel() as server:
        assert (await plan_for((), "Mail me the news", server=server)).reason
    assert not server.requests
