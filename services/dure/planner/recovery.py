"""After a failure: names a stand-in, or mends the plan around what has already happened."""

from collections.abc import Collection
from typing import Final

from msgspec.structs import replace

from dure.events.base import as_text
from dure.events.errors import Invalid, NotFound
from dure.events.hub import Hit, SearchAgents
from dure.events.plans import Plan, PlanStep
from dure.events.stages import Proposal
from dure.events.validation import validate
from dure.events.views import Status
from dure.planner.brief import Brief
from dure.planner.dependencies import agents_of, dependants, without
from dure.planner.drafting import Draft, draft, steps_of
from dure.planner.matching import DEPTH
from dure.planner.progress import described
from dure.planner.request import find_candidates

_RULES: Final = """A step of the plan in `steps_so_far` has failed. Write only the steps to add or
change; all others stay. Reuse the failed step's id to replace it: with another agent, a mended
input, or a question to the user. A failed step that you do not replace is dropped with all that
wait for it, unless you rewrite those too. Steps that have started cannot change. Do not try the
same thing again. If nothing can help, write no steps and say why in `reason`."""


async def name_stand_in(brief: Brief) -> Proposal:
    """A failed agent's closest twin, or the agent that a sender's work is best forwarded to."""
    task = brief.task
    sender = task.progress[0].agent
    if task.progress[0].status == Status.FAILED:
        hit = await _twin(brief, sender, {result.agent for result in task.progress})
    else:
        hits = await brief.catalog.find(
            SearchAgents(task.text.strip() or sender, DEPTH, sender=sender)
        )
        hit = next((hit for hit in hits if hit.online and hit.card.name != sender), None)
    if hit is None:
        return Proposal(reason=f"No other agent that is online can take over from {sender!r}.")
    return Proposal(fallback=hit.card.name)


async def replan(brief: Brief, plan: Plan) -> Proposal:
    status = {result.id: result.status for result in brief.task.progress}
    failed = [
        step
        for step in plan.steps
        if status.get(step.id) == Status.FAILED and step.on_failure != "continue"
    ]
    tried = {result.agent for result in brief.task.progress if result.status == Status.FAILED}
    twins = {step.id: await _twin(brief, step.agent, tried) for step in failed}
    pending = {step.id for step in plan.steps if status.get(step.id, "pending") == "pending"}
    if brief.model:
        return await _with_model(brief, plan, twins, pending)
    lost = dependants(plan.steps, {step for step, twin in twins.items() if twin is None})
    if not (pending | twins.keys()) - lost:
        names = ", ".join(sorted({repr(step.agent) for step in failed}))
        return Proposal(reason=f"No other agent can do the work of {names}.")
    steps = tuple(_handed_to(step, twins.get(step.id)) for step in plan.steps)
    return Proposal(without(replace(plan, steps=steps), lost))


async def _twin(brief: Brief, agent: str, tried: Collection[str]) -> Hit | None:
    try:
        hits = await brief.catalog.find(SearchAgents("", DEPTH, diverse=False, twins_of=agent))
    except NotFound:  # It was removed, or is `user` or `lead`.
        return None
    return next((hit for hit in hits if hit.online and hit.card.name not in tried), None)


def _handed_to(step: PlanStep, twin: Hit | None) -> PlanStep:
    if twin is None or (step.check and step.check.verifier == twin.card.name):
        return step
    return replace(step, agent=twin.card.name, examples=twin.examples, fallback=None)


async def _with_model(
    brief: Brief, plan: Plan, twins: dict[str, Hit | None], pending: set[str]
) -> Proposal:
    task = brief.task
    work = " ".join(step.title or as_text(step.input) for step in plan.steps if step.id in twins)
    hits = [*filter(None, twins.values()), *await find_candidates(task.text or work, brief.catalog)]
    cards = {hit.card.name: hit.card for hit in hits}
    known = {*cards, *(name for step in plan.steps for name in agents_of(step))}

    def outcome(written: Draft) -> Proposal:
        if not written.steps:
            return Proposal(reason=written.reason or "The planner sees no other way.")
        mended = _mended(plan, steps_of(written, task, hits), set(twins), pending)
        return Proposal(validate(mended, known))

    so_far = described(plan, task.progress)
    return outcome(await draft(brief, cards, outcome, _RULES, steps_so_far=so_far))


def _mended(plan: Plan, written: tuple[PlanStep, ...], failed: set[str], pending: set[str]) -> Plan:
    """A rewritten step keeps its terms, such as its check, scope and approval."""
    steps = {step.id: step for step in plan.steps}
    for step in written:
        old = steps.get(step.id)
        if old is None:
            steps[step.id] = step
        elif step.id in failed or step.id in pending:
            changed = {
                name: getattr(step, name) for name in ("agent", "input", "after", "examples")
            }
            steps[step.id] = replace(old, title=step.title or old.title, **changed)
    rewritten = {step.id for step in written}
    lost = dependants(list(steps.values()), failed - rewritten)
    for step_id in lost & rewritten:
        raise Invalid(f"Step {step_id!r} waits for a failed step. Replace that, or do without it.")
    return without(replace(plan, steps=tuple(steps.values())), lost)
