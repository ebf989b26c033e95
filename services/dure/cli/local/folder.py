"""The data folder: one `dure up` at a time, and files that only its owner can read."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, Final

from dure.events.errors import Conflict

_LEFTOVERS_S: Final = 10.0


@contextmanager
def claim(folder: Path) -> Iterator[int]:
    """Yields a lock for children to inherit, on which the next `dure up` waits for their end."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (folder / "up.lock").open("a+") as own, (folder / "children.lock").open("a") as shared:
        if not _locks(own):
            own.seek(0)
            raise Conflict(
                f"Dure is already running on {folder}, as process {own.read().strip()}. "
                "Stop that one, or set DURE_DATA to another folder."
            )
        own.truncate(0)
        print(os.getpid(), file=own, flush=True)
        deadline = time.monotonic() + _LEFTOVERS_S
        while not _locks(shared):
            if time.monotonic() > deadline:
                raise Conflict(f"Processes of an earlier `dure up` still hold {shared.name}.")
            time.sleep(0.05)
        yield shared.fileno()


def _locks(file: IO[str]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def write_private(path: Path, content: bytes) -> None:
    """With mode 600, and whole or not at all."""
    with NamedTemporaryFile(dir=path.parent, delete=False) as draft:
        draft.write(content)
    os.replace(draft.name, path)
