"""Reads files with one JSON value a line."""

from pathlib import Path
from typing import TypeVar

import msgspec

from dure.events.errors import Invalid

T = TypeVar("T")


def read_jsonl(path: Path, kind: type[T]) -> list[T]:
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except OSError as error:
        raise Invalid(f"Cannot read {path}: {error.strerror}.", code="unreadable") from None
    except UnicodeError:
        raise Invalid(f"{path} is not UTF-8 text. Save it as UTF-8.", code="unreadable") from None
    rows = []
    for number, line in enumerate(lines, 1):
        try:
            rows += [msgspec.json.decode(line, type=kind)] if line.strip() else []
        except msgspec.DecodeError as error:
            raise Invalid(
                f"{path}, line {number}: {error}. Write one JSON object a line."
            ) from None
    if not rows:
        raise Invalid(f"{path} has no rows.")
    return rows
