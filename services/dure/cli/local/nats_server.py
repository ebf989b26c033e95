"""The `nats-server` that `dure up` runs when it is given no bus."""

import os
import secrets
import shutil
from contextlib import suppress
from pathlib import Path

import msgspec

from dure.cli.local.folder import write_private
from dure.cli.local.ports import available_port
from dure.events.errors import Unavailable
from dure.settings import Settings

USER = "dure"
_PACKAGE_FOLDERS = ("/usr/sbin", "/usr/local/sbin", "/opt/homebrew/bin")
"""Debian installs it outside an ordinary user's PATH."""
_TETHER = """
exec 3<&0
"$@" </dev/null 3<&- & server=$!
trap 'kill $server' TERM
(read -r _ <&3; kill $server) &
wait $server; code=$?; wait $server; exit $code
"""
"""Runs its arguments until standard input closes, which nats-server would not notice."""


def find_nats_server() -> str:
    path = os.pathsep.join([*os.get_exec_path(), *_PACKAGE_FOLDERS])
    if program := shutil.which("nats-server", path=path):
        return program
    raise Unavailable(
        "nats-server is not installed. Run `sudo apt install nats-server` or "
        "`brew install nats-server`, or set DURE_NATS_URL to a server with JetStream."
    )


def nats_config(port: int, store: Path, store_bytes: int, password: str | None = None) -> bytes:
    """Streams reserve their limit at once, so `store_bytes` must not follow what is free."""
    config = {
        "listen": f"127.0.0.1:{port}",
        "jetstream": {
            "store_dir": str(store),
            "max_file_store": store_bytes,
            "max_memory_store": store_bytes,
        },
        **({"authorization": {"user": USER, "password": password}} if password else {}),
    }
    return msgspec.json.format(msgspec.json.encode(config))


def prepare_nats(settings: Settings) -> tuple[str, list[str]]:
    """Its URL and command. Port and password are kept, so that outside clients reconnect."""
    program, path = find_nats_server(), settings.data_dir / "nats.conf"
    port, password = 0, secrets.token_hex(24)
    with suppress(FileNotFoundError, msgspec.DecodeError, KeyError):
        kept = msgspec.json.decode(path.read_bytes())
        port, password = int(kept["listen"].split(":")[1]), kept["authorization"]["password"]
    port = available_port("127.0.0.1", port)
    store_bytes = 8 * settings.stream_max_bytes
    write_private(path, nats_config(port, settings.data_dir / "nats", store_bytes, password))
    command = ["/bin/sh", "-c", _TETHER, "nats-tether", program, "-c", str(path)]
    return f"nats://{USER}:{password}@127.0.0.1:{port}", command
