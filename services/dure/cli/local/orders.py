"""What the supervisor tells a child at its start."""

import msgspec

from dure.settings import Settings


class Orders(msgspec.Struct, frozen=True):
    settings: Settings
    agents: list[str]
    lock: int
    """A file descriptor that it inherits."""
    listener: int | None = None
    """Another, of the socket on which it offers its counts."""
    ports: tuple[int, ...] = ()
    """For the gateway's process: those of the others' sockets."""
