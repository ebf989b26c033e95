"""Scores the planner on requests whose agents and edges are known."""

from collections.abc import Hashable, Sequence
from collections.abc import Set as AbstractSet
from dataclasses import dataclass

from dure.events.base import Message
from dure.events.cards import AgentRecord, Profile
from dure.events.hub import Agents, Found, ListAgents, SearchAgents
from dure.events.stages import PlanTask, Proposal
from dure.llm import BadReply, Model
from dure.planner.brief import Brief
from dure.planner.catalog import Catalog
from dure.planner.request import find_candidates, plan_request
from dure.search.index import Index


class Labelled(Message, frozen=True):
    request: str
    agents: tuple[str, ...]
    edges: tuple[tuple[str, str], ...] = ()
    """`[from, to]`: `to` runs after `from`."""


class Scores(Message, frozen=True):
    requests: int
    node_f1: float
    edge_f1: float
    candidate_recall: float
    """The share of needed agents among the candidates that a model is shown."""


@dataclass
class Tally:
    """Counts pooled over a set."""

    right: int = 0
    proposed: int = 0
    needed: int = 0

    def add(self, proposed: AbstractSet[Hashable], needed: AbstractSet[Hashable]) -> None:
        self.right += len(proposed & needed)
        self.proposed += len(proposed)
        self.needed += len(needed)

    @property
    def f1(self) -> float:
        return 2 * self.right / total if (total := self.proposed + self.needed) else 1.0

    @property
    def recall(self) -> float:
        return self.right / self.needed if self.needed else 1.0


async def score(rows: Sequence[Labelled], catalog: Catalog, model: Model | None) -> Scores:
    nodes, edges, shown = Tally(), Tally(), Tally()
    for row in rows:
        agents, links = await best_graph(row.request, catalog, model)
        nodes.add(agents, set(row.agents))
        edges.add(links, set(row.edges))
        hits = await find_candidates(row.request, catalog)
        shown.add({hit.card.name for hit in hits}, set(row.agents))
    return Scores(len(rows), nodes.f1, edges.f1, shown.recall)


async def best_graph(
    request: str, catalog: Catalog, model: Model | None
) -> tuple[set[str], set[tuple[str, str]]]:
    """The best proposal as a graph over agents. No plan is an empty graph."""
    try:
        outcome = await plan_request(Brief(PlanTask(request), catalog, model, guess=True))
    except BadReply:
        return set(), set()
    steps = outcome.plan.steps if isinstance(outcome, Proposal) and outcome.plan else ()
    agent = {step.id: step.agent for step in steps}
    edges = {(agent[other], step.agent) for step in steps for other in step.after or ()}
    return set(agent.values()), {(first, second) for first, second in edges if first != second}


@dataclass(frozen=True)
class Offline:
    """An index of cards in place of the hub. Every agent counts as online."""

    index: Index

    async def search(self, query: SearchAgents) -> Found:
        return await self.index.search(query)

    async def list(self, query: ListAgents) -> Agents:
        cards = [entry.card for entry in self.index.entries.values()]
        return Agents(
            tuple(
                AgentRecord(card, (Profile(),))
                for card in cards
                if (query.names is None or card.name in query.names)
                and (query.produces is None or set(query.produces) & set(card.produces))
            )
        )
