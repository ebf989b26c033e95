"""Turns what a handler returned or raised into the fields of its last receipt."""

import logging
from pathlib import Path
from typing import Any

import msgspec

from dure.events.base import as_text, decode, encode
from dure.events.errors import DureError, Overloaded, Unavailable
from dure.events.limits import ERROR_CHARS, INLINE_BYTES, OUTPUT_BYTES, OUTPUT_LEVELS, refuse_deep
from dure.events.values import FileRef, Need, Result, excerpt
from dure.events.work import Failure
from dure.sdk.outcomes import Ask, Fail, Handoff, OutcomeUnknown, Output, RetryLater, Wait
from dure.sdk.task import Task

log = logging.getLogger(__name__)


async def returned(outcome: Any, task: Task) -> dict[str, Any]:
    if isinstance(outcome, Output):
        files = [
            file if isinstance(file, FileRef) else await task.upload(Path(file))
            for file in outcome.files
        ]
        result = await packed(outcome.value, task, outcome.summary, tuple(files))
        return {"status": "done", "result": result, "revision": outcome.revision}
    if isinstance(outcome, Handoff):
        work = task.data if outcome.input is None else outcome.input
        work = work if isinstance(work, dict | list) else as_text(work)
        task.delegate(work, outcome.agent, key="handoff")
        return {"status": "blocked", "wait": "handoff"}
    if not isinstance(outcome, Ask | Wait):
        return {"status": "done", "result": await packed(outcome, task)}
    fields: dict[str, Any] = {"status": "blocked"}
    if outcome.checkpoint is not None:
        fields["checkpoint"] = await packed(outcome.checkpoint, task)
    if isinstance(outcome, Wait):
        return fields | {"wait": "all" if outcome.all else "any"}
    need = Need(outcome.text, tuple(outcome.fields), outcome.kind, outcome.expires_s)
    return fields | {"need": need}


async def packed(
    value: Any, task: Task, summary: str | None = None, files: tuple[FileRef, ...] = ()
) -> Result:
    """A large value is stored before any receipt names it."""
    try:
        data = encode(value)
    except (TypeError, RecursionError) as error:
        raise Fail(f"The agent's result cannot be written as JSON: {error}") from None
    if len(data) > OUTPUT_BYTES:
        raise Fail(
            f"The agent's result has {len(data):,} bytes; the limit is {OUTPUT_BYTES:,}. "
            "Return it as a file."
        )
    if not isinstance(value, str) and data.count(b"[") + data.count(b"{") > OUTPUT_LEVELS:
        refuse_deep(decode(data, Any), "The agent's result", OUTPUT_LEVELS)
    summary = summary and excerpt(summary, ERROR_CHARS)
    if len(data) <= INLINE_BYTES:
        return Result(msgspec.Raw(data), summary, files)
    stored = await task.upload(data, "output.json", "application/json")
    return Result(None, summary or excerpt(as_text(value)), files, stored)


def raised(error: BaseException, agent: str) -> dict[str, Any]:
    message = excerpt(str(error), ERROR_CHARS)
    if isinstance(error, RetryLater):
        failure = Failure(message, "later", error.delay_s)
    elif isinstance(error, OutcomeUnknown):
        failure = Failure(message, "unknown")
    elif isinstance(error, Unavailable | Overloaded):
        failure = Failure(message)
    elif isinstance(error, Fail | DureError):
        failure = Failure(message, "final")
    else:
        # The message may quote the input, so the log has only where it was raised.
        log.warning("Agent %s raised %s at %s", agent, type(error).__name__, _place(error))
        failure = Failure(f"{type(error).__name__}: {message}".removesuffix(": "))
    return {"status": "failed", "failure": failure}


def _place(error: BaseException) -> str:
    frames, trace = [], error.__traceback__
    while trace:
        frames.append(f"{trace.tb_frame.f_code.co_filename}:{trace.tb_lineno}")
        trace = trace.tb_next
    return " > ".join(frames[2:][-6:])
