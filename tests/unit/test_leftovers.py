"""Which parts of a request the planner reports as left out, without a model."""

import pytest

from dure.events.cards import Card
from tests.support.planning import OFFICE, plan_for

CARDS = (*OFFICE, Card("잔액", "계좌 잔액을 조회합니다.", repeatable=True))


@pytest.mark.parametrize(
    ("text", "part"),
    [
        ("Get the weather forecast for Oslo and buy a train ticket", "Buy a train ticket"),
        ("Find today's news, then fax it to Bob", "Fax it to Bob"),
        ("Order a pizza, then find the news headlines and translate them", "Order a pizza"),
        ("계좌 잔액을 조회하고 피자를 주문해줘", "피자를 주문해줘"),
    ],
)
async def test_a_part_that_no_agent_fits_is_named(text, part):
    proposal = await plan_for(CARDS, text)
    assert proposal.plan and proposal.left_out.endswith(f": “{part}”")
    assert "\n" not in proposal.left_out


@pytest.mark.parametrize(
    "text",
    [
        "Find the news headlines and translate them",
        "Find the news headlines. Make it short. Thanks!",
        "Hi, how are you? Get the weather forecast for Oslo",
        "Get the weather forecast. I am going hiking.",
        "Get the weather forecast. I need it by tomorrow morning.",
        "Get the weather forecast for Oslo and tell me the result",
        "안녕하세요. 계좌 잔액을 조회해줘. 짧게 해줘",
    ],
)
async def test_courtesy_background_and_manner_are_not(text):
    proposal = await plan_for(CARDS, text)
    assert proposal.plan and proposal.left_out is None


async def test_a_part_for_which_the_user_picked_no_agent_is_named():
    text = "Find the news headlines and translate them"
    proposal = await plan_for(CARDS, text, answers={"agent_2": "none"})
    assert proposal.left_out.endswith("“Translate them”")
