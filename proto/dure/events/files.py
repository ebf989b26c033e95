"""Moving files over the bus, a chunk per call. The gateway answers."""

from typing import Final

from dure.events.base import Message

CHUNK_BYTES: Final = 512 * 1024
"""Every chunk but a file's last has exactly this size."""


class Attempt(Message, frozen=True):
    """An agent's right to the files of a run's owner. It lasts while the attempt is current."""

    run: str
    step: str
    attempt: int


class PutChunk(Message, frozen=True, tag="file.put"):
    """`upload` is a random id that the sender picks. The reply is empty."""

    upload: str
    index: int
    data: bytes
    attempt: Attempt | None = None


class FinishUpload(Message, frozen=True, tag="file.finish"):
    """Answered with the `FileRef`, once the content is committed and matches `sha256`."""

    upload: str
    name: str
    media_type: str
    size: int
    sha256: str
    user: str | None = None
    attempt: Attempt | None = None


class GetChunk(Message, frozen=True, tag="file.get"):
    """Answered with a `Chunk`."""

    file: str
    index: int
    attempt: Attempt | None = None


class Chunk(Message, frozen=True):
    data: bytes


FileCall = PutChunk | FinishUpload | GetChunk
