"""Judges a result against an acceptance check. Run as a program, it judges one per line.

It has a process of its own because a regular expression or a schema can take for ever, and only
a signal interrupts one.
"""

import re
import signal
import sys
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import islice
from typing import Any, Final
from unicodedata import normalize

import msgspec
from jsonschema import Draft202012Validator, SchemaError, ValidationError
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable

from dure.events.base import as_text, decode, encode
from dure.events.errors import Invalid
from dure.events.stages import CheckTask, Finding
from dure.events.values import FileRef, excerpt

CPU_S: Final = 2.0
"""For one check, and as much again for each megabyte of its result."""
_ERRORS_SHOWN: Final = 5
_QUOTE_CHARS: Final = 200


def judge(task: CheckTask) -> Finding:
    """Raises `Invalid` if the check itself is at fault."""
    findings = list(_findings(task))
    failed = [finding for finding in findings if not finding.passed]
    evidence = " ".join(finding.evidence for finding in failed or findings)
    return Finding(not failed, evidence or "The check sets no schema, pattern or file.")


def _findings(task: CheckTask) -> Iterator[Finding]:
    if task.check.schema is not None:
        yield _against_schema(task.output, task.check.schema)
    if task.check.pattern is not None:
        yield _against_pattern(as_text(task.output), task.check.pattern)
    if task.check.file is not None:
        yield _among_files(task.files, task.check.file)


def _quoted(value: object) -> str:
    return excerpt(encode(value).decode(), _QUOTE_CHARS)


def _against_schema(output: Any, schema: dict[str, Any]) -> Finding:
    problems = _schema_problems(output, schema)
    if problems and isinstance(output, str):
        # Models and programs can only write text, so an object or array in JSON counts as that.
        with suppress(msgspec.DecodeError):
            text = output.strip().removeprefix("```json").strip("`")
            output = msgspec.json.decode(text, type=dict[str, Any] | list[Any])
            problems = _schema_problems(output, schema)
    if problems:
        return Finding(False, f"The output does not fit the schema: {'; '.join(problems)}.")
    return Finding(True, f"The output fits the schema: {_quoted(output)}.")


def _schema_problems(output: Any, schema: dict[str, Any]) -> list[str]:
    try:
        Draft202012Validator({"properties": {"$schema": {"type": "string"}}}).validate(schema)
        kind = validator_for(schema, default=Draft202012Validator)
        kind.check_schema(schema)
        # An empty registry fetches nothing.
        errors = list(islice(kind(schema, registry=Registry()).iter_errors(output), _ERRORS_SHOWN))
    except (SchemaError, ValidationError) as error:
        raise Invalid(
            f"The check's schema is invalid at {error.json_path}: {error.message}."
        ) from None
    except Unresolvable as error:
        raise Invalid(
            f"The check's schema refers to {error.ref!r}, which it does not hold. "
            "Nothing is fetched: put that part under $defs."
        ) from None
    except RecursionError:
        raise Invalid("The check's schema refers to itself without end.") from None
    telling = (best_match([error]) for error in errors)
    return [f"at {error.json_path}, {_middle_cut(error.message)}" for error in telling]


def _middle_cut(message: str) -> str:
    """A schema error quotes the whole value first and gives the reason last."""
    half = _QUOTE_CHARS // 2
    return message if len(message) <= _QUOTE_CHARS else f"{message[:half]} … {message[-half:]}"


def _against_pattern(text: str, pattern: str) -> Finding:
    try:
        match = re.search(normalize("NFC", pattern), normalize("NFC", text))
    except (re.error, OverflowError, RecursionError) as error:
        raise Invalid(f"The check's pattern is no regular expression: {error}.") from None
    if match is None:
        return Finding(False, f"Nothing matches /{pattern}/ in the output {_quoted(text)}.")
    return Finding(True, f"/{pattern}/ matches {_quoted(match[0])} at character {match.start()}.")


def _among_files(files: tuple[FileRef, ...], wanted: str) -> Finding:
    glob = normalize("NFC", wanted)
    for file in files:
        if (name := normalize("NFC", file.name)) == glob or fnmatchcase(name, glob):
            return Finding(
                True, f"The file {name!r} has {file.size:,} bytes, SHA-256 {file.sha256}."
            )
    names = ", ".join(file.name for file in files) or "none"
    return Finding(False, f"No output file matches {wanted!r}. The step's files: {names}.")


def _time_is_up(*_: object) -> None:
    raise TimeoutError


def _judged_in_time(line: bytes) -> Finding | str:
    limit_s = CPU_S * (1 + len(line) / 1e6)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, limit_s)
        return judge(decode(line, CheckTask))
    except Invalid as error:
        return str(error)
    except TimeoutError:
        return (
            f"The check did not finish in {limit_s:.0f} s. Simplify its pattern or schema; "
            "a repeat inside a repeat, such as (a+)+, is the usual cause."
        )
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


if __name__ == "__main__":
    signal.signal(signal.SIGVTALRM, _time_is_up)
    for request in sys.stdin.buffer:
        sys.stdout.buffer.write(encode(_judged_in_time(request)) + b"\n")
        sys.stdout.buffer.flush()
