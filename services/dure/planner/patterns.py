"""The team patterns, each written out as the steps of an ordinary plan."""

from collections.abc import Sequence
from typing import Final

from msgspec.structs import replace

from dure.events.cards import Card
from dure.events.errors import Invalid, suggest
from dure.events.patterns import pipeline
from dure.events.plans import LEAD, Plan, PlanStep
from dure.events.templates import escape
from dure.planner.brief import Brief
from dure.planner.naming import output_of, step_id, title
from dure.search.text import content_words, stem

TEAM_MAX: Final = 8
"""Agents in a pattern whose caller names none."""

Round = list[PlanStep]
"""Steps that run in parallel, and see the results of all earlier rounds."""


async def plan_pattern(brief: Brief, pattern: str) -> Plan:
    stages = pipeline(pattern)
    if "supervisor" in stages and not brief.model:
        raise Invalid("The supervisor pattern needs a model. Set DURE_MODEL.", code="no_model")
    cards = await _available(brief)
    steps: dict[str, PlanStep] = {}
    for position, stage in enumerate(stages, start=1):
        promote = brief.task.promote and (stage == "blackboard" or position == len(stages))
        for round_ in await _rounds(stage, cards, brief):
            before = tuple(steps)
            for step in round_:
                name = step_id(step.agent, steps)
                steps[name] = replace(
                    step,
                    id=name,
                    title=title(brief.task.text),
                    after=before,
                    on_failure="abort",
                    promote=promote,
                )
    planned = tuple(steps.values())
    return Plan(planned, _answer(planned[len(before) :]))


def bid(card: Card, text: str) -> int | None:
    """How many of the task's words the name and tags have. Without tags, an agent always bids."""
    tags = [*card.tags, *(tag for skill in card.skills for tag in skill.tags)]
    own = {stem(word) for word in content_words(" ".join([card.name, *tags]))}
    # Korean joins endings and other words to a root, more than a stemmer knows.
    roots = tuple(word for word in own if len(word) > 1 and "가" <= word[0] <= "힣")
    asked = {stem(word) for word in content_words(text)}
    score = sum(word in own or word.startswith(roots) for word in asked)
    return score if score or not tags else None


async def _available(brief: Brief) -> list[Card]:
    named = brief.task.agents
    records = await brief.catalog.records()
    cards = {record.card.name: record.card for record in records if named or record.online}
    for name in set(named or ()) - cards.keys():
        known = [record.card.name for record in await brief.catalog.unlimited().records()]
        raise Invalid(f"There is no agent {name!r}. {suggest(name, known)}", code="unknown_agent")
    if not cards:
        raise Invalid("No agent is online. Start a worker with some.", code="no_agents")
    return [cards[name] for name in dict.fromkeys(named or sorted(cards))]


async def _rounds(stage: str, cards: list[Card], brief: Brief) -> list[Round]:
    if stage == "market":
        return [[PlanStep("", _highest_bidder(cards, brief.task.text).name)]]
    if stage == "network":
        first = (await _ranked(cards, brief))[0].name
        others = tuple(name for name in brief.task.agents or () if name != first)
        return [[PlanStep("", first, network=True, members=others)]]
    team = cards if brief.task.agents else await _team(cards, brief)
    if stage == "supervisor":
        return [[PlanStep("", LEAD, members=tuple(card.name for card in team))]]
    if stage == "blackboard":
        return [[PlanStep("", card.name) for card in team]]
    levels = sorted({card.level for card in team})
    return [[PlanStep("", card.name) for card in team if card.level == level] for level in levels]


def _highest_bidder(cards: Sequence[Card], text: str) -> Card:
    bids = {card.name: score for card in cards if (score := bid(card, text)) is not None}
    if not bids:
        raise Invalid(
            "No agent bid: none has a word of the task in its name or tags.", code="no_bids"
        )
    return max((card for card in cards if card.name in bids), key=lambda card: bids[card.name])


async def _ranked(cards: list[Card], brief: Brief) -> list[Card]:
    """Those that match the task best, best first."""
    hits = await brief.catalog.search(brief.task.text, TEAM_MAX, [card.name for card in cards])
    return [hit.card for hit in hits] or cards[:TEAM_MAX]


async def _team(cards: list[Card], brief: Brief) -> list[Card]:
    """The team of the best-matched agent; without one, the agents that match best."""
    if len(cards) <= TEAM_MAX and len({card.team for card in cards}) == 1:
        return cards
    ranked = await _ranked(cards, brief)
    team = ranked[0].team
    return [card for card in cards if card.team == team] if team else ranked


def _answer(last: Sequence[PlanStep]) -> str:
    """The last round's results, so that a pattern costs no model call of its own."""
    if len(last) == 1:
        return output_of(last[0].id)
    return "\n\n".join(f"## {escape(step.agent)}\n\n{output_of(step.id)}" for step in last)
