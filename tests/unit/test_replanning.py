"""Follow-ups, stand-ins and plans mended after a failure."""

from msgspec.structs import replace

from dure.events.cards import Card
from dure.events.plans import Check, Plan, PlanStep
from dure.events.stages import EarlierRun
from dure.events.work import StepResult
from tests.support.model import ScriptedModel
from tests.support.planning import FUNDS, NEWS, OFFICE, graph, plan_for

WITH_TWIN = (*OFFICE, replace(NEWS, name="wire"))
BULLETIN = Plan(
    (
        PlanStep("get", "news", after=(), check=Check(pattern="."), scope="desk"),
        PlanStep("send", "mail", after=("get",)),
        PlanStep("sky", "weather", after=()),
    )
)


async def ran(cards, text, unfinished=()):
    plan = (await plan_for(cards, text)).plan
    results = tuple(
        StepResult(step.id, step.agent, "canceled" if step.id in unfinished else "done")
        for step in plan.steps
    )
    return EarlierRun("r", text, "completed", plan, results)


async def after_failure(cards, sky="done", **options):
    progress = (
        StepResult("get", "news", "failed", error="Feed is down."),
        StepResult("sky", "weather", sky),
    )
    return await plan_for(cards, "News", mode="replan", plan=BULLETIN, progress=progress, **options)


async def test_a_revision_redoes_what_it_is_about_and_reuses_the_rest():
    earlier = await ran(FUNDS, "Write an investment report")
    for text in ("More conservative, please", "좀 더 보수적으로 해줘"):
        proposal = await plan_for(FUNDS, text, earlier=earlier)
        assert proposal.reuse == ("balance",)
        assert proposal.plan == earlier.plan
        assert proposal.request == f"Write an investment report\n{text}"


async def test_a_revision_does_not_place_an_order_again():
    earlier = await ran(FUNDS, "Place an order")
    assert "order" not in graph(await plan_for(FUNDS, "More conservative", earlier=earlier))
    assert "order" not in graph(await plan_for(FUNDS, "Hmm, differently", earlier=earlier))


async def test_an_order_that_was_not_placed_stays_in_the_revision():
    earlier = await ran(FUNDS, "Place an order", unfinished={"order"})
    assert "order" in graph(await plan_for(FUNDS, "More conservative", earlier=earlier))


async def test_an_effect_that_a_revision_would_repeat_waits_for_a_yes():
    earlier = await ran(OFFICE, "Get the news, then send a mail")
    news, mail = (await plan_for(OFFICE, "Only sport headlines", earlier=earlier)).plan.steps
    assert news.input == "Get the news\nOnly sport headlines"
    assert (news.approval, mail.approval) == (False, True)


async def test_a_next_step_builds_on_the_earlier_results():
    earlier = await ran(OFFICE, "Get the news")
    proposal = await plan_for(OFFICE, "Now translate it", earlier=earlier)
    assert graph(proposal) == {"news": set(), "translate": {"news"}}
    assert (proposal.reuse, proposal.plan.answer) == (("news",), "{{translate.output}}")


async def test_a_follow_up_is_planned_afresh_when_its_agent_is_gone():
    earlier = await ran(OFFICE, "Find today's news headlines")
    proposal = await plan_for(WITH_TWIN[-1:], "Only sport", earlier=earlier)
    assert (graph(proposal), proposal.reuse) == ({"wire": set()}, ())


async def test_a_model_may_reuse_only_what_has_finished():
    earlier = await ran(OFFICE, "Get the news, then send a mail", unfinished={"mail"})
    step = {"id": "t", "agent": "translate", "after": ["news"]}
    wrong = {"steps": [step], "reuse": ["news", "mail"]}
    with ScriptedModel(wrong, {"steps": [step], "reuse": ["news"], "request": "R"}) as server:
        proposal = await plan_for(OFFICE, "In French", earlier=earlier, server=server)
    assert graph(proposal) == {"news": set(), "t": {"news"}}
    assert (proposal.reuse, proposal.request) == (("news",), "R")


async def test_a_twin_takes_over_on_the_same_terms():
    proposal = await after_failure(WITH_TWIN)
    assert proposal.plan.steps == (replace(BULLETIN.steps[0], agent="wire"), *BULLETIN.steps[1:])


async def test_without_a_twin_the_other_work_goes_on():
    assert graph(await after_failure(OFFICE, sky="pending")) == {"sky": set()}


async def test_with_nothing_left_to_do_it_gives_up_with_a_reason():
    proposal = await after_failure(OFFICE)
    assert (proposal.plan, proposal.reason) == (None, "No other agent can do the work of 'news'.")


async def test_a_model_may_ask_the_user_in_place_of_a_failed_step():
    steps = [
        {"id": "get", "agent": "user", "input": "Paste the news."},
        {"id": "sky", "agent": "translate"},
    ]
    with ScriptedModel({"steps": steps}) as server:
        get, *others = (await after_failure(OFFICE, server=server)).plan.steps
    assert "Feed is down." in server.requests[0].text
    assert (get.agent, get.scope) == ("user", "desk")
    assert tuple(others) == BULLETIN.steps[1:]


async def test_a_fallback_is_a_twin_or_nobody():
    progress = (StepResult("get", "news", "failed"),)
    assert (await plan_for(WITH_TWIN, "", mode="fallback", progress=progress)).fallback == "wire"
    cards = (*OFFICE, Card("gossip", "Spreads rumours."))
    assert (await plan_for(cards, "", mode="fallback", progress=progress)).fallback is None
