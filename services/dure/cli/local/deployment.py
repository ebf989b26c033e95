"""Starts the bus and the services, tells the other commands where they are, and stops them."""

import asyncio
import signal
import socket
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, Final

from msgspec.structs import replace

from dure.cli.local import counts
from dure.cli.local.folder import claim, write_private
from dure.cli.local.nats_server import CALLERS_FILE, prepare_nats
from dure.cli.local.orders import Orders
from dure.cli.local.ports import available_port
from dure.cli.local.supervisor import Child
from dure.cli.output import say, warn
from dure.events.base import encode
from dure.events.errors import Conflict, Invalid
from dure.events.strict import convert
from dure.settings import Settings, given_settings, load_settings

GROUPS: Final = (
    ("worker",),
    ("gateway", "hub", "classifier", "planner", "finalizer"),
    ("executor",),
)
"""The services of each process, in the order in which they stop. The executor has one to itself
for speed and the worker for safety. Each further process would import the same libraries again."""

_PUBLISHED: Final = (
    "url", "token", "namespace", "database_url",
    "nats_url", "nats_creds", "nats_ca", "nats_cert", "nats_key",
)  # fmt: skip
_QUIET: Final = {"log_format": "text", "log_level": "warning"}


def run_locally(agents: Sequence[Path], port: int | None, callers: Sequence[str] = ()) -> int:
    load_settings(port=port)  # Names the source of a bad setting.
    given = given_settings(port=port)
    settings = convert(_QUIET | given, Settings, lax=True)
    if callers and "nats_url" in given:
        raise Invalid(
            "--caller is for the bus that `dure up` starts. For the one in DURE_NATS_URL, "
            "`dure permissions --caller NAME` writes the user."
        )
    with ExitStack() as stack:
        lock = stack.enter_context(claim(settings.data_dir))
        settings.running_file.unlink(missing_ok=True)
        stack.callback(settings.running_file.unlink, missing_ok=True)
        settings, bus = _with_address(settings, given), []
        if "nats_url" not in given:
            url, command = prepare_nats(settings, callers)
            settings = replace(settings, nats_url=url)
            log = stack.enter_context((settings.data_dir / "nats.log").open("wb"))
            bus = [Child("nats-server", command, [lock], log=log)]
        services = _services(Orders(settings, list(map(str, agents)), lock), stack)
        announce = partial(_announce, settings, callers)
        asyncio.run(_supervise(services, bus, settings.drain_s, announce))
    return 0


def _with_address(settings: Settings, given: dict[str, Any]) -> Settings:
    wanted = settings.gateway_port
    port = available_port(settings.host, wanted)
    if port != wanted and given.keys() & {"port", "url"}:
        raise Conflict(f"Port {wanted} is in use. Choose another with --port.")
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
    own_url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    return replace(settings, port=port, url=given.get("url", own_url))


def _services(orders: Orders, stack: ExitStack) -> list[Child]:
    listeners = {
        names: stack.enter_context(socket.create_server((counts.HOST, 0)))
        for names in GROUPS
        if "gateway" not in names
    }
    ports = tuple(listener.getsockname()[1] for listener in listeners.values())
    portless = replace(orders, settings=replace(orders.settings, port=None))
    own = {names: replace(portless, listener=each.fileno()) for names, each in listeners.items()}
    return [_child(names, own.get(names) or replace(orders, ports=ports)) for names in GROUPS]


def _child(names: Sequence[str], orders: Orders) -> Child:
    command = [sys.executable, "-Pm", "dure.cli.local.child", *names]
    inherits = [each for each in (orders.lock, orders.listener) if each is not None]
    return Child(names[0], command, inherits, encode(orders) + b"\n")


async def _supervise(
    services: list[Child], bus: list[Child], drain_s: float, announce: Callable[[], None]
) -> None:
    async def until_ready() -> None:
        for child in services:
            await child.ready.wait()
        for child in bus:
            child.ready.set()
        announce()

    signalled = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, signalled.set)
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(child.keep_running()) for child in (*bus, *services)]
        tasks.append(group.create_task(until_ready()))
        await signalled.wait()
        # From here, Ctrl-C raises KeyboardInterrupt, which kills the children at once.
        asyncio.get_running_loop().remove_signal_handler(signal.SIGINT)
        if sys.stderr.isatty():
            warn("Stopping once running steps have ended. Ctrl-C again stops at once.")
        for child in (*services, *bus):
            await child.stop(drain_s + 5)
        for task in tasks:
            task.cancel()


def _announce(settings: Settings, callers: Sequence[str]) -> None:
    from dure.cli.gateway import kept_token

    settings = replace(settings, token=settings.token or kept_token(settings))
    values = {name: value for name in _PUBLISHED if (value := getattr(settings, name))}
    write_private(settings.running_file, encode(values))
    lines = [f"Dure is ready at {settings.url}"]
    if sys.stdout.isatty():  # The link holds the token, so it stays out of log files.
        lines.append(f"  Console      {settings.url}/signin#{settings.token}")
    else:
        lines.append(f"  Console      {settings.url}/signin, with the token from the credentials")
    lines.append(f"  Credentials  {settings.running_file}")
    if callers:
        lines.append(f"  Callers      {settings.data_dir / CALLERS_FILE}")
    say("\n".join([*lines, '  Try          dure ask "What can you do?"']))
