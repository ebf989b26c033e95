"""Follows a run until it ends or needs a person who is not there, and prints the outcome."""

import shlex
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from pathlib import Path

from msgspec.structs import replace

from dure.cli.gateway import Gateway
from dure.cli.outcome import print_outcome
from dure.cli.output import Exit, print_json, say, warn
from dure.cli.progress import Progress
from dure.cli.questions import at_a_terminal, describe, read_reply
from dure.events import facts
from dure.events.commands import Submission
from dure.events.errors import Conflict, Invalid, NotFound, Unavailable
from dure.events.views import RunStatus, RunView, Status

Listener = Callable[[facts.Event, bool], None]
"""Is given each event, and whether it is news."""


def submit_and_report(
    submission: Submission, files: Sequence[Path] = (), *, detach: bool = False, json: bool = False
) -> Exit:
    """All that `dure ask` does once it has its submission."""
    gateway = Gateway()
    uploaded = tuple(gateway.upload(path, submission.user).id for path in files)
    view = gateway.submit(replace(submission, files=submission.files + uploaded))
    return report(gateway, view, since=0, detach=detach, json=json)


def report(
    gateway: Gateway, view: RunView, *, since: int, detach: bool = False, json: bool = False
) -> Exit:
    """Follows the run and prints how it came out. Facts up to `since` are old news."""
    if detach:
        print_json(view) if json else say(view.id)
        return Exit.OK
    try:
        view = follow(gateway, view, since=since, ask=at_a_terminal() and not json, quiet=json)
    except (KeyboardInterrupt, Unavailable):
        run = shlex.quote(view.id)
        warn(f"The run goes on. `dure show {run} --follow` rejoins; `dure cancel {run}` stops it.")
        raise
    return print_outcome(view, json)


def follow(
    gateway: Gateway,
    view: RunView,
    *,
    since: int = 0,
    ask: bool = False,
    quiet: bool = False,
    until_asked: bool = False,
    on_event: Listener | None = None,
) -> RunView:
    """Shows live progress until the run ends or blocks. With `ask` it puts the questions too, and
    with `until_asked` it returns as soon as one is open.

    A message that answered another run's question leads on to that run.
    """
    follower = _Follower(gateway, view, since, quiet, on_event)
    while True:
        view = follower.watch(ask or until_asked)
        if view.resumed:
            view = gateway.read(view.resumed)
            follower = _Follower(gateway, view, view.seq, quiet, on_event)
        elif view.status.ended or not (ask and view.questions):
            return view
        else:
            ask = follower.put_question()


class _Follower:
    def __init__(
        self, gateway: Gateway, view: RunView, since: int, quiet: bool, on_event: Listener | None
    ) -> None:
        self._on_event = on_event
        self._gateway, self._view, self._since = gateway, view, since
        self._progress = Progress(lines=not quiet and not sys.stderr.isatty())
        self._seq = 0
        self._waiting: set[str] = set()
        """Steps that wait for a person. While there are any, each fact may block the run."""

    def watch(self, until_asked: bool) -> RunView:
        if self._has_arrived(until_asked):
            return self._view
        events = self._gateway.events(self._view.id, self._seq)
        with self._showing(), closing(events):
            for event in events:
                if event:
                    self._take(event)
                else:
                    self._check_on_it()
                if self._has_arrived(until_asked):
                    break
        return self._view

    def _showing(self) -> AbstractContextManager[object]:
        if not sys.stderr.isatty():
            return nullcontext()
        from dure.cli.live import LiveTable  # Rich takes longer to import than a short run takes.

        return LiveTable(self._progress).showing()

    def _take(self, event: facts.Event) -> None:
        news = event.seq > self._since or not event.seq
        self._progress.apply(event, news)
        if self._on_event:
            self._on_event(event, news)
        self._seq = event.seq or self._seq
        if self._may_stop_at(event) and self._seq > self._view.seq:
            self._view = self._gateway.read_patiently(self._view.id)
        if isinstance(event, facts.RunEnded) and event.at == self._view.ended_at:
            self._seq = self._view.seq  # The stream ends here, though the journal may go on.

    def _check_on_it(self) -> None:
        self._view = view = self._gateway.read_patiently(self._view.id)
        if view.status.ended:
            self._seq = view.seq
        elif not any(step.status is Status.WORKING for step in view.steps):
            self._progress.explain(view.waiting)

    def _may_stop_at(self, event: facts.Event) -> bool:
        if isinstance(event, facts.StepBlocked):
            if event.waits in facts.PEOPLE:
                self._waiting.add(event.step)
        elif isinstance(event, facts.StepRequested | facts.StepDone):
            self._waiting.discard(event.step)
        return bool(self._waiting) or isinstance(event, facts.RunEnded | facts.QuestionAsked)

    def _has_arrived(self, until_asked: bool) -> bool:
        view = self._view
        at_rest = view.status.ended or view.status is RunStatus.BLOCKED
        return self._seq == view.seq and (at_rest or (until_asked and bool(view.questions)))

    def put_question(self) -> bool:
        """Whether the person is still there."""
        question = self._view.questions[0]
        warn(f"\n{describe(question)}")
        while (reply := read_reply()) is not None:
            try:
                # Someone else may have answered it meanwhile, or it may have expired.
                with suppress(Conflict, NotFound):
                    self._gateway.steer(
                        self._view.id, "answers", question_id=question.id, text=reply
                    )
            except Invalid as error:
                warn(str(error))
            else:
                self._view = self._gateway.read_patiently(self._view.id)
                return True
        return False
