"""Runs one command and ends its process group, also when the worker cannot.

A program of its own, which loads only the standard library. The worker holds the other end of a
socket: it sends the job as a line of JSON and then a byte now and then. If that end closes or is
silent for a lease, the worker is gone or has lost the step, and the command must not go on.
"""

import json
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from typing import Any

GRACE_S = 2.0
"""Between asking a command to end and killing it."""


def _watch(worker: socket.socket, command: subprocess.Popen[bytes], job: dict[str, Any]) -> str:
    """Returns why the command is to end."""
    signals, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    signal.set_wakeup_fd(wakeup)
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    heard = started = time.monotonic()
    while command.poll() is None:
        deadline = min(started + job["timeout_s"], heard + job["lease_s"])
        wait_s = max(deadline - time.monotonic(), 0)
        ready, _, _ = select.select([worker.fileno(), signals], [], [], wait_s)
        if signals in ready and signal.SIGTERM in os.read(signals, 512):
            return "abandoned"
        if worker.fileno() in ready:
            if not worker.recv(512):
                return "abandoned"
            heard = time.monotonic()
        if time.monotonic() >= started + job["timeout_s"]:
            return "timeout"
        if time.monotonic() >= heard + job["lease_s"]:
            return "abandoned"
    return "exit"


def _end_group(command: subprocess.Popen[bytes]) -> None:
    """Includes whatever the command left running in the background."""
    deadline = time.monotonic() + GRACE_S
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(command.pid, signal.SIGTERM)
        while time.monotonic() < deadline:
            command.poll()
            os.killpg(command.pid, 0)
            time.sleep(0.01)
        os.killpg(command.pid, signal.SIGKILL)
    command.wait()


def _tell(worker: socket.socket, **news: object) -> None:
    with suppress(OSError):
        worker.sendall(json.dumps(news).encode() + b"\n")


def _guard(worker: socket.socket, job: dict[str, Any]) -> None:
    try:
        command = subprocess.Popen(job["argv"], cwd=job["cwd"], env=job["env"], process_group=0)
    except (OSError, ValueError) as error:
        _tell(worker, reason="unstarted", error=str(error))
        return
    _tell(worker, group=command.pid)
    reason = "abandoned"
    try:
        with suppress(ConnectionError):
            reason = _watch(worker, command, job)
    finally:
        _end_group(command)
    if reason == "abandoned":
        shutil.rmtree(job["scratch"], ignore_errors=True)
    _tell(worker, reason=reason, code=command.returncode)


if __name__ == "__main__":
    with socket.socket(fileno=int(sys.argv[1])) as lifeline, lifeline.makefile("rb") as lines:
        if line := lines.readline():
            _guard(lifeline, json.loads(line))
