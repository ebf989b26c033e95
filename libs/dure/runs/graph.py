"""Keeps the counts between steps true, so that no decision has to scan the run."""

from dure.events.views import Status
from dure.runs.state import ACTIVE, Run, Step


def link(run: Run, step: Step) -> None:
    step.unmet = step.doomed = 0
    for name in step.spec.after or ():
        other = run.steps[name]
        other.dependants.append(step.id)
        step.unmet += not other.passes
        step.doomed += other.finished and not other.passes
    if not step.finished and (step.doomed or not step.unmet):
        run.dirty[step.id] = None


def set_begun(run: Run, step: Step, begun: bool) -> None:
    if step.role == "planned" and not step.finished:
        run.busy += begun - step.begun
    step.begun = begun


def move(run: Run, step: Step, status: Status, *, passable: bool = False) -> None:
    """`passable` is for a skipped step whose dependants go on."""
    run.active += (status in ACTIVE) - (step.status in ACTIVE)
    step.status, step.changed_at = status, run.changed_at
    passes = passable or status is Status.VERIFIED or (status is Status.DONE and not step.check)
    finished = passes or status in (Status.FAILED, Status.SKIPPED, Status.CANCELED)
    if finished != step.finished or passes != step.passes:
        _settle(run, step, finished, passes)


def _settle(run: Run, step: Step, finished: bool, passes: bool) -> None:
    closed, passed = finished - step.finished, passes - step.passes
    step.finished, step.passes, step.finished_seq = finished, passes, run.seq
    run.open -= closed
    if step.role == "planned" and step.begun:
        run.busy -= closed
    for name in step.dependants:
        other = run.steps[name]
        other.unmet -= passed
        other.doomed += closed - passed
        if other.doomed or not other.unmet:
            run.dirty[name] = None
    for name in step.followers:
        run.dirty[name] = None
    if step.parent:
        parent = run.steps[step.parent]
        parent.open_children -= closed
        parent.failed_children += closed - passed
        if finished and step.role == "delegate":
            parent.news_at = run.changed_at
        run.dirty[parent.id] = None


def start_anew(run: Run, step: Step) -> None:
    """Forgets the work so far, and disowns the children that did it."""
    for name in step.children:
        run.steps[name].superseded = True
        run.steps[name].parent = None
        run.dirty[name] = None
    step.generation += 1
    step.disowned, step.children = (*step.disowned, *step.children), []
    step.open_children = step.failed_children = 0
    step.checkpoint = step.items = step.news_at = step.approved = step.resolved = None
