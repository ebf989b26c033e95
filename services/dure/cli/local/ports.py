"""Finding a port to listen on."""

import socket
from contextlib import suppress


def available_port(host: str, wanted: int) -> int:
    """`wanted` if nothing listens there, and else one that the system picks."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with suppress(OSError), socket.create_server((host, wanted), family=family) as probe:
        return int(probe.getsockname()[1])
    with socket.create_server((host, 0), family=family) as probe:
        return int(probe.getsockname()[1])
