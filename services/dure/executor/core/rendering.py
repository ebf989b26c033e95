"""Fills in a step's templates from the results before it."""

from typing import Any

from dure.events.base import as_text
from dure.events.templates import Lookup, Reference, descend, expand_value
from dure.events.values import excerpt
from dure.executor.core.decision import Decision
from dure.executor.core.inputs import StoredValue
from dure.runs.state import Run, Step
from dure.sdk.prompt import without_echo


def origin(run: Run, step: Step) -> Step:
    """The step that a stand-in, or the receiver of a handoff, does the work of."""
    while step.role in ("fallback", "handoff") and step.parent:
        step = run.steps[step.parent]
    return step


def output(d: Decision, step: Step) -> Any:
    if not step.result:
        return None
    return d.look_up(StoredValue(step.result.stored)) if step.result.stored else step.result.output


def summary(step: Step) -> str:
    """The agent's own, or else a marked excerpt."""
    if not step.result:
        return ""
    if step.summary is None:
        own = step.result.summary
        step.summary = excerpt(without_echo(as_text(step.result.output))) if own is None else own
    return step.summary


def step_input(d: Decision, step: Step) -> Any:
    while step.role == "fallback" and step.parent:
        step = d.run.steps[step.parent]
    template = step.spec.input
    if step.role in ("delegate", "handoff") or (type(template) is str and "{{" not in template):
        return template
    return expand_value(template, lookup(d, step))


def lookup(d: Decision, step: Step | None) -> Lookup:
    """For a step's templates or, without one, for the plan's answer."""
    run = d.run

    def find(reference: Reference) -> Any:
        name = reference[0]
        if name == "request":
            return run.request
        if name == "parameters":
            return descend(run.parameters, reference[1:], reference)
        if name in ("item", "index") and step and (added := origin(run, step).added):
            value = added.item if name == "item" else int(added.key or 0)
            return descend(value, reference[1:], reference)
        source = run.steps[name]
        if reference[1] == "output":
            return descend(output(d, source), reference[2:], reference)
        return summary(source) if reference[1] == "summary" else source.status.value

    return find
