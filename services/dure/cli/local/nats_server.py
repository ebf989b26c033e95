"""The `nats-server` that `dure up` runs when it is given no bus."""

import os
import secrets
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from dure.cli import logins
from dure.cli.local.folder import write_private
from dure.cli.local.ports import available_port
from dure.events.errors import Invalid, Unavailable
from dure.events.subjects import OPERATOR, SAFE_TOKEN, Subjects
from dure.settings import Settings

USER = "dure"
CALLERS_FILE = "callers.json"
_PACKAGE_FOLDERS = ("/usr/sbin", "/usr/local/sbin", "/opt/homebrew/bin")
"""Debian installs it outside an ordinary user's PATH."""
_TETHER = """
exec 3<&0
GOMAXPROCS=${GOMAXPROCS:-1} "$@" </dev/null 3<&- & server=$!
trap 'kill $server' TERM
(read -r _ <&3; kill $server) &
wait $server; code=$?; wait $server; exit $code
"""
"""Runs its arguments until standard input closes, which nats-server would not notice.

One thread keeps up with one Python process, and is spared waking others for each message."""


def find_nats_server() -> str:
    path = os.pathsep.join([*os.get_exec_path(), *_PACKAGE_FOLDERS])
    if program := shutil.which("nats-server", path=path):
        return program
    raise Unavailable(
        "nats-server is not installed. Run `sudo apt install nats-server` or "
        "`brew install nats-server`, or set DURE_NATS_URL to a server with JetStream."
    )


def nats_config(port: int, store: Path, store_bytes: int, users: Sequence[object] = ()) -> bytes:
    """Streams reserve their limit at once, so `store_bytes` must not follow what is free."""
    config = {
        "listen": f"127.0.0.1:{port}",
        "jetstream": {
            "store_dir": str(store),
            "max_file_store": store_bytes,
            "max_memory_store": store_bytes,
        },
        **({"authorization": {"users": users}} if users else {}),
    }
    return msgspec.json.format(msgspec.json.encode(config))


def prepare_nats(settings: Settings, callers: Sequence[str] = ()) -> tuple[str, list[str]]:
    """Its URL and command. Port and passwords are kept, so that outside clients reconnect."""
    program, path = find_nats_server(), settings.data_dir / "nats.conf"
    kept_port, kept = _kept(path)
    port = available_port("127.0.0.1", kept_port)
    subjects = Subjects(settings.namespace)
    rights = {name: {"permissions": logins.caller(subjects, _checked(name))} for name in callers}
    passwords = {name: kept.get(name) or secrets.token_hex(24) for name in (USER, *callers)}
    users = [{"user": k, "password": v, **rights.get(k, {})} for k, v in passwords.items()]
    store_bytes = 8 * settings.stream_max_bytes
    write_private(path, nats_config(port, settings.data_dir / "nats", store_bytes, users))
    urls = {name: f"nats://{name}:{word}@127.0.0.1:{port}" for name, word in passwords.items()}
    own_url = urls.pop(USER)
    write_private(settings.data_dir / CALLERS_FILE, msgspec.json.format(msgspec.json.encode(urls)))
    return own_url, ["/bin/sh", "-c", _TETHER, "nats-tether", program, "-c", str(path)]


def _kept(path: Path) -> tuple[int, dict[str, str]]:
    """The port, and each user's password."""
    with suppress(FileNotFoundError, msgspec.DecodeError, KeyError):
        config = msgspec.json.decode(path.read_bytes())
        passwords = {each["user"]: each["password"] for each in config["authorization"]["users"]}
        return int(config["listen"].split(":")[1]), passwords
    return 0, {}


def _checked(caller: str) -> str:
    if not SAFE_TOKEN.fullmatch(caller) or caller in (USER, OPERATOR):
        raise Invalid(
            f"{caller!r} cannot name a caller. Use up to 64 letters, digits, '-' and '_', "
            f"and neither {USER!r} nor {OPERATOR!r}."
        )
    return caller
