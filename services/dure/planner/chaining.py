"""Stage 3 without a model: orders the matched agents and adds those they depend on."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Final

from msgspec.structs import replace

from dure.events.cards import Card
from dure.events.hub import Hit, ListAgents
from dure.events.plans import Plan, PlanStep
from dure.events.templates import escape
from dure.planner.catalog import Catalog
from dure.planner.dependencies import dependants, last_steps
from dure.planner.matching import CANDIDATES, Match
from dure.planner.naming import output_of, step_id, title
from dure.planner.reading import (
    is_listing,
    is_lookup,
    name_terms,
    needed_id,
    only_reads,
    returns_id,
    signature,
)
from dure.search.text import terms, words

LOOKUPS_MAX: Final = 2
"""In a row, before one step."""

_GIVES_ID: Final = re.compile(r"(?:\b|_)(?:ids?|identifier)\b|#\d|\b\d{5,}\b", re.I)


@dataclass
class Chain:
    """A plan as it grows. Every step's `after` is explicit."""

    catalog: Catalog
    request: str
    steps: dict[str, PlanStep] = field(default_factory=dict)
    cards: dict[str, Card] = field(default_factory=dict)

    def add(self, hit: Hit, text: str | None = None, *, quoted: bool = False) -> str:
        """A step for `text`, or for what the agent does. Unless `quoted`, it gets the request."""
        card = self.cards[hit.card.name] = hit.card
        step = PlanStep(
            id=step_id(card.name, self.steps),
            agent=card.name,
            title=title(text or card.description),
            input=escape(text) if text and quoted else "{{request}}",
            after=(),
            examples=hit.examples,
        )
        self.steps[step.id] = step
        return step.id

    def card(self, step: str) -> Card:
        return self.cards[self.steps[step].agent]

    def link(self, first: str, second: str) -> None:
        """Makes `second` wait for `first`, unless that would close a cycle."""
        step = self.steps[second]
        after = step.after or ()
        if first not in after and first not in dependants(list(self.steps.values()), {second}):
            self.steps[second] = replace(step, after=(*after, first))

    async def extend(self, matches: Sequence[Match]) -> list[str]:
        """Adds the matches and what they need. Returns the matches' own steps."""
        added = [self.add(m.hit, m.clause.text, quoted=len(matches) > 1) for m in matches]
        for step in added:
            await self._add_producers(step)
        for step in added:
            await self._add_lookup(step)
        self._follow_wording(added, matches)
        return added

    def plan(self) -> Plan:
        """The steps, each below those it waits for."""
        ordered: dict[str, PlanStep] = {}

        def place(step: PlanStep) -> None:
            if step.id not in ordered:
                for other in step.after or ():
                    place(self.steps[other])
                ordered[step.id] = step

        for step in self.steps.values():
            place(step)
        return Plan(tuple(ordered.values()), self._answer())

    def _answer(self) -> str | None:
        """A report that consumes all the rest is the answer; an action's receipt is not."""
        last, *others = last_steps(list(self.steps.values()))
        card = self.card(last.id)
        reports = bool(card.consumes and last.after) and not card.approval
        return output_of(last.id) if reports and not others else None

    async def _add_producers(self, step: str) -> None:
        for name in self.card(step).consumes:
            sources = [s for s in self.steps if s != step and name in self.card(s).produces]
            if not sources and (hit := await self._best_producer(name, self.card(step))):
                sources = [self.add(hit)]
                self.link(sources[0], step)
                await self._add_producers(sources[0])
            for source in sources:
                self.link(source, step)

    async def _best_producer(self, name: str, consumer: Card) -> Hit | None:
        records = await self.catalog.records(ListAgents(produces=(name,)))
        able = [r for r in records if name in r.card.produces and r.card.name != consumer.name]
        able = [record for record in able if record.online] or able
        if not able:
            return None
        names = [record.card.name for record in able]
        hits = await self.catalog.search(f"{name} {self.request}", 1, names)
        return hits[0] if hits else Hit(able[0].card, 0.0, {})

    async def _add_lookup(self, step: str, depth: int = 0) -> None:
        """An agent that needs an id which the request lacks comes after one that finds it."""
        card = self.card(step)
        wanted = needed_id(card)
        if wanted is None or card.consumes or depth == LOOKUPS_MAX:
            return
        for other in self.steps:
            if other != step and _supplies(self.card(other), card, wanted):
                self.link(other, step)
                return
        if _GIVES_ID.search(self.request):
            return
        subject = " ".join(dict.fromkeys([*words(card.name), *wanted.split()[:-1]]))
        hits = await self.catalog.search(f"search {subject} by name", CANDIDATES)
        lookups = [
            hit
            for hit in hits
            if hit.card.name not in self.cards
            and only_reads(hit.card)
            and (is_lookup(hit.card) or returns_id(hit.card, wanted))
            and _supplies(hit.card, card, wanted)
            and needed_id(hit.card) != wanted
        ]
        if lookups:
            lookup = self.add(max(lookups, key=lambda hit: returns_id(hit.card, wanted)))
            self.link(lookup, step)
            await self._add_lookup(lookup, depth + 1)

    def _follow_wording(self, steps: Sequence[str], matches: Sequence[Match]) -> None:
        for position, (step, found) in enumerate(zip(steps, matches, strict=True)):
            clause = found.clause
            if not position:
                continue
            if clause.beside:
                for other in self.steps[steps[position - 1]].after or ():
                    self.link(other, step)
                continue
            source = self._source_of(found, steps[:position], matches[:position])
            if source:
                self.link(source, step)
            if clause.ordered or (clause.refers_back and not source):
                self.link(steps[position - 1], step)
            if clause.closing and not only_reads(found.hit.card):
                for last in last_steps([self.steps[other] for other in steps[:position]]):
                    self.link(last.id, step)

    def _source_of(self, found: Match, steps: Sequence[str], before: Sequence[Match]) -> str | None:
        """The nearest earlier step whose result the clause mentions, as in "the tax amount"."""
        phrases = re.findall(
            r"\b(?:the|this|that|these|those)((?:\s+\w+){1,2})", found.clause.words
        )
        mentioned = set(terms(" ".join(phrases))) - name_terms(found.hit.card)
        for step, earlier in zip(reversed(steps), reversed(before), strict=True):
            _, outputs = signature(earlier.hit.card)
            if mentioned & {*name_terms(earlier.hit.card), *terms(" ".join(outputs))}:
                return step
        return None


def _supplies(source: Card, card: Card, wanted: str) -> bool:
    """Whether the source's result has the id that the card wants."""
    if needed_id(source) == wanted:
        return False
    if returns_id(source, wanted):
        return True
    topic = name_terms(card) if wanted == "id" else set(terms(wanted.removesuffix(" id")))
    return (is_lookup(source) or is_listing(source)) and bool(name_terms(source) & topic)
