"""Spans around work. A process may be killed at any moment, so no span leaves before its parent.

Spans inside an attempt are held and leave with it. What another process builds on cannot wait
for that, so the first `current_traceparent()` sends a short span at once and hands out its id.
"""

from contextvars import ContextVar
from time import time
from types import TracebackType
from typing import Final, Self

from dure.events.base import as_text
from dure.events.cards import CHECKER, CLASSIFIER, FINALIZER, PLANNER, Card
from dure.events.plans import LEAD
from dure.events.values import excerpt
from dure.events.work import StepRequest
from dure.telemetry import ids, metrics, names, sink
from dure.telemetry.sink import Attributes, Finished, Kind, Value

HELD_MAX: Final = 256
CONTENT_CHARS: Final = 16_000
SERVICE_OF: Final = {
    CLASSIFIER: "classifier",
    PLANNER: "planner",
    LEAD: "planner",
    FINALIZER: "finalizer",
    CHECKER: "finalizer",
}
"""The service that hosts each of Dure's own agents. Workers host the others."""
_SERVER_OF: Final = {
    "commands": "executor",
    "files": "gateway",
    "agent-files": "gateway",
    "plan": "planner",
}
_KINDS: Final = {"chat": Kind.CLIENT, "embeddings": Kind.CLIENT}
_OPERATIONS: Final = frozenset({"chat", "embeddings", "execute_tool", "invoke_agent", "plan"})

current: ContextVar["Span | None"] = ContextVar("span", default=None)


class Span:
    """A context manager. It records only under a sampled parent, in a process that exports."""

    def __init__(self, outer: "Outermost | None", name: str, kind: Kind) -> None:
        self.outer = outer
        self.name = name
        self.kind = kind
        self.attributes: dict[str, Value] = {}
        self.id = ""

    @property
    def recording(self) -> bool:
        return self.outer is not None and self.outer.sink is not None

    def set(self, attributes: Attributes) -> None:
        """None is left out. Never pass what a user or an agent wrote: see `content`."""
        self.attributes.update(attributes)

    def content(self, name: str, value: object) -> None:
        """A prompt or an output, which is recorded only if the operator opted in."""
        if self.outer and self.outer.sink and self.outer.sink.content:
            self.attributes[name] = excerpt(as_text(value), CONTENT_CHARS)

    def fail(self, kind: str) -> None:
        """Marks a failure that is not raised through the span."""
        self.attributes[names.ERROR] = kind

    def __enter__(self) -> Self:
        self.start = time()
        self._around = current.get()
        if self.recording:
            self.id = ids.new_span_id()
        current.set(self)
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        # Not a reset: a span in an async generator may be closed from another context.
        current.set(self._around)
        if kind:
            self.fail(kind.__name__)
        self._finish(time())

    def _finish(self, end: float) -> None:
        if self.outer and self._around and self.recording:
            self.outer.hold(self.outer.finished(self, self._around.id, end))


class Outermost(Span):
    """A span whose parent is in another process."""

    def __init__(self, traceparent: str | None, service: str, name: str, kind: Kind) -> None:
        self.traceparent = traceparent
        self.service = service
        self.name = name
        self.kind = kind
        self.attributes = {}
        self.id = ""
        self.sink = None
        if sink.active and (parent := ids.parse(traceparent)) and parent.sampled:
            self.sink = sink.active
            self.trace_id, self._parent = parent.trace_id, parent.span_id
            self._held: list[Finished] | None = []
            self._anchored = False

    @property
    def outer(self) -> "Outermost":  # type: ignore[override]  # a field would be a cycle
        return self

    def finished(self, span: Span, parent: str, end: float) -> Finished:
        return Finished(
            self.service, self.trace_id, span.id, parent, span.name, span.kind,
            span.start, end, span.attributes,
        )  # fmt: skip

    def hold(self, span: Finished) -> None:
        assert self.sink
        if self._held is None:
            self.sink.add([span._replace(parent=self.id)])
        elif len(self._held) < HELD_MAX:
            self._held.append(span)
        else:
            self.shared()
            self.sink.add([held._replace(parent=self._parent) for held in [*self._held, span]])
            self._held.clear()

    def shared(self) -> str | None:
        """A `traceparent` whose span exists even if this process dies."""
        if self.sink is None:
            return self.traceparent
        if not self._anchored:
            self._anchored = True
            anchor = self._anchor(self.finished(self, self._parent, time()))
            self.sink.add([anchor], urgent=True)
            self._parent = anchor.id
        return ids.Context(self.trace_id, self._parent, True).traceparent

    def _anchor(self, so_far: Finished) -> Finished:
        return so_far._replace(id=ids.new_span_id(), name=f"start {self.name}", attributes={})

    def _finish(self, end: float) -> None:
        if self.sink:
            held, self._held = self._held or [], None
            self.sink.add([self.finished(self, self._parent, end), *reversed(held)])


