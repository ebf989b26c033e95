"""Fills in a step's templates from the results before it."""

from typing import Any, Protocol

from dure.events.base import as_text
from dure.events.templates import Lookup, Reference, descend, expand_value, is_plain
from dure.events.values import FileRef, excerpt
from dure.runs.state import Run, Step
from dure.sdk.prompt import without_echo


class Source(Protocol):
    """A run, and the means to read the outputs that it stored as files."""

    @property
    def run(self) -> Run: ...

    def stored_value(self, file: FileRef) -> Any: ...


def origin(run: Run, step: Step) -> Step:
    """The step that a stand-in, or the receiver of a handoff, does the work of."""
    while step.role in ("fallback", "handoff") and step.parent:
        step = run.steps[step.parent]
    return step


def output(source: Source, step: Step) -> Any:
    if not step.result:
        return None
    return source.stored_value(step.result.stored) if step.result.stored else step.result.output


def summary(step: Step) -> str:
    """The agent's own, or else a marked excerpt."""
    if not step.result:
        return ""
    if step.summary is None:
        own = step.result.summary
        step.summary = excerpt(without_echo(as_text(step.result.output))) if own is None else own
    return step.summary


def step_input(source: Source, step: Step) -> Any:
    while step.role == "fallback" and step.parent:
        step = source.run.steps[step.parent]
    template = step.spec.input
    if step.role in ("delegate", "handoff") or is_plain(template):
        return template
    return expand_value(template, lookup(source, step))


def lookup(source: Source, step: Step | None) -> Lookup:
    """For a step's templates or, without one, for the plan's answer."""
    run = source.run

    def find(reference: Reference) -> Any:
        name = reference[0]
        if name == "request":
            return run.request
        if name == "parameters":
            return descend(run.parameters, reference[1:], reference)
        if name in ("item", "index") and step and (added := origin(run, step).added):
            value = added.item if name == "item" else int(added.key or 0)
            return descend(value, reference[1:], reference)
        other = run.steps[name]
        if reference[1] == "output":
            return descend(output(source, other), reference[2:], reference)
        return summary(other) if reference[1] == "summary" else other.status.value

    return find
