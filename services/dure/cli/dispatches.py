"""Shows work that is handed on as messages: `lead → @agent: the task`."""

from typing import Final

from dure.cli.output import one_line, say
from dure.events import facts
from dure.events.plans import LEAD, PlanStep

_TASK_CELLS: Final = 200


class Dispatches:
    """Covers delegations, and every step of a run that follows a pattern."""

    def __init__(self) -> None:
        self._agents: dict[str, str] = {}
        self._unsent: dict[str, tuple[str, object]] = {}
        """Each step's sender and task, until an agent has it."""
        self._patterned = False
        self._request = ""

    def see(self, event: facts.Event, news: bool) -> None:
        if isinstance(event, facts.RunAccepted):
            self._patterned = bool(event.submission.pattern)
            self._request = event.submission.text or ""
        elif isinstance(event, facts.PlanAdopted):
            for step in event.steps:
                self._agents[step.id] = step.agent
                if self._patterned and step.agent != LEAD:
                    self._unsent[step.id] = LEAD, self._task_of(step)
        elif isinstance(event, facts.StepAdded):
            self._agents[event.step] = event.spec.agent
            if event.role in ("delegate", "handoff"):
                sender = self._agents.get(event.parent or "", LEAD)
                self._unsent[event.step] = sender, event.spec.input
        elif isinstance(event, facts.StepAcknowledged) and event.step in self._unsent:
            receiver = self._agents[event.step] = event.claimant or self._agents[event.step]
            sender, task = self._unsent.pop(event.step)
            if news:
                say(f"{one_line(sender)} → @{one_line(receiver)}: {one_line(task, _TASK_CELLS)}")

    def _task_of(self, step: PlanStep) -> str:
        """A planned step's input is a template, which reads badly."""
        return step.title or self._request
