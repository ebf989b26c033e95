"""Plans a follow-up from the earlier run, keeping the results that still hold."""

from collections.abc import Collection, Mapping, Sequence
from typing import Final

from msgspec.structs import replace

from dure.events.cards import Card
from dure.events.errors import Invalid, suggest
from dure.events.hub import ListAgents
from dure.events.plans import LEAD, USER, Plan, PlanStep
from dure.events.stages import EarlierRun, Proposal
from dure.events.templates import escape, references
from dure.events.values import excerpt
from dure.events.views import SUCCEEDED
from dure.planner import leftovers
from dure.planner.analysis import analyse
from dure.planner.brief import Brief, Outcome, no_agent
from dure.planner.chaining import Chain
from dure.planner.dependencies import agents_of, dependants, last_steps, settle, without
from dure.planner.drafting import Draft, draft, steps_of
from dure.planner.matching import Match, fit, is_sure, match, search
from dure.planner.naming import output_of
from dure.planner.progress import described
from dure.planner.request import find_candidates, plan_request

_RULES: Final = """The request is a follow-up to `earlier_request`, done as `earlier_steps` shows.
List in `reuse` the finished steps whose results still hold and are still wanted, and write only
the steps to do now; their `after` may name reused steps. Never repeat an action, such as an order
or a message, unless the follow-up asks for another. Give the revised request in `request`."""


async def plan_continuation(brief: Brief, earlier: EarlierRun) -> Outcome:
    """What the earlier run canceled at work needs a yes to start again, unless it is repeatable."""
    outcome = await _follow_up(brief, earlier)
    cut_short = {agent for result in earlier.results for agent in result.cut_short}
    if not (cut_short and isinstance(outcome, Proposal) and outcome.plan):
        return outcome
    records = await brief.catalog.records(ListAgents(tuple(cut_short)))
    doubtful = {record.card.name for record in records if not record.card.repeatable}
    doubtful |= {one.agent for one in earlier.results if doubtful.intersection(one.cut_short)}
    steps = tuple(
        replace(step, approval=True) if step.agent in doubtful else step
        for step in outcome.plan.steps
    )
    return replace(outcome, plan=replace(outcome.plan, steps=steps))


async def _follow_up(brief: Brief, earlier: EarlierRun) -> Outcome:
    names = {name for step in earlier.plan.steps for name in agents_of(step)}
    records = await brief.catalog.records(ListAgents(tuple(names)))
    cards = {record.card.name: record.card for record in records}
    if names - cards.keys():
        return await _from_scratch(brief, earlier)
    if brief.model:
        return await _with_model(brief, earlier, cards)
    searches = await search(analyse(brief.task.text), brief.catalog)
    matches = match(searches)
    chosen = {*cards, *(found.agent for found in matches)}
    if any(found.agent not in cards and is_sure(found, chosen - cards.keys()) for found in matches):
        left = leftovers.unserved(searches, [*cards.values(), *(one.hit.card for one in matches)])
        proposal = await _extended(brief, earlier, cards, matches)
        return replace(proposal, left_out=leftovers.notice(left))
    return await _revised(brief, earlier, cards)


def _finished(earlier: EarlierRun) -> set[str]:
    planned = {step.id for step in earlier.plan.steps}
    return {result.id for result in earlier.results if result.status in SUCCEEDED} & planned


def _together(brief: Brief, earlier: EarlierRun) -> str:
    return f"{earlier.request}\n{brief.task.text}".strip()


async def _from_scratch(brief: Brief, earlier: EarlierRun) -> Outcome:
    """For when an agent of the earlier plan is gone."""
    request = _together(brief, earlier)
    outcome = await plan_request(brief.about(request))
    return replace(outcome, request=request) if isinstance(outcome, Proposal) else outcome


