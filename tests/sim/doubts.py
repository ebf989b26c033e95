"""Work whose outcome is in doubt is not repeated without an operator's word or a person's yes.

What is in doubt is told from what workers did and what executors took, never from the core's rules.
"""

from collections import defaultdict
from dataclasses import dataclass, field

from dure.events import facts as f
from dure.events.commands import Resolve
from dure.events.views import Status
from dure.executor.core.inputs import Received, Steered
from dure.runs.apply import apply, begin

_WORK = ("planned", "item", "delegate", "handoff", "fallback")
_OUTCOMES = (f.StepDone, f.StepFailed, f.StepSkipped, f.StepBlocked, f.StepRetried)


@dataclass
class Work:
    """An attempt that may not be repeated, from its start until its outcome is known."""

    token: str
    run: str
    step: str
    agent: str
    attempt: int
    generations: dict
    """Of the step and of those that it was part of, the planned one last."""
    replaced_by: dict = field(default_factory=dict)
    """How each step of a later plan stands in for it, by run and id."""
    approved: set = field(default_factory=set)
    """Steps that a person has said yes to since."""


class Doubts:
    def __init__(self):
        self.runs, self.parents, self.claims = {}, {}, {}
        self.open = []
        self.inherited = defaultdict(list)
        """For each run, the work in doubt that it found in the run before it."""

    def started(self, token):
        """A claim that was settled before its worker began leaves nothing to doubt."""
        if work := self.claims.pop(token, None):
            self.open.append(work)

    def after_commit(self, d, message):
        for fact in d.facts:
            if isinstance(fact, f.RunAccepted):
                self.runs[fact.run] = begin(fact)
                continue
            run = self.runs[fact.run]
            if isinstance(fact, _OUTCOMES):
                self._settle(fact, message, d)
            self._take(run, fact)
            apply(run, fact)

    def _settle(self, fact, message, d):
        def settles(work):
            if (work.run, work.step) != (fact.run, fact.step):
                return False
            if isinstance(message, Steered) and isinstance(message.command, Resolve):
                return message.command.step == work.step and id(message) not in d.problems
            receipt = message.receipt if isinstance(message, Received) else None
            if not (receipt and receipt.token == work.token):
                return False
            return bool(receipt.result or (receipt.failure and receipt.failure.kind != "unknown"))

        self.open = [work for work in self.open if not settles(work)]
        self.claims = {token: work for token, work in self.claims.items() if not settles(work)}

    def _take(self, run, fact):
        own = [work for work in self.open if work.run == run.id]
        if isinstance(fact, f.StepAdded):
            self.parents[run.id, fact.step] = fact.parent
        elif isinstance(fact, f.StepAcknowledged) and not fact.repeatable:
            step, line = run.steps[fact.step], self._line(run, fact.step)
            generations = {one.id: one.generation for one in line}
            agent = fact.claimant or step.agent
            self.claims[fact.token] = Work(
                fact.token, run.id, step.id, agent, step.attempt, generations
            )
        elif isinstance(fact, f.StepResumed) and fact.answers.get("approved"):
            for work in self.open:
                work.approved.add((run.id, fact.step))
        elif isinstance(fact, f.RunBegan) and fact.earlier:
            self.inherited[run.id] = [work for work in self.open if self._was_left(work, fact)]
        elif isinstance(fact, f.PlanAdopted):
            self._take_plan(run, fact, own)
        elif isinstance(fact, f.StepRequested) and run.steps[fact.step].role in _WORK:
            line = self._line(run, fact.step)
            for work in self.open:
                how = _repeats(work, run, line, fact)
                approved = any((run.id, one.id) in work.approved for one in line)
                steps = f"{run.id}/{fact.step} after {work.run}/{work.step}"
                assert approved or not how, f"{how} repeats work in doubt: {steps}"

    def _was_left(self, work, began):
        step = self.runs[work.run].steps[work.step]
        stopped = step.status is Status.CANCELED or step.waits == "operator"
        return work.run == began.earlier.id and stopped

    def _take_plan(self, run, plan, own):
        follows_up = run.classified and run.classified.intent == "continuation_request"
        for spec in plan.steps:
            old = run.steps.get(spec.id)
            if old and old.status is not Status.FAILED and (old.begun or old.agent == spec.agent):
                continue
            for work in self.open:
                work.replaced_by.pop((run.id, spec.id), None)
            for work in own:
                *_, planned = work.generations
                lost = run.steps[planned].status is Status.FAILED
                if spec.agent == work.agent or (lost and not run.steps[planned].superseded):
                    work.replaced_by[run.id, spec.id] = "a new plan"
            for work in self.inherited[run.id] if follows_up else ():
                if spec.agent == work.agent:
                    work.replaced_by[run.id, spec.id] = "a follow-up"

    def _line(self, run, name):
        """The step and those that it is part of. The run forgets the parents of work done anew."""
        line = []
        while name:
            line.append(run.steps[name])
            name = self.parents.get((run.id, name))
        return line


def _repeats(work, run, line, request):
    """How the request would do the work again, if it would."""
    if how := work.replaced_by.get((run.id, line[-1].id)):
        return how
    if work.run != run.id:
        return None
    if request.step == work.step and request.attempt > work.attempt:
        return "a retry"
    for step in line:
        if step.generation > work.generations.get(step.id, step.generation):
            return "a fresh start"
        beside = step.id not in work.generations and step.added
        if beside and step.role == "fallback" and step.added.parent in work.generations:
            return "a fallback"
    return None
