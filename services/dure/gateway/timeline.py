"""Where a run's time went, from its facts alone."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Final

from msgspec.structs import replace

from dure.events import facts as f
from dure.events.reports import Entry, Phase, Segment, StepTimeline, Timeline
from dure.events.views import Status
from dure.runs.apply import apply, begin
from dure.runs.state import Run, Step
from dure.runs.view import shown

_PHASES: Final[dict[Status, Phase]] = {
    Status.PENDING: "queued",
    Status.REQUESTED: "queued",
    Status.ACKNOWLEDGED: "working",
    Status.WORKING: "working",
    Status.BLOCKED: "waiting",
}


def _blocked(fact: f.StepBlocked) -> str:
    if fact.need:
        return f"Asked: {fact.need.text}"
    return fact.reason or f"Waits for {fact.successor or 'the steps it added'}"


_WORDS: Final[dict[type, Callable[[Any], str]]] = {
    f.StepRequested: lambda fact: f"Sent to {fact.receiver} by {fact.sender}",
    f.StepAcknowledged: lambda fact: f"Acknowledged by worker {fact.worker}",
    f.StepStarted: lambda fact: "Working",
    f.StepHeld: lambda fact: fact.reason,
    f.StepBlocked: _blocked,
    f.StepResumed: lambda fact: "Resumed",
    f.OwnerChanged: lambda fact: f"Now owned by {fact.owner}",
    f.StepDone: lambda fact: f"Done, from {fact.source}" if fact.source else "Done",
    f.StepVerified: lambda fact: f"Verified: {fact.evidence}",
    f.StepRetried: lambda fact: f"To be tried again: {fact.reason}",
    f.StepFailed: lambda fact: f"Failed: {fact.error}",
    f.StepSkipped: lambda fact: f"Skipped: {fact.reason}",
    f.StepCanceled: lambda fact: f"Canceled: {fact.reason}",
    f.WorkerStopped: lambda fact: "The worker stopped",
    f.Refused: lambda fact: f"Refused ({fact.code}): {fact.reason}",
    f.KeysWanted: lambda fact: f"Waits for {', '.join(key.name for key in fact.keys)}",
}


def _phase(step: Step) -> Phase | None:
    if step.waits in f.PEOPLE:
        return "person"
    awaits_dependencies = step.status is Status.PENDING and not (step.begun or step.held)
    return None if awaits_dependencies else _PHASES.get(step.status)


@dataclass(slots=True)
class _Track:
    segments: list[Segment] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)

    def enter(self, phase: Phase | None, at: float, attempt: int) -> None:
        if self.segments and (last := self.segments[-1]).end is None:
            if last.phase == phase:
                self.segments[-1] = replace(last, attempt=attempt)
                return
            at = max(at, last.start)
            self.segments[-1] = replace(last, end=at)
        if phase:
            self.segments.append(Segment(phase, at, None, attempt))

    def take(self, fact: f.Stamped, step: Step) -> None:
        # A short step's first receipt comes with its result. The worker says when it began.
        at = min(fact.at, fact.taken_at) if isinstance(fact, f.StepAcknowledged) else fact.at
        self.enter(_phase(step), at, step.attempt)
        if words := _WORDS.get(type(fact)):
            kind = str(fact.__struct_config__.tag)
            self.entries.append(Entry(at, kind, step.attempt, words(fact)))

    def report(self, step: Step) -> StepTimeline:
        return StepTimeline(
            id=step.id,
            agent=step.agent,
            title=step.spec.title,
            role=step.role,
            stage=not shown(step),
            parent=step.parent,
            status=step.status,
            attempts=step.attempt,
            input=step.spec.input if shown(step) else None,
            segments=tuple(self.segments),
            entries=tuple(self.entries),
        )


def _as_tree(run: Run) -> Iterator[Step]:
    """Each step, and then the steps that it added."""
    ahead = [step for step in reversed(run.steps.values()) if not step.parent]
    while ahead:
        yield (step := ahead.pop())
        ahead += [run.steps[child] for child in reversed(step.children)]


def timeline_of(facts: Sequence[f.Fact], now: float) -> Timeline:
    accepted = facts[0]
    assert isinstance(accepted, f.RunAccepted)
    run, tracks = begin(accepted), defaultdict[str, _Track](_Track)
    for fact in facts[1:]:
        apply(run, fact)
        if isinstance(fact, f.StepFact | f.KeysWanted) and fact.step:
            tracks[fact.step].take(fact, run.steps[fact.step])
        elif isinstance(fact, f.RunEnded):
            for track in tracks.values():
                track.enter(None, fact.at, 0)
    steps = tuple(tracks[step.id].report(step) for step in _as_tree(run))
    until = run.ended.at if run.ended else max(now, facts[-1].at)
    return Timeline(run.id, accepted.at, until, run.ended is not None, steps)
