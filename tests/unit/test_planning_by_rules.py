"""Plans made without a model, and the check of dependencies that every plan passes."""

import pytest

from dure.events.cards import Card, Skill
from dure.events.plans import Plan, PlanStep
from dure.events.templates import expand_text
from dure.events.values import FileRef, Need
from dure.planner.dependencies import settle
from tests.support.planning import FUNDS, MAIL, OFFICE, WEATHER, graph, plan_for

BOOKINGS = (Card("hotels", "Books a hotel stay."), Card("flights", "Books a flight seat."))


async def test_one_agent_gets_the_whole_request():
    proposal = await plan_for(OFFICE, "I live in Seoul. What is the weather forecast?")
    assert [(step.agent, step.input) for step in proposal.plan.steps] == [
        ("weather", "{{request}}")
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Get the news and check the weather", {"news": set(), "weather": set()}),
        ("Get the news, then check the weather", {"news": set(), "weather": {"news"}}),
        ("Get the news and translate it", {"news": set(), "translate": {"news"}}),
        ("Send a mail after you get the news", {"news": set(), "mail": {"news"}}),
        (
            "Get the news. Check the weather. Finally, send an email to Bo.",
            {"news": set(), "weather": set(), "mail": {"news", "weather"}},
        ),
        ("Check the weather in Oslo and check the weather in Rome", {"weather": set()}),
    ],
)
async def test_wording_decides_what_runs_in_parallel(text, expected):
    assert graph(await plan_for(OFFICE, text)) == expected


@pytest.mark.parametrize("text", ["Write an investment report", "투자 보고서 좀 작성해 주세요"])
async def test_a_report_pulls_in_all_that_it_consumes(text):
    proposal = await plan_for(FUNDS, text)
    assert graph(proposal) == {
        "balance": set(),
        "allocation": {"balance"},
        "stocks": {"allocation"},
        "bonds": {"allocation"},
        "report": {"stocks", "bonds"},
    }
    assert proposal.plan.answer == "{{report.output}}"


async def test_an_actions_receipt_does_not_hide_the_other_results():
    plan = (await plan_for(FUNDS, "Place an order")).plan
    assert (plan.steps[-1].agent, plan.answer) == ("order", None)


@pytest.mark.parametrize(
    "text",
    [
        "I need the weather forecast. Can you find it for me?",
        "Hello! What is the weather? Please provide the information. Thank you.",
    ],
)
async def test_courtesy_is_no_step(text):
    assert graph(await plan_for(OFFICE, text)) == {"weather": set()}


async def test_agents_that_consume_each_other_make_no_cycle():
    cards = (
        Card("draft", "Drafts an essay.", consumes=("notes",), produces=("essay",)),
        Card("critic", "Criticises.", consumes=("essay",), produces=("notes",)),
    )
    assert graph(await plan_for(cards, "Draft an essay")) == {"critic": set(), "draft": {"critic"}}


async def test_a_lookup_comes_first_unless_the_request_has_the_id():
    def card(name, description, signature):
        return Card(name, description, (Skill(description=signature),))

    cards = (
        card("create_customer", "Creates a customer.", "Inputs: name. Returns: customer_id."),
        card("find_customer", "Finds a customer.", "Inputs: name. Returns: customer_id."),
        card("invoices", "Lists unpaid invoices.", "Inputs: customer_id. Returns: invoices."),
    )
    assert graph(await plan_for(cards, "List the unpaid invoices of Acme")) == {
        "find_customer": set(),
        "invoices": {"find_customer"},
    }
    assert graph(await plan_for(cards, "List unpaid invoices for id 7")) == {"invoices": set()}


async def test_braces_in_a_request_stay_text():
    proposal = await plan_for(OFFICE, "Get the news, then translate '{{news.output}} {{'")
    assert expand_text(proposal.plan.steps[1].input, None) == "translate '{{news.output}} {{'"


async def test_when_unsure_it_asks_and_goes_on_from_the_answer():
    need = await plan_for(BOOKINGS, "Book something")
    assert isinstance(need, Need)
    (field,) = need.fields
    assert set(field.choices[:2]) == {"hotels", "flights"}
    assert not field.keep
    picked = await plan_for(BOOKINGS, "Book something", answers={field.name: "hotels"})
    assert graph(picked) == {"hotels": set()}
    dismissed = await plan_for(BOOKINGS, "Book something", answers={field.name: "none"})
    assert dismissed.plan is None


async def test_twins_are_no_reason_to_ask():
    twins = [Card(name, "Finds today's news headlines.") for name in ("wire", "press", "herald")]
    assert len(graph(await plan_for(twins, "Find the headlines"))) == 1


@pytest.mark.parametrize("text", ["Tune my piano", "", "?!"])
async def test_when_nothing_fits_it_says_so(text):
    proposal = await plan_for(OFFICE, text)
    assert proposal.plan is None
    assert "No registered agent fits" in proposal.reason


async def test_only_the_named_agents_are_used():
    assert graph(await plan_for(OFFICE, "Check the weather", agents=("news",))) == {"news": set()}
    need = await plan_for(OFFICE, "Tune my piano", agents=("news", "mail"))
    assert set(need.fields[0].choices[:-1]) == {"news", "mail"}


def test_duplicate_steps_are_merged():
    steps = (
        PlanStep("a", "weather", after=()),
        PlanStep("b", "weather", after=()),
        PlanStep("c", "mail", after=("a", "b")),
    )
    plan = settle(Plan(steps), {"weather": WEATHER, "mail": MAIL})
    assert [(step.id, step.after) for step in plan.steps] == [("a", ()), ("c", ("a",))]


async def test_a_file_goes_to_the_step_that_names_it():
    files = tuple(FileRef(name, name, "text/plain", 1, "") for name in ("a[1].txt", "b.txt"))
    proposal = await plan_for(OFFICE, "Translate a[1].txt and get the news", files=files)
    assert [step.files for step in proposal.plan.steps] == [("a[[]1].txt",), None]


async def test_an_attachment_decides_between_agents_that_fit_alike():
    cards = (
        Card("photos", "Summarises a picture.", accepts=("image/*",)),
        Card("papers", "Summarises a document.", accepts=("application/pdf",)),
    )
    for media_type, expected in {"image/png": "photos", "application/pdf": "papers"}.items():
        files = (FileRef("1", "scan", media_type, 1, ""),)
        assert graph(await plan_for(cards, "Summarise this", files=files)) == {expected: set()}
