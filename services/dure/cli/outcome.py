"""Prints how a run stands: its answer, or what it needs and the command that gives it that."""

import shlex

from dure.cli.output import Exit, one_line, print_json, say, warn
from dure.cli.questions import describe
from dure.events.views import RunStatus, RunView, StepView

_NO_REASON = "It was canceled."
_EXITS = {
    RunStatus.BLOCKED: Exit.BLOCKED,
    RunStatus.FAILED: Exit.FAILED,
    RunStatus.CANCELED: Exit.FAILED,
}


def print_outcome(view: RunView, json: bool = False) -> Exit:
    if json:
        print_json(view)
    elif not view.status.ended:
        say(needs(view))
    else:
        if view.answer:
            say(view.answer)
        if view.files:
            names = ", ".join(one_line(file.name) for file in view.files)
            warn(f"Files: {names}. Save them with `dure show {view.id} --save FOLDER`.")
        if view.status is not RunStatus.COMPLETED:
            warn(needs(view))
    return _EXITS.get(view.status, Exit.OK)


def needs(view: RunView) -> str:
    """What the run waits for or why it ended, and what a person can do about it."""
    if view.status is RunStatus.COMPLETED:
        return f"Run {view.id} has completed."
    unknown = [step for step in view.steps if step.unknown]
    if view.status.ended:
        ended = "failed" if view.status is RunStatus.FAILED else "was canceled"
        reason = f": {view.error}" if view.error not in (None, "", _NO_REASON) else "."
        again = [_how_to_resolve(view, step) for step in unknown]
        then = "\n\n".join(again) or f"Try again with: dure retry {view.id}"
        return f"Run {view.id} {ended}{reason}\n{then}"
    if not (unknown or view.questions):
        return view.waiting or f"Run {view.id} is {view.status}."
    parts = [f"Run {view.id} waits for an answer."] if view.questions else []
    for question in view.questions:
        which = f" --question {shlex.quote(question.id)}" if len(view.questions) > 1 else ""
        reply = "yes" if question.kind == "approval" else '"YOUR ANSWER"'
        parts.append(f"{describe(question)}\nAnswer with: dure answer {view.id} {reply}{which}")
    return "\n\n".join([*parts, *(_how_to_resolve(view, step) for step in unknown)])


def _how_to_resolve(view: RunView, step: StepView) -> str:
    name = shlex.quote(step.id)
    command = f"  dure resolve {view.id} {name}"
    # Without --output, the steps that follow would silently be given nothing.
    followed = any(step.id in other.after for other in view.steps)
    output = ' --output "WHAT LATER STEPS GET"' if followed else ""
    return (
        f"The outcome of step {step.id!r} is unknown. {step.error or ''}".rstrip()
        + f"\nFind out whether the agent {step.owner or step.agent!r} had its effect."
        f" For the worker and the times:\n  dure trace {view.id} --step {name}"
        "\nAn operator then runs one of these."
        f"\nIf it did:\n{command} done{output}"
        f"\nIf it did not:\n{command} retry"
        f"\nTo go on without it:\n{command} skip"
    )