class Attempt(Outermost):
    def __init__(self, request: StepRequest, card: Card) -> None:
        service = SERVICE_OF.get(request.agent, "worker")
        kind = Kind.CLIENT if card.kind == "a2a" else Kind.INTERNAL
        super().__init__(request.traceparent, service, "", kind)
        self.request = request
        if self.sink:
            operation = "plan" if request.agent == PLANNER else "invoke_agent"
            self.name = f"{operation} {request.agent}"
            self.attributes = {
                names.OPERATION: operation,
                names.PROVIDER: "dure",
                names.AGENT: request.agent,
                names.CONVERSATION: request.conversation_id,
                names.RUN: request.run,
                names.STEP: request.step,
                names.ATTEMPT: request.attempt,
                names.TURN: request.turn or None,
            }
            self.content(names.INPUT, request.input)

    def _anchor(self, so_far: Finished) -> Finished:
        assert self.sink
        destination = f"{self.sink.namespace}.work.{{agent}}"
        which = {name: self.attributes[name] for name in (names.RUN, names.STEP, names.ATTEMPT)}
        return so_far._replace(
            id=ids.new_span_id(),
            name=f"process {destination}",
            kind=Kind.CONSUMER,
            attributes=names.CONSUMED | which | {names.DESTINATION: destination},
        )

    def _finish(self, end: float) -> None:
        queued_s = max(self.start - self.request.sent_at, 0.0)
        metrics.QUEUED.observe(self.request.agent, queued_s)
        metrics.WORKED.observe(self.request.agent, end - self.start)
        if self.sink:
            self.attributes[names.QUEUED_S] = queued_s
            super()._finish(end)


def attempt_span(request: StepRequest, card: Card) -> Span:
    """Goes around a handler. Logs written inside it carry the run, the step and the trace."""
    return Attempt(request, card)


def served(subject: str, traceparent: str | None) -> Span:
    """Goes around the answer to a call on the bus."""
    destination = subject.rpartition(".")[0]
    service = _SERVER_OF.get(destination.rpartition(".")[2], "hub")
    opened = Outermost(traceparent, service, f"process {destination}", Kind.CONSUMER)
    opened.set(names.CONSUMED | {names.DESTINATION: f"{destination}.{{speaker}}"})
    return opened


def received(traceparent: str, method: str, route: str, started_at: float) -> None:
    """The gateway's request that started or steered a run. It goes beneath the run's root, so
    that a gateway that dies takes no parent with it."""
    opened = Outermost(traceparent, "gateway", f"{method} {route}", Kind.SERVER)
    if opened.sink:
        with opened:
            opened.start = started_at
            opened.set({names.HTTP_METHOD: method, names.HTTP_ROUTE: route})


def span(name: str, attributes: Attributes | None = None) -> Span:
    """A span inside the current one, such as `chat MODEL` or `execute_tool NAME`."""
    around = current.get()
    operation = name.partition(" ")[0]
    opened = Span(around.outer if around else None, name, _KINDS.get(operation, Kind.INTERNAL))
    opened.set({names.OPERATION: operation if operation in _OPERATIONS else None})
    opened.set(attributes or {})
    return opened


def current_traceparent() -> str | None:
    """For a call to another process, so that its spans join this run's trace."""
    around = current.get()
    return around.outer.shared() if around and around.outer else None
