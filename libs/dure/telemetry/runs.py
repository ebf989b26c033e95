"""The executor's spans and counters, derived from the facts it has committed."""

import logging
from collections.abc import Iterator, Sequence
from typing import Final, Protocol

from dure.events import facts as f
from dure.telemetry import ids, metrics, names, sink
from dure.telemetry.sink import Finished, Kind, Sink, Value

_COUNTED: Final = {
    f.StepRequested: "requested",
    f.StepDone: "done",
    f.StepRetried: "retried",
    f.StepFailed: "failed",
    f.StepBlocked: "blocked",
    f.StepSkipped: "skipped",
    f.StepCanceled: "canceled",
}
_MARKED: Final = frozenset({
    f.RunStopping, f.RunReopened, f.QuestionAsked, f.QuestionAnswered, f.StepHeld, f.StepBlocked,
    f.StepResumed, f.StepRetried, f.StepFailed, f.StepCanceled, f.Refused,
})  # fmt: skip
"""Turns of events that no attempt's span shows. A step that goes well has none."""
_LEVELS: Final = {f.StepRetried: logging.INFO, f.StepFailed: logging.WARNING}

log = logging.getLogger(__name__)


class Traced(Protocol):
    @property
    def id(self) -> str: ...

    @property
    def accepted(self) -> f.RunAccepted: ...


def record(run: Traced, facts: Sequence[f.Fact], reloaded: bool) -> None:
    """Called after each commit. `reloaded`: this process took the run over from the store."""
    for fact in facts:
        if event := _COUNTED.get(type(fact)):
            metrics.STEPS.add(event)
            if type(fact) in _LEVELS:
                _log(_LEVELS[type(fact)], run, fact)
        elif type(fact) is f.RunAccepted:
            metrics.RUNS.add("accepted")
            _log(logging.DEBUG, run, fact)
        elif type(fact) is f.RunEnded:
            metrics.RUNS.add(fact.status)
            metrics.RUN_SECONDS.observe(fact.status, fact.at - run.accepted.at)
            _log(logging.WARNING if fact.status == "failed" else logging.INFO, run, fact)
    if sink.active:
        _trace(sink.active, run, facts, reloaded)


def resend(run: Traced, facts: Sequence[f.Fact]) -> None:
    """The root and these facts' spans, which an executor may have died with."""
    if sink.active:
        _trace(sink.active, run, facts, reloaded=True)


def _log(level: int, run: Traced, fact: f.Fact) -> None:
    if log.isEnabledFor(level):
        about = {name: getattr(fact, name) for name in ("step", "status") if hasattr(fact, name)}
        about |= {"run": run.id, "trace_id": run.accepted.traceparent.split("-")[1]}
        log.log(level, fact.__struct_config__.tag, extra=about)


def _trace(to: Sink, run: Traced, facts: Sequence[f.Fact], reloaded: bool) -> None:
    if not run.accepted.traceparent.endswith("1"):
        return
    # The last executor may have died with the root unsent. A second copy is identical.
    if reloaded or (facts and type(facts[0]) is f.RunAccepted):
        to.add([_root(to, run)], urgent=True)
    if notable := [fact for fact in facts if type(fact) in _MARKED or type(fact) is f.RunEnded]:
        to.add(list(_beneath(_root(to, run), run, notable, to.content)))


def _root(to: Sink, run: Traced) -> Finished:
    """Ends at once, so that a run is in the viewer for as long as it goes on."""
    accepted = run.accepted
    _, trace_id, span_id, _ = accepted.traceparent.split("-")
    destination = f"{to.namespace}.submit.{{principal}}"
    attributes: dict[str, Value] = {
        **names.CONSUMED,
        names.DESTINATION: destination,
        names.RUN: run.id,
        names.PRINCIPAL: accepted.principal,
        names.CONVERSATION: accepted.submission.conversation_id,
    }
    return Finished(
        "executor", trace_id, span_id, accepted.caller_span, f"process {destination}",
        Kind.CONSUMER, accepted.at, accepted.at, attributes,
    )  # fmt: skip


def _beneath(
    root: Finished, run: Traced, facts: Sequence[f.Fact], content: bool
) -> Iterator[Finished]:
    for fact in facts:
        attributes: dict[str, Value] = {names.RUN: run.id, **_describe(fact)}
        name, start = str(fact.__struct_config__.tag), fact.at
        if isinstance(fact, f.RunEnded):
            name, start = "invoke_workflow dure", root.start
            if content:
                attributes |= {names.INPUT: run.accepted.submission.text, names.OUTPUT: fact.answer}
        elif isinstance(fact, f.StepFact):
            attributes[names.STEP] = fact.step
        yield Finished(
            root.service, root.trace_id, ids.derived_span_id(root.id, fact.seq), root.id, name,
            Kind.INTERNAL, start, fact.at, attributes,
        )  # fmt: skip


def _describe(fact: f.Fact) -> dict[str, Value]:
    """Codes only: reasons and error messages may quote a user."""
    match fact:
        case f.RunEnded(status=status):
            return {
                names.OPERATION: "invoke_workflow",
                names.WORKFLOW: "dure",
                names.RUN_STATUS: status,
                names.ERROR: "run_failed" if status == "failed" else None,
            }
        case f.QuestionAsked(question=question):
            return {names.QUESTION: question.id, names.STEP: question.step}
        case f.QuestionAnswered():
            return {names.QUESTION: fact.question_id}
        case f.StepBlocked():
            return {names.CAUSE: fact.waits}
        case f.StepRetried():
            return {names.CAUSE: fact.cause}
        case f.StepFailed():
            return {names.ERROR: "step_failed"}
        case f.Refused():
            return {names.ERROR: fact.code}
    return {}