async def _with_model(brief: Brief, earlier: EarlierRun, cards: Mapping[str, Card]) -> Outcome:
    together = _together(brief, earlier)
    hits = await find_candidates(together, brief.catalog)
    cards = {**cards, **{hit.card.name: hit.card for hit in hits}}
    finished = _finished(earlier)

    def outcome(written: Draft) -> Proposal:
        if not written.steps and (written.reason or written.unsure):
            return Proposal(reason=written.reason or no_agent(brief.task.text).reason)
        for name in set(written.reuse) - finished:
            raise Invalid(f"{name!r} is no finished step to reuse. {suggest(name, finished)}")
        fresh = [
            step for step in steps_of(written, brief.task, hits) if step.id not in written.reuse
        ]
        kept = _kept(earlier.plan.steps, set(written.reuse))
        plan = settle(Plan((*kept, *fresh)), cards, brief.task.files)
        reuse = tuple(step.id for step in plan.steps if step.id in written.reuse)
        return Proposal(plan, reuse, written.request or together)

    steps = described(earlier.plan, earlier.results)
    request = excerpt(earlier.request, 4_000)
    return outcome(
        await draft(brief, cards, outcome, _RULES, earlier_request=request, earlier_steps=steps)
    )


def _kept(steps: Sequence[PlanStep], ids: set[str]) -> list[PlanStep]:
    """These steps, cut loose from the others. They do not run again, so need no inputs."""
    return [
        step
        if ids.issuperset(step.after or ())
        else PlanStep(step.id, step.agent, step.title, after=tuple(ids & {*(step.after or ())}))
        for step in steps
        if step.id in ids
    ]


async def _extended(
    brief: Brief, earlier: EarlierRun, cards: Mapping[str, Card], matches: Sequence[Match]
) -> Proposal:
    """A next step, such as "now translate it", works on what the earlier run found."""
    kept = _kept(earlier.plan.steps, _finished(earlier))
    own = {name: Card(name) for name in (USER, LEAD)}
    given = {step.id: step for step in kept}
    chain = Chain(brief.catalog, brief.task.text, dict(given), {**cards, **own})
    for step in await chain.extend(matches):
        if len(matches) == 1:
            chain.steps[step] = replace(chain.steps[step], input=escape(brief.task.text))
        if not chain.steps[step].after:
            for last in last_steps(kept):
                chain.link(last.id, step)
    fresh = last_steps([step for step in chain.steps.values() if step.id not in given])
    plan = replace(chain.plan(), answer=output_of(fresh[0].id) if len(fresh) == 1 else None)
    plan = settle(plan, chain.cards, brief.task.files)
    return Proposal(plan, _among(plan, given), _together(brief, earlier))


async def _revised(brief: Brief, earlier: EarlierRun, cards: Mapping[str, Card]) -> Proposal:
    """Redoes the steps that the follow-up is about, or all if it does not say, and what follows."""
    steps, finished = earlier.plan.steps, _finished(earlier)
    ids = {step.id for step in steps}
    meant = await _agents_meant(brief, list(cards))
    targets = {step.id for step in steps if step.agent in meant}
    answered = {step.id for step in steps if step.agent == USER}
    redo = dependants(steps, (targets or ids - answered) | (ids - finished))
    again = [s for s in steps if s.id in (redo & finished) - targets and s.agent in cards]
    approved = {s.id for s in again if s.approval or cards[s.agent].approval}
    # An effect that the follow-up does not ask for happens again only after a yes.
    effects = {s.id for s in again if len(steps) > 1 and not cards[s.agent].repeatable}
    plan = without(earlier.plan, dependants(steps, approved))
    if not redo.intersection(step.id for step in plan.steps):
        plan, effects = earlier.plan, approved
    revised = tuple(
        _with_follow_up(step, brief.task.text, step.id in effects) if step.id in redo else step
        for step in plan.steps
    )
    plan = settle(replace(plan, steps=revised), cards, brief.task.files)
    return Proposal(plan, _among(plan, finished - redo), _together(brief, earlier))


async def _agents_meant(brief: Brief, names: Sequence[str]) -> set[str]:
    hits = await brief.catalog.search(brief.task.text, len(names), names) if names else ()
    named = [hit for hit in hits if hit.parts.get("coverage", 0.0) > 0 and fit(hit) >= 0.2]
    return {hit.card.name for hit in named if fit(hit) >= 0.8 * max(map(fit, named))}


def _with_follow_up(step: PlanStep, text: str, approval: bool) -> PlanStep:
    """A step that quotes its part of the request would not otherwise hear of the change."""
    if isinstance(step.input, str) and ("request",) not in references(step.input):
        step = replace(step, input=f"{step.input}\n{escape(text)}")
    return replace(step, approval=step.approval or approval)


def _among(plan: Plan, ids: Collection[str]) -> tuple[str, ...]:
    return tuple(step.id for step in plan.steps if step.id in ids)
