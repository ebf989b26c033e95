"""What a command produces: its two streams and the files it writes."""

import os
import re
import stat
from collections.abc import Collection, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Final

from dure.events.limits import FILES_PER_SUBMISSION, OUTPUT_BYTES
from dure.outbound import redacted
from dure.sdk import Fail, Task

_ERROR_CHARS: Final = 2_000
_LINE_CHARS: Final = 100_000
_TERMINAL_CODE: Final = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")

Snapshot = dict[str, tuple[int, int]]


class Streams:
    """Standard output is partial text as it comes; a line on standard error is progress."""

    def __init__(self, task: Task, secrets: Collection[str]) -> None:
        self._task = task
        self._secrets = secrets
        self._pieces: list[str] = []
        self._held = ""
        self._chars = 0
        self._errors = ""

    def on_stdout(self, text: str) -> None:
        self._chars += len(text)
        if self._chars > OUTPUT_BYTES:
            raise Fail(
                f"The command printed more than {OUTPUT_BYTES:,} characters. Have it write a file."
            )
        if self._secrets:  # One could be split between two reads, so only whole lines go out.
            lines, newline, self._held = (self._held + text).rpartition("\n")
            text = redacted(lines + newline, self._secrets)
        if text:
            self._pieces.append(text)
            self._task.write(text)

    def on_stderr(self, text: str) -> None:
        self._errors = (self._errors + text)[-_LINE_CHARS:]
        if "\n" in text and (lines := self._plain(self._errors.rpartition("\n")[0])):
            self._task.progress(lines.splitlines()[-1])

    def _plain(self, text: str) -> str:
        return redacted(_TERMINAL_CODE.sub("", text), self._secrets)[-_ERROR_CHARS:].strip()

    @property
    def text(self) -> str:
        return ("".join(self._pieces) + redacted(self._held, self._secrets)).rstrip("\r\n")

    @property
    def last_words(self) -> str:
        return self._plain(self._errors) or self._plain(self.text)


def snapshot(folder: Path, globs: Collection[str] | None) -> Snapshot:
    """Without globs, every file that is not hidden. Links are never followed."""
    if globs is not None and not globs:
        return {}
    return {
        name: (status.st_mtime_ns, status.st_size)
        for name, status in _regular_files(folder, hidden=globs is not None)
        if globs is None or any(fnmatchcase(name, glob) for glob in globs)
    }


def _regular_files(folder: Path, *, hidden: bool) -> Iterator[tuple[str, os.stat_result]]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if hidden or name[0] != "."]
        for path in (Path(parent, name) for name in names if hidden or name[0] != "."):
            with suppress(FileNotFoundError):
                if stat.S_ISREG((status := path.lstat()).st_mode):
                    yield path.relative_to(folder).as_posix(), status


def written(before: Snapshot, after: Snapshot) -> list[str]:
    names = sorted(name for name, mark in after.items() if before.get(name) != mark)
    if len(names) > FILES_PER_SUBMISSION:
        raise Fail(
            f"The command wrote {len(names):,} files; a step may return {FILES_PER_SUBMISSION}. "
            "List the ones to keep under `files`."
        )
    return names
