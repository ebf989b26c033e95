"""The plans that the team patterns turn into."""

import pytest

from dure.events.cards import Card
from dure.events.errors import Invalid
from dure.planner.patterns import TEAM_MAX, bid
from tests.support.planning import graph, plan_for

TEAM = (
    Card("scout", tags=("search",)),
    Card("maths", tags=("numbers", "sum"), level=1),
    Card("tidy", tags=("정리",), level=1),
    Card("chief", tags=("decide",), level=2),
)


async def test_each_level_sees_all_the_levels_before():
    proposal = await plan_for(TEAM, "Go", pattern="hierarchical")
    assert graph(proposal) == {
        "scout": set(),
        "maths": {"scout"},
        "tidy": {"scout"},
        "chief": {"scout", "maths", "tidy"},
    }
    assert proposal.plan.answer == "{{chief.output}}"


@pytest.mark.parametrize(
    ("card", "text", "expected"),
    [
        (TEAM[1], "Sum the numbers, all the numbers", 2),
        (TEAM[1], "A summary", None),
        (TEAM[2], "자료를 정리하고 보내줘", 1),
        (TEAM[2], "정리좀", 1),
        (TEAM[0], "Ask the scout", 1),
        (Card("anyone"), "Anything", 0),
    ],
)
def test_a_bid_counts_matching_words(card, text, expected):
    assert bid(card, text) == expected


async def test_the_best_bid_takes_the_task():
    cards = (Card("anyone"), *TEAM)
    assert graph(await plan_for(cards, "Search and sum numbers", pattern="market")) == {
        "maths": set()
    }
    assert graph(await plan_for(cards, "Sing", pattern="market")) == {"anyone": set()}


async def test_a_pipeline_feeds_each_stage_and_stops_at_a_failure():
    proposal = await plan_for(
        TEAM, "Search", pattern="market, blackboard", agents=("scout", "tidy"), promote=True
    )
    assert graph(proposal) == {"scout": set(), "scout-2": {"scout"}, "tidy": {"scout"}}
    assert {step.on_failure for step in proposal.plan.steps} == {"abort"}
    assert [step.promote for step in proposal.plan.steps] == [False, True, True]


async def test_without_named_agents_the_best_matched_agents_team_works():
    others = [Card(f"other-{n}") for n in range(TEAM_MAX * 2)]
    cards = (*others, Card("poet", "Writes verse.", team="arts"), Card("editor", team="arts"))
    assert graph(await plan_for(cards, "Write verse", pattern="blackboard")).keys() == {
        "poet",
        "editor",
    }


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"pattern": "markt"}, "Did you mean 'market'"),
        ({"pattern": "market,"}, "no pattern ''"),
        ({"pattern": "market"}, "No agent bid"),
        ({"pattern": "supervisor"}, "Set DURE_MODEL"),
        ({"pattern": "blackboard", "agents": ("scot",)}, "Did you mean 'scout'"),
    ],
)
async def test_a_pattern_that_cannot_run_says_why(fields, message):
    with pytest.raises(Invalid, match=message):
        await plan_for(TEAM, "Sing", **fields)
