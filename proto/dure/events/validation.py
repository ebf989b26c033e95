"""Checks a plan before any step starts. Each error names the step and the fix."""

import re
from collections.abc import Collection, Iterator
from functools import partial
from graphlib import CycleError, TopologicalSorter
from typing import Any, Final
from unicodedata import normalize

from msgspec.structs import replace

from dure.events.errors import Invalid, suggest
from dure.events.limits import NAME_CHARS, PLAN_STEPS, refuse_deep
from dure.events.plans import AUTO, LEAD, USER, Check, Plan, PlanStep
from dure.events.templates import (
    ATTRIBUTES,
    BUILT_IN,
    BadTemplate,
    is_plain,
    parse_condition,
    references,
)

_STEP_ID: Final = re.compile(rf"[^\W_][\w-]{{0,{NAME_CHARS - 1}}}")


class InvalidPlan(Invalid):
    code = "invalid_plan"


def validate(plan: Plan, agents: Collection[str]) -> Plan:
    """Returns the plan with every step's `after` complete. `agents` are those it may use."""
    if not plan.steps:
        raise InvalidPlan("The plan has no steps. Add at least one.", code="empty_plan")
    if len(plan.steps) > PLAN_STEPS:
        raise InvalidPlan(
            f"The plan has {len(plan.steps):,} steps; the limit is {PLAN_STEPS:,}. Split it.",
            code="plan_too_large",
        )
    ids = _ids(plan)
    steps: list[PlanStep] = []
    in_order = True
    for step_id, step in zip(ids, plan.steps, strict=True):
        agent = _nfc(step.agent)
        _check_agents(step, agent, agents)
        if step.for_each is not None and step.input == "{{request}}":
            step = replace(step, input="{{item}}")
        after = _dependencies(step, steps[-1].id if steps else None, ids)
        in_order = in_order and all(ids[other] < len(steps) for other in after)
        steps.append(replace(step, id=step_id, agent=agent, after=after))
    if not in_order:
        _refuse_cycles(steps)
    if plan.answer is not None:
        list(_referred(plan.answer, "The answer", ids, has_item=False))
    return replace(plan, steps=tuple(steps))


def answer_sources(answer: str) -> list[str]:
    return [reference[0] for reference in references(answer) if reference[0] not in BUILT_IN]


_nfc = partial(normalize, "NFC")


def _ids(plan: Plan) -> dict[str, int]:
    ids: dict[str, int] = {}
    for position, step in enumerate(plan.steps):
        step_id = _nfc(step.id)
        if not _STEP_ID.fullmatch(step_id) or step_id in BUILT_IN:
            raise InvalidPlan(
                f"Step {position + 1} cannot have the id {step_id[:NAME_CHARS]!r}. Use up to "
                f"{NAME_CHARS} letters, digits, '-' and '_', start with a letter or digit, "
                f"and avoid {', '.join(sorted(BUILT_IN))}.",
                code="bad_step_id",
            )
        if ids.setdefault(step_id, position) != position:
            raise InvalidPlan(
                f"Steps {ids[step_id] + 1} and {position + 1} both have the id {step_id!r}. "
                "Rename one.",
                code="duplicate_step",
            )
    return ids


def _check_agents(step: PlanStep, agent: str, agents: Collection[str]) -> None:
    named = [*step.members] if agent in (USER, LEAD) else [agent, *step.members]
    if step.fallback not in (None, AUTO, USER):
        named.append(step.fallback or "")
    if step.check:
        _check_acceptance(step, step.check)
        named += [step.check.verifier] if step.check.verifier else []
    for name in named:
        if name not in agents:
            raise InvalidPlan(
                f"Step {step.id!r} names the agent {name[:NAME_CHARS]!r}, which is not "
                f"registered. {suggest(name[:NAME_CHARS], agents)}",
                code="unknown_agent",
            )
    if step.revision is not None and not step.scope:
        raise InvalidPlan(f"Step {step.id!r} has a revision but no scope. Name the scope.")


def _check_acceptance(step: PlanStep, check: Check) -> None:
    refuse_deep(check.schema, f"The schema of step {step.id!r}")
    problem = None
    if check.schema is None and not (check.pattern or check.file or check.verifier):
        problem = "checks nothing. Give it a schema, a pattern, a file or a verifier"
    elif check.verifier and check.verifier in (step.agent, step.fallback):
        problem = "is verified by its own author. Name another agent"
    elif check.pattern:
        try:
            re.compile(check.pattern)
        except (re.error, RecursionError, OverflowError) as error:
            problem = f"has a pattern that is no regular expression: {error}"
    if problem:
        raise InvalidPlan(f"The check of step {step.id!r} {problem}.", code="bad_check")


def _dependencies(step: PlanStep, previous: str | None, ids: Collection[str]) -> tuple[str, ...]:
    if step.after is None:
        after = [] if previous is None else [previous]
    else:
        after = [_known(_nfc(other), f"Step {step.id!r}", ids) for other in step.after]
    who, has_item = f"Step {step.id!r}", step.for_each is not None
    if not is_plain(step.input):
        after += _referred(step.input, who, ids, has_item=has_item)
    if step.scope or step.action or step.revision:
        after += _referred([step.scope, step.action, step.revision], who, ids, has_item=has_item)
    if step.when is not None:
        try:
            parse_condition(step.when)
        except BadTemplate as error:
            raise InvalidPlan(f"{who} has a bad `when`. {error}", code=error.code) from None
    if step.when or has_item:
        after += _referred([step.when, step.for_each], who, ids, has_item=False)
    return tuple(dict.fromkeys(after))


def _known(other: str, who: str, ids: Collection[str]) -> str:
    if other not in ids:
        raise InvalidPlan(
            f"{who} needs the step {other[:NAME_CHARS]!r}, which is not in the plan. "
            f"{suggest(other[:NAME_CHARS], ids)}",
            code="unknown_step",
        )
    return other


def _referred(template: Any, who: str, ids: Collection[str], *, has_item: bool) -> Iterator[str]:
    try:
        for name, *path in references(template):
            if name in ("item", "index") and not has_item:
                raise BadTemplate(f"{{{{{name}}}}} exists only in the input of a for_each step.")
            if (path and name in ("request", "index")) or (
                name not in BUILT_IN and path[1:] and path[0] in ATTRIBUTES[1:]
            ):
                raise BadTemplate(f"{{{{{'.'.join([name, *path])}}}}} looks inside plain text.")
            if name in BUILT_IN:
                continue
            if not path and name not in ids:
                raise BadTemplate(f"{{{{{name}}}}} is unknown. {suggest(name, BUILT_IN)}")
            if not path or path[0] not in ATTRIBUTES:
                typed = ".".join([name, *path])
                valid = [f"{name}.{attribute}" for attribute in ATTRIBUTES]
                raise BadTemplate(f"{{{{{typed}}}}} is unknown. {suggest(typed, valid)}")
            yield _known(name, who, ids)
    except BadTemplate as error:
        raise InvalidPlan(f"{who} has a bad template. {error}", code=error.code) from None


def _refuse_cycles(steps: list[PlanStep]) -> None:
    try:
        TopologicalSorter({step.id: step.after or () for step in steps}).prepare()
    except CycleError as error:
        raise InvalidPlan(
            f"These steps wait for each other: {' → '.join(error.args[1][:20])}. Remove one "
            "dependency. A step without `after` follows the one before it; `after: []` frees it.",
            code="cycle",
        ) from None
