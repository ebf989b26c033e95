"""Prints how a run stands: its answer, or what it needs and the command that gives it that."""

import shlex
from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from dure.cli.output import Exit, one_line, print_json, say, warn
from dure.cli.questions import describe
from dure.events.views import SUCCEEDED, RunStatus, RunView, Status, StepView

_NO_REASON = "It was canceled."
_INPUT_CELLS = 2_000
_EXITS = {
    RunStatus.BLOCKED: Exit.BLOCKED,
    RunStatus.FAILED: Exit.FAILED,
    RunStatus.CANCELED: Exit.FAILED,
}


class Work(NamedTuple):
    """What an agent was given for a step."""

    input: object
    idempotency_key: str


def print_outcome(view: RunView, json: bool = False) -> Exit:
    if json:
        print_json(view)
    elif not view.status.ended:
        say(needs(view))
    else:
        if answer := answer_of(view):
            say(answer)
        if view.files:
            names = ", ".join(one_line(file.name) for file in view.files)
            warn(f"Files: {names}. Save them with `dure show {view.id} --save FOLDER`.")
        if view.status is not RunStatus.COMPLETED:
            warn(needs(replace(view, error=None) if _names_refusals(answer, view) else view))
    return _EXITS.get(view.status, Exit.OK)


def answer_of(view: RunView) -> str:
    """A run with no result has its errors for an answer. Those that `needs` gives are left out."""
    answer, error = view.answer or "", view.error or ""
    if not error or any(step.status in SUCCEEDED for step in view.steps):
        return answer
    for step in view.steps:
        if step.error and (step.error in error or _was_refused(step, view)):
            answer = answer.replace(f"{step.title or step.id}: {step.error}", "", 1)
    return answer.replace(error, "", 1).strip()


def _was_refused(step: StepView, view: RunView) -> bool:
    """Whether a no to this step is what canceled the run."""
    named = f"Step {step.id!r} " in (view.error or "")
    return named and view.status is RunStatus.CANCELED and step.status is Status.SKIPPED


def _names_refusals(answer: str, view: RunView) -> bool:
    return any(
        step.error in answer for step in view.steps if step.error and _was_refused(step, view)
    )


def needs(view: RunView, work: Mapping[str, Work] | None = None) -> str:
    """What the run waits for or why it ended, and what a person can do about it."""
    if view.status is RunStatus.COMPLETED:
        return f"Run {view.id} has completed."
    unknown = [_how_to_resolve(view, step, work or {}) for step in view.steps if step.unknown]
    if view.status.ended:
        ended = "failed" if view.status is RunStatus.FAILED else "was canceled"
        reason = f": {view.error}" if view.error not in (None, "", _NO_REASON) else "."
        then = "\n\n".join(unknown) or f"Try again with: dure retry {view.id}"
        return f"Run {view.id} {ended}{reason}\n{then}"
    if not (unknown or view.questions):
        return view.waiting or f"Run {view.id} is {view.status}."
    parts = [f"Run {view.id} waits for an answer."] if view.questions else []
    for question in view.questions:
        which = f" --question {shlex.quote(question.id)}" if len(view.questions) > 1 else ""
        reply = "yes" if question.kind == "approval" else '"YOUR ANSWER"'
        parts.append(f"{describe(question)}\nAnswer with: dure answer {view.id} {reply}{which}")
    return "\n\n".join([*parts, *unknown])


def _how_to_resolve(view: RunView, step: StepView, work: Mapping[str, Work]) -> str:
    name = shlex.quote(step.id)
    command = f"  dure resolve {view.id} {name}"
    # Without --output, the steps that follow would silently be given nothing.
    followed = any(step.id in other.after for other in view.steps)
    output = ' --output "WHAT LATER STEPS GET"' if followed else ""
    sent = f" For its input and idempotency key:\n  dure why {view.id}"
    if given := work.get(step.id):
        sent = (
            f"\n  Input: {one_line(given.input, _INPUT_CELLS)}"
            f"\n  Idempotency key: {given.idempotency_key}"
        )
    return (
        f"The outcome of step {step.id!r} is unknown. {step.error or ''}".rstrip()
        + f"\nFind out whether the agent {step.owner or step.agent!r} had its effect.{sent}"
        f"\nFor the worker and the times:\n  dure trace {view.id} --step {name}"
        "\nAn operator then runs one of these."
        f"\nIf it did:\n{command} done{output}"
        f"\nIf it did not:\n{command} retry"
        f"\nTo go on without it:\n{command} skip"
    )
