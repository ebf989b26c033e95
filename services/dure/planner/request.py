"""Plans a new request, by taking it through the four stages."""

from collections.abc import Sequence
from dataclasses import replace

from dure.events.errors import Invalid
from dure.events.hub import Hit, ListAgents
from dure.events.plans import Plan
from dure.events.stages import Proposal
from dure.planner import leftovers, matching
from dure.planner.analysis import Clause, analyse
from dure.planner.brief import NONE, Brief, Doubt, Outcome, no_agent, question
from dure.planner.catalog import Catalog
from dure.planner.chaining import Chain
from dure.planner.dependencies import settle
from dure.planner.drafting import Draft, draft, steps_of
from dure.planner.matching import CANDIDATES, Match, is_plausible, is_sure


async def plan_request(brief: Brief) -> Outcome:
    return await (_with_model(brief) if brief.model else _by_rules(brief))


async def find_candidates(text: str, catalog: Catalog) -> list[Hit]:
    """What a model is shown: the plan that the rules would make, then the searches' best."""
    found = await matching.search(analyse(text), catalog)
    chain = Chain(catalog, text)
    await chain.extend(matching.match(found))
    best = {hit.card.name: hit for hit in matching.candidates(found)}
    needed = [best.pop(name, Hit(card, 0.0, {})) for name, card in chain.cards.items()]
    hits = [*needed, *best.values()][: max(CANDIDATES, len(needed))]
    if len(hits) < CANDIDATES:
        # Keywords miss what is worded otherwise, and a model can still see the fit.
        shown = {hit.card.name for hit in hits}
        records = await catalog.records()
        hits += [Hit(r.card, 0.0, {}) for r in records if r.card.name not in shown]
        return hits[:CANDIDATES]
    return hits


async def _with_model(brief: Brief) -> Outcome:
    task = brief.task
    hits = await find_candidates(task.text, brief.catalog)
    if not hits or NONE.value in brief.answers.values():
        return no_agent(task.text)
    cards = {hit.card.name: hit.card for hit in hits}

    def outcome(written: Draft) -> Outcome:
        if written.steps or not (written.unsure or written.reason):
            return Proposal(settle(Plan(steps_of(written, task, hits)), cards, task.files))
        if not written.unsure:
            return Proposal(reason=written.reason)
        if brief.answers:
            raise Invalid("The user has already chosen. Write the plan with that agent.")
        return question([Doubt("agent", task.text, [cards[name] for name in written.unsure])])

    return outcome(await draft(brief, cards, outcome))


async def _by_rules(brief: Brief) -> Outcome:
    task = brief.task
    searches = await matching.search(analyse(task.text), brief.catalog)
    matches = [matching.for_files(found, task.files) for found in matching.match(searches)]
    if task.agents and len(task.agents) == 1:
        hits = [Hit(record.card, 0.0, {}) for record in await brief.catalog.records()]
        matches = matches or [Match(Clause(task.text, task.text), hit, ()) for hit in hits]
        brief = replace(brief, guess=True)
    keyed = {"agent" if not n else f"agent_{n + 1}": found for n, found in enumerate(matches)}
    chosen = await _as_answered(keyed, brief)
    if not chosen:
        return no_agent(task.text)
    chain = Chain(brief.catalog, task.text)
    await chain.extend(list(chosen.values()))
    unsure = {
        key: found
        for key, found in chosen.items()
        if not (brief.guess or key in brief.answers or is_sure(found, chain.cards))
    }
    if not unsure:
        left = [found.clause for key, found in keyed.items() if key not in chosen]
        if not brief.guess:  # Whoever names one agent has said that it is to do it all.
            unserved = leftovers.unserved(searches, chain.cards.values())
            left += [one for one in unserved if all(one.text not in it.text for it in left)]
        plan = settle(chain.plan(), chain.cards, task.files)
        return Proposal(plan, left_out=leftovers.notice(left))
    doubts = [_doubt(key, found, bool(task.agents)) for key, found in unsure.items()]
    return question(doubts) if all(doubt.closest for doubt in doubts) else no_agent(task.text)


async def _as_answered(matches: dict[str, Match], brief: Brief) -> dict[str, Match]:
    """The matches, with the agents that the user picked and less the parts they dismissed."""
    chosen = dict(matches)
    for key, found in matches.items():
        if (name := brief.answers.get(key)) is None:
            continue
        hits: Sequence[Hit] = [hit for hit in found.hits if hit.card.name == name]
        if not hits and name != NONE.value:
            records = await brief.catalog.records(ListAgents((name,)))
            hits = [Hit(record.card, 0.0, {}) for record in records]
        if hits:
            chosen[key] = replace(found, hit=hits[0])
        else:
            del chosen[key]
    return chosen


def _doubt(key: str, found: Match, named: bool) -> Doubt:
    closest = [hit.card for hit in found.hits if named or is_plausible(hit)]
    return Doubt(key, found.clause.text, closest)
