"""Stage 4: merges duplicate steps, assigns files, and validates the graph."""

import glob
import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatch

from msgspec.structs import replace

from dure.events.base import as_text, encode
from dure.events.cards import Card
from dure.events.plans import AUTO, LEAD, USER, Plan, PlanStep
from dure.events.templates import references
from dure.events.validation import answer_sources, validate
from dure.events.values import FileRef


def settle(plan: Plan, cards: Mapping[str, Card], files: Sequence[FileRef] = ()) -> Plan:
    """The plan as it will run. Raises `InvalidPlan`, with the step and the fix."""
    plan = merge_duplicates(validate(plan, cards))
    return replace(plan, steps=tuple(assign_files(step, cards, files) for step in plan.steps))


def merge_duplicates(plan: Plan) -> Plan:
    """Keeps the first of steps that differ only in id and title, unless a template names one."""
    named = {name for step in plan.steps for name, *_ in references(step.input)}
    named.update(answer_sources(plan.answer or ""))
    first: dict[bytes, str] = {}
    merged: dict[str, str] = {}

    def after(step: PlanStep) -> tuple[str, ...]:
        return tuple(dict.fromkeys(merged.get(other, other) for other in step.after or ()))

    for step in plan.steps:
        work = encode(replace(step, id="", title="", after=tuple(sorted(after(step)))))
        if first.setdefault(work, step.id) != step.id and step.id not in named:
            merged[step.id] = first[work]
    kept = (replace(step, after=after(step)) for step in plan.steps if step.id not in merged)
    return replace(plan, steps=tuple(kept))


def assign_files(step: PlanStep, cards: Mapping[str, Card], files: Sequence[FileRef]) -> PlanStep:
    """A first step whose input names some of the attachments gets only those.

    Any other keeps the default: the attachments and dependencies' files that its agent accepts.
    """
    if step.files is not None or step.after or step.agent not in cards:
        return step
    text = as_text(step.input)
    named = [
        glob.escape(file.name)
        for file in files
        if re.search(rf"(?<![\w.-]){re.escape(file.name)}(?![a-z\d_-])", text, re.I)
        and accepts(cards[step.agent], file)
    ]
    return replace(step, files=tuple(named)) if named else step


def accepts(card: Card, file: FileRef) -> bool:
    return any(fnmatch(file.media_type.partition(";")[0], pattern) for pattern in card.accepts)


def agents_of(step: PlanStep) -> set[str]:
    """The registered agents that a step names, in any role."""
    verifier = step.check.verifier if step.check else None
    named = {step.agent, step.fallback, verifier, *step.members}
    return {name for name in named if name} - {USER, LEAD, AUTO}


def dependants(steps: Sequence[PlanStep], ids: set[str]) -> set[str]:
    """These steps and all that wait for them, however indirectly."""
    waiting: dict[str, list[str]] = {}
    for step in steps:
        for other in step.after or ():
            waiting.setdefault(other, []).append(step.id)
    reached, frontier = set(ids), list(ids)
    while frontier:
        fresh = set(waiting.get(frontier.pop(), ())) - reached
        reached |= fresh
        frontier += fresh
    return reached


def without(plan: Plan, ids: set[str]) -> Plan:
    """The plan less these steps, and less its answer if that needs one of them."""
    lost = ids.intersection(answer_sources(plan.answer or ""))
    steps = tuple(step for step in plan.steps if step.id not in ids)
    return replace(plan, steps=steps, answer=None if lost else plan.answer)


def last_steps(steps: Sequence[PlanStep]) -> list[PlanStep]:
    """Those that no other step waits for."""
    awaited = {other for step in steps for other in step.after or ()}
    return [step for step in steps if step.id not in awaited]
