"""Real nats-server and PostgreSQL processes on free loopback ports.

Each is a context manager. Its methods block, so under load call them with `asyncio.to_thread`.
"""

import os
import pwd
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import uuid
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from dure.cli.local.nats_server import find_nats_server, nats_config
from tests.support.waiting import block_until

_BLOCK = 100


def _bound(port):
    """A socket that holds the port, or None if it is taken."""
    holder = socket.socket()
    try:
        holder.bind(("127.0.0.1", port))
    except OSError:
        holder.close()
        return None
    return holder


def _own_ports():
    """A process owns a block of ports by holding its first one, until it ends.

    A port may lie unbound for seconds, before its server starts and while it restarts, so a probe
    alone would let two test processes pick the same one.
    """
    blocks = range(10_000, 32_000, _BLOCK)
    with ExitStack() as held:
        for first in random.SystemRandom().sample(blocks, len(blocks)):
            if holder := _bound(first):
                held.enter_context(holder)
                yield from range(first + 1, first + _BLOCK)


_ports = _own_ports()
_picking = threading.Lock()


def free_port():
    """From below the ephemeral range, so no outgoing connection takes it while a server is down."""
    with _picking:
        while not (probe := _bound(port := next(_ports))):
            continue
    probe.close()
    return port


class Process:
    """A program that can be killed, frozen and started again. Its output goes to `log_file`."""

    stop_signal = signal.SIGTERM

    def __init__(self, command, log_file, **options):
        self.command = [str(part) for part in command]
        self.log_file = Path(log_file)
        self.options = options
        self.popen = None

    @property
    def pid(self):
        return self.popen.pid

    @property
    def alive(self):
        return self.popen is not None and self.popen.poll() is None

    @property
    def log(self):
        return self.log_file.read_text(errors="replace")

    def spawn(self):
        """Starts it without waiting until it is ready."""
        assert not self.alive, f"{self.command} is already running"
        with self.log_file.open("ab") as log:
            self.popen = subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **self.options
            )

    def is_ready(self):
        """Raises if it has ended, as it then never will be."""
        assert self.alive, f"{self.command} ended:\n{self.log[-4000:]}"
        return self.answers()

    def answers(self):
        return True

    def kill(self):
        """`kill -9`."""
        self.popen.kill()
        self.popen.wait()

    def pause(self):
        self.popen.send_signal(signal.SIGSTOP)

    def resume(self):
        self.popen.send_signal(signal.SIGCONT)

    def terminate(self, timeout_s=60):
        """Asks it to stop, and returns its exit code."""
        self.popen.send_signal(self.stop_signal)
        self.resume()
        return self.popen.wait(timeout_s)


class Server(Process):
    def start(self):
        self.spawn()
        block_until(self.is_ready, 120)

    def restart(self):
        """As after a crash."""
        self.kill()
        self.start()

    def close(self):
        if self.alive:
            self.kill()
        shutil.rmtree(self.log_file.parent, ignore_errors=True)

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_):
        self.close()


class Nats(Server):
    """`config` is added to the configuration file, for users, TLS or a cluster."""

    def __init__(self, config="", arguments=()):
        self.folder = Path(tempfile.mkdtemp(prefix="dure-nats-"))
        self.port = free_port()
        self.url = f"nats://127.0.0.1:{self.port}"
        self.store = self.folder / "store"
        (self.folder / "base.conf").write_bytes(nats_config(self.port, self.store, 2**50))
        (self.folder / "nats.conf").write_text(f"include base.conf\n{config}\n")
        command = [find_nats_server(), "-c", self.folder / "nats.conf", *arguments]
        super().__init__(command, self.folder / "log")

    def answers(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port), 5) as peer:
            return peer.recv(4) == b"INFO"
        return False

    def wipe(self):
        """Starts again with no streams, consumers or messages."""
        self.kill()
        shutil.rmtree(self.store)
        self.start()


class NatsCluster:
    """`nodes` are `Nats` servers; `url` names them all."""

    def __init__(self, size=3):
        routes = [f"nats://127.0.0.1:{free_port()}" for _ in range(size)]
        shared = ["--cluster_name", "test", "--routes", ",".join(routes)]
        self.nodes = [
            Nats(arguments=["--name", f"node{index}", "--cluster", route, *shared])
            for index, route in enumerate(routes)
        ]
        self.url = ",".join(node.url for node in self.nodes)

    def __enter__(self):
        try:
            for node in self.nodes:
                node.start()
            block_until(lambda: any("metadata leader" in node.log for node in self.nodes), 120)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for node in self.nodes:
            node.close()


def postgres_program(name):
    """Debian and Homebrew keep the server's programs off PATH."""
    packaged = [
        *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True),
        *sorted(Path("/opt/homebrew/opt").glob("postgresql*/bin"), reverse=True),
        *sorted(Path("/usr/local/opt").glob("postgresql*/bin"), reverse=True),
    ]
    program = shutil.which(name, path=os.pathsep.join([*map(str, packaged), *os.get_exec_path()]))
    assert program, "PostgreSQL is not installed: run scripts/install postgres"
    return program


class Postgres(Server):
    """Without `fsync`, commits survive a killed server but not a power cut."""

    stop_signal = signal.SIGINT

    def __init__(self, fsync=False):
        self.folder = Path(tempfile.mkdtemp(prefix="dure-postgres-"))
        self.port = free_port()
        self.store = self.folder / "store"
        options = {"cwd": self.folder}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        command = [postgres_program("postgres"), "-D", self.store, "-p", self.port]
        command += ["-h", "127.0.0.1", "-k", "", "-N", 300, *([] if fsync else ["-F"])]
        super().__init__(command, self.folder / "log", **options)

    def start(self):
        if not self.store.exists():
            command = [postgres_program("initdb"), "-D", self.store, "-U", "dure", "-A", "trust"]
            command += ["-E", "UTF8", "--no-locale", "--no-sync"]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **self.options)
        super().start()

    def answers(self):
        return self._client("pg_isready", "-d", "postgres").returncode == 0

    def create_database(self):
        """The URL of a new, empty database."""
        name = f"test_{uuid.uuid4().hex[:12]}"
        self._client("createdb", name).check_returncode()
        return f"postgresql://dure@127.0.0.1:{self.port}/{name}"

    def kill(self):
        """Backends die too: a new server cannot start while they hold its shared memory."""
        if not self.alive:
            return
        self.pause()
        backends = psutil.Process(self.pid).children()
        for backend in backends:
            with suppress(psutil.NoSuchProcess):
                backend.kill()
        super().kill()
        block_until(lambda: not any(map(is_running, backends)))

    def wipe(self):
        """Starts again with no databases."""
        self.terminate()
        shutil.rmtree(self.store)
        self.start()

    def close(self):
        if self.alive:
            self.stop_signal = signal.SIGQUIT  # at once, but it still frees its shared memory
            self.terminate()
        super().close()

    def _client(self, program, *arguments):
        address = ["-h", "127.0.0.1", "-p", str(self.port), "-U", "dure"]
        command = [postgres_program(program), *address, *arguments]
        return subprocess.run(command, capture_output=True, check=False)


def is_running(process):
    """Of a `psutil.Process`. One that waits to be reaped has ended."""
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
