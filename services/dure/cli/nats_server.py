"""Finds `nats-server` and writes the configuration that `dure up` runs it with."""

import os
import shutil
from pathlib import Path

import msgspec

from dure.events.errors import Unavailable

USER = "dure"
_PACKAGE_FOLDERS = ("/usr/sbin", "/usr/local/sbin", "/opt/homebrew/bin")
"""Debian installs it outside an ordinary user's PATH."""


def find_nats_server() -> str:
    path = os.pathsep.join([*os.get_exec_path(), *_PACKAGE_FOLDERS])
    if program := shutil.which("nats-server", path=path):
        return program
    raise Unavailable(
        "nats-server is not installed. Run `sudo apt install nats-server` or "
        "`brew install nats-server`, or set DURE_NATS_URL to a server with JetStream."
    )


def nats_config(port: int, store: Path, store_bytes: int, password: str | None = None) -> bytes:
    """Streams reserve their limit at once, so `store_bytes` must not follow the free disk space."""
    config = {
        "listen": f"127.0.0.1:{port}",
        "jetstream": {"store_dir": str(store), "max_file_store": store_bytes},
        **({"authorization": {"user": USER, "password": password}} if password else {}),
    }
    return msgspec.json.format(msgspec.json.encode(config))
