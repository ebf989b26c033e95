"""Printing. Whatever goes through here stays text: it cannot move the cursor or carry markup."""

import re
import shutil
import sys
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from enum import IntEnum
from typing import Final

import msgspec
from rich.cells import cell_len, set_cell_size

from dure.events.base import as_text, encode

_UNSEEN: Final = "\x7f-\x9f\u202a-\u202e\u2066-\u2069"
"""Controls that JSON leaves as they are, and the marks that reorder text."""
_CONTROL: Final = re.compile(f"[\x00-\x08\x0b-\x1f{_UNSEEN}\ud800-\udfff]")
_LAST_COLUMN_MIN: Final = 20


class Exit(IntEnum):
    OK = 0
    FAILED = 1
    REFUSED = 2
    """The arguments or the input were not valid."""
    BLOCKED = 3
    """The run waits for a person."""
    INTERRUPTED = 130


def inert(value: object) -> str:
    """The value as text, with control characters spelt out. For Rich, wrap it in `Text`."""
    text = as_text(value).replace("\r\n", "\n")
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def one_line(value: object, cells: int | None = None) -> str:
    text = as_text(value)
    text = " ".join(inert(text if cells is None else text[: cells * 8]).split())
    if cells is None or cell_len(text) <= cells:
        return text
    return set_cell_size(text, cells - 1) + "…"


def say(value: object = "") -> None:
    """Prints a result, in one write, so that a reader who leaves after a line breaks nothing."""
    sys.stdout.write(_printable(value, sys.stdout.encoding) + "\n")
    sys.stdout.flush()


def warn(value: object) -> None:
    """Prints what is not the result: progress, advice or an error."""
    print(_printable(value, sys.stderr.encoding), file=sys.stderr, flush=True)


def _printable(value: object, encoding: str | None) -> str:
    encoding = encoding or "utf-8"
    return inert(value).encode(encoding, "backslashreplace").decode(encoding)


def print_json(value: object) -> None:
    text = msgspec.json.format(encode(value)).decode()
    text = re.sub(f"[{_UNSEEN}]", lambda match: f"\\u{ord(match[0]):04x}", text)
    sys.stdout.buffer.write(f"{text}\n".encode())
    sys.stdout.flush()


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """One line a row. On a terminal the last column is cut to fit; no other ever is.

    Rich's tables take longer to import than a listing takes to run.
    """
    lines = [[name.upper() for name in headers], *([one_line(c) for c in row] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)][:-1]
    room = max(shutil.get_terminal_size().columns - sum(widths) - 2 * len(widths), _LAST_COLUMN_MIN)
    say("\n".join(_row(line, widths, room if sys.stdout.isatty() else None) for line in lines))


def _row(cells: list[str], widths: list[int], room: int | None) -> str:
    padded = map(set_cell_size, cells, widths)
    return "  ".join([*padded, one_line(cells[-1], room)]).rstrip()


def moment(epoch: float) -> str:
    """In local time."""
    return datetime.fromtimestamp(epoch, UTC).astimezone().strftime("%Y-%m-%d %H:%M:%S")
