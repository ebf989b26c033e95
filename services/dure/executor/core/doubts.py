"""Which steps may have had an effect that nobody has reported, and so may not simply be redone."""

from collections.abc import Iterable, Iterator

from dure.events.cards import RESERVED_NAMES
from dure.events.views import Status
from dure.executor.core.decision import Decision
from dure.runs.state import LEASED, Run, Step


def may_repeat(d: Decision, step: Step) -> bool:
    """By its card. A receipt says `repeatable` also of an agent that can only resume."""
    card = d.card(step.agent)
    return card.repeatable if card else step.agent in RESERVED_NAMES


def awaits_resuming(d: Decision, step: Step) -> bool:
    """Its worker was lost or stopped, and none has since looked at how far it got."""
    return step.interrupted and not may_repeat(d, step)


def is_cleared(step: Step) -> bool:
    """An operator has chosen to run it again, and it has not been sent since."""
    return step.fresh and step.retried is not None and step.retried.cause == "operator"


def awaits_check(step: Step) -> bool:
    """An operator has found it done, but its run ended before that result could be checked."""
    return step.resolved is not None and step.status is Status.CANCELED


def was_cut_short(step: Step) -> bool:
    """It was canceled at work, and has no checkpoint that would tell how far it got."""
    settled = is_cleared(step) or awaits_check(step)
    return step.cut_short and step.status is Status.CANCELED and not settled


def stopped_midway(run: Run, step: Step) -> tuple[str, ...]:
    """The agents that were stopped at its work. Of one that can resume, a checkpoint tells so."""
    agents = (
        one.agent
        for one in family(run, step)
        if one.canceled_with_checkpoint or ((one.cut_short or one.interrupted) and not one.passes)
    )
    return tuple(dict.fromkeys(agents))


def in_doubt(d: Decision, step: Step) -> bool:
    """Whether doing its work from the start needs an operator's word."""
    if step.waits == "operator" or was_cut_short(step):
        return True
    if step.passes or not step.finished or is_cleared(step) or awaits_check(step):
        return False
    return (step.interrupted or step.canceled_with_checkpoint) and not may_repeat(d, step)


def unsettled_below(d: Decision, step: Step) -> Step | None:
    """Work that it has handed on, which may have had or may yet have an unreported effect."""
    return _unsettled(d, step.children)


def unsettled_before(d: Decision, step: Step) -> Step | None:
    """Such work that it had handed on before it was started anew."""
    return _unsettled(d, step.disowned)


def _unsettled(d: Decision, names: Iterable[str]) -> Step | None:
    for one in (one for name in names for one in family(d.run, d.run.steps[name])):
        if in_doubt(d, one) or (one.status in LEASED and not may_repeat(d, one)):
            return one
    return None


def family(run: Run, step: Step) -> Iterator[Step]:
    """The step, and every step that it has handed work to."""
    yield step
    for name in step.children:
        yield from family(run, run.steps[name])
