"""Reads a run's journal for what it says about its agents. No I/O."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Final

from dure.events import facts as f
from dure.events.base import as_text
from dure.events.cards import RESERVED_NAMES
from dure.events.plans import PlanStep
from dure.events.templates import parse
from dure.events.values import excerpt

TASK_CHARS: Final = 1_000
RATING_COUNTS: Final = 2
"""A person's verdict outweighs the success that the agent reported itself."""

_FAULTS: Final = ("failure", "lost", "check")
"""An attempt that timed out, or asked to come back later, was slow and says nothing."""


@dataclass(frozen=True, slots=True)
class Lesson:
    step: str
    agent: str
    sender: str | None
    """The agent that handed the work on."""
    task: str
    succeeded: bool = False
    output: str = ""
    counts: int = 1
    seq: int = 0
    at: float = 0.0


def lessons(facts: Iterable[f.Fact]) -> list[Lesson]:
    """One for each attempt that ended, and one for each step that a rating covers."""
    reader = _Reader()
    for fact in facts:
        reader.read(fact)
    return reader.lessons


class _Reader:
    def __init__(self) -> None:
        self.lessons: list[Lesson] = []
        self._request = ""
        self._specs: dict[str, tuple[PlanStep, bool]] = {}
        self._requested: dict[str, f.StepRequested] = {}
        self._working: dict[str, Lesson] = {}
        self._done: dict[str, int] = {}
        """Where in `lessons` each step's present result is."""
        self._ratings: dict[str, bool] = {}

    def read(self, fact: f.Fact) -> None:
        match fact:
            case f.RunAccepted():
                self._request = fact.submission.text or ""
            case f.PlanAdopted():
                self._request = fact.request or self._request
                self._specs |= {spec.id: (spec, True) for spec in fact.steps}
            case f.StepAdded():
                self._added(fact)
            case f.StepRequested():
                self._requested[fact.step] = fact
                self._done.pop(fact.step, None)
            case f.StepAcknowledged():
                self._begin(fact)
            case f.StepDone():
                self._succeed(fact)
            case f.StepRetried():
                self._end(fact.step, fact, failed=fact.cause in _FAULTS)
            case f.StepFailed():
                self._end(fact.step, fact, failed=_is_fault(fact.error))
            case f.StepBlocked(waits="successor"):
                self._end(fact.step, fact, failed=_is_fault(fact.reason))
            case f.StepBlocked():
                self._working.pop(fact.step, None)  # Until its next turn, it is not in charge.
            case f.StepSkipped():
                self._end(fact.step, fact, failed=_is_fault(fact.error))
            case f.FeedbackGiven():
                self._rate(fact)

    def _added(self, fact: f.StepAdded) -> None:
        if fact.parent and fact.role in ("fallback", "handoff") and not fact.spec.input:
            self._specs[fact.step] = self._specs[fact.parent]
        else:
            self._specs[fact.step] = fact.spec, fact.role == "item"

    def _begin(self, fact: f.StepAcknowledged) -> None:
        request = self._requested[fact.step]
        agent = fact.claimant or request.receiver
        if agent not in RESERVED_NAMES:
            sender = None if request.sender in ("executor", agent) else request.sender
            task = _task(*self._specs[fact.step], self._request)
            self._working[fact.step] = Lesson(fact.step, agent, sender, task)

    def _succeed(self, fact: f.StepDone) -> None:
        lesson = self._working.pop(fact.step, None)
        if lesson and fact.source is None:
            self._done[fact.step] = len(self.lessons)
            self._ratings.pop(fact.step, None)
            output = excerpt(fact.result.brief, TASK_CHARS)
            self._add(lesson, fact, succeeded=True, output=output)

    def _end(self, step: str, fact: f.Stamped, *, failed: bool) -> None:
        lesson, done = self._working.pop(step, None), self._done.pop(step, None)
        if failed and done is not None:  # The result did not pass its check.
            self.lessons[done] = replace(self.lessons[done], succeeded=False, output="")
        elif failed and lesson:
            self._add(lesson, fact, succeeded=False)

    def _rate(self, fact: f.FeedbackGiven) -> None:
        for step, at in self._done.items():
            if fact.step in (None, step) and self._ratings.get(step) != fact.good:
                self._ratings[step] = fact.good
                rated = replace(self.lessons[at], counts=RATING_COUNTS)
                self._add(rated, fact, succeeded=fact.good, output=rated.output)

    def _add(self, lesson: Lesson, fact: f.Stamped, *, succeeded: bool, output: str = "") -> None:
        self.lessons.append(
            replace(lesson, succeeded=succeeded, output=output, seq=fact.seq, at=fact.at)
        )


def _is_fault(error: str | None) -> bool:
    return error is not None and not error.startswith(f.TIMED_OUT)


def _task(spec: PlanStep, templated: bool, request: str) -> str:
    """What a step was asked, without the results that were pasted into it."""
    if not templated:
        return as_text(spec.input)[:TASK_CHARS]
    parts = parse(spec.input) if isinstance(spec.input, str) else ()
    texts = (part if isinstance(part, str) else request * (part == ("request",)) for part in parts)
    return ("".join(texts).strip() or spec.title or request)[:TASK_CHARS]
