"""When the planner starts an agent unasked, on keywords alone."""

import pytest
from msgspec.structs import replace

from dure.events.cards import Card, Skill
from dure.events.values import Need
from tests.support.planning import OFFICE, graph, plan_for

ORDER = Card(
    "order",
    "Invests: places the order for a portfolio. 투자 주문을 실행합니다.",
    examples=("Invest my savings", "Place the order", "내 돈을 투자해줘"),
)
BALANCE = Card("balance", "Gives an account's balance.", examples=("Am I rich?",), repeatable=True)
PROOFREAD = Card("proofread", "Proofreads a draft.", examples=("Proofread this page",))
CARDS = (*OFFICE, ORDER, BALANCE, PROOFREAD)


@pytest.mark.parametrize("text", ["Order a pizza", "Cancel my order", "피자 주문해줘"])
@pytest.mark.parametrize("order", [ORDER, replace(ORDER, examples=(), approval=True)])
async def test_one_shared_word_does_not_start_an_agent_with_effects(text, order):
    need = await plan_for((*OFFICE, order), text)
    assert isinstance(need, Need)
    assert "order" in need.fields[0].choices


@pytest.mark.parametrize(
    ("text", "agent"),
    [
        ("Check my balance", "balance"),
        ("Proofread my essay", "proofread"),
        ("Mail Bo", "mail"),
        ("Please invest", "order"),
        ("Invest half of my savings", "order"),
        ("투자 주문해줘", "order"),
    ],
)
async def test_plain_requests_start(text, agent):
    assert graph(await plan_for(CARDS, text)) == {agent: set()}


async def test_an_example_starts_its_agent_however_much_else_the_card_says():
    skills = tuple(Skill(description=f"Handles desk tickets of kind {n}.") for n in range(30))
    desk = Card("desk", "Helps staff.", skills, examples=("Reset my password",))
    assert graph(await plan_for((*OFFICE, desk), "Please reset my password")) == {"desk": set()}


async def test_an_example_that_two_agents_give_decides_nothing():
    cards = (
        Card("hotels", "Books a hotel stay.", examples=("Plan my trip",)),
        Card("flights", "Books a flight seat.", examples=("Plan my trip",)),
    )
    assert isinstance(await plan_for(cards, "Plan my trip"), Need)
