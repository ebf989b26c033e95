"""Reads files with one JSON value a line, and finds the sets that are made of them."""

import os
from pathlib import Path
from typing import Any, TypeVar
from unicodedata import normalize

import msgspec

from dure.documents.reading import read_text
from dure.events.errors import Invalid
from dure.events.strict import refuse_misspelt

T = TypeVar("T", bound=msgspec.Struct)


def read_jsonl(path: Path, kind: type[T]) -> list[T]:
    rows = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        try:
            rows += [_row(line, kind)] if line.strip() else []
        except msgspec.DecodeError as error:
            raise Invalid(
                f"{path}, line {number}: {error}. Write one JSON object a line."
            ) from None
        except Invalid as error:
            raise Invalid(f"{path}, line {number}: {error}") from None
    if not rows:
        raise Invalid(f"{path} has no rows.")
    return rows


def _row(line: str, kind: type[T]) -> T:
    """A row may have keys of its own, but a misspelt one would change the score unseen."""
    row = msgspec.json.decode(normalize("NFC", line), type=dict[str, Any])
    refuse_misspelt(row, kind)
    return msgspec.convert(row, kind)


def find_sets(directory: Path, file: str) -> dict[str, Path]:
    """By name, the folders that have this file: `directory` itself, and those in it."""
    found = [*directory.glob(file), *sorted(directory.glob(f"*/{file}"))]
    if not found:
        raise Invalid(f"There is no {file} in {directory} or in a folder of it.")
    return {Path(os.path.abspath(path)).parent.name: path.parent for path in found}
