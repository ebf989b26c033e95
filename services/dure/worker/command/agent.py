"""Runs any program as an agent. No text from a user or an agent passes through a shell."""

import asyncio
import logging
import os
import shutil
import signal
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Final

import msgspec

from dure.events.cards import Card
from dure.events.errors import Invalid
from dure.sdk import Agent, Fail, OutcomeUnknown, Output, RetryLater, Task
from dure.sdk.task import local_name
from dure.settings import Settings
from dure.telemetry import spans
from dure.worker.command.output import Streams, snapshot, written
from dure.worker.command.process import Ending, Job, run_guarded
from dure.worker.command.spec import CommandSpec, placeholder
from dure.worker.secrets import read_secret

_ELSEWHERE: Final = (
    "The agent %s runs in an empty folder. For the %s beside its definition, write ./%s."
)

log = logging.getLogger(__name__)


class CommandFailed(Exception):
    """A repeatable agent is tried again."""


@asynccontextmanager
async def open_agent(
    card: Card, spec: CommandSpec, settings: Settings, folder: Path
) -> AsyncIterator[Agent]:
    yield Agent(card, Command(card, spec, folder.absolute()).run)


class Command:
    def __init__(self, card: Card, spec: CommandSpec, folder: Path) -> None:
        self._card = card
        self._spec = spec
        self._program = _located(spec, folder)
        self._arguments = [_beside(folder, argument) for argument in spec.run[1:]]
        self._workdir = folder / Path(spec.workdir).expanduser() if spec.workdir else None
        if self._workdir and not self._workdir.is_dir():
            raise Invalid(f"The `workdir` {self._workdir} is not a folder.")
        for name in () if self._workdir else self._arguments:
            if Path(name).suffix and not os.path.isabs(name) and os.path.isfile(folder / name):
                log.warning(_ELSEWHERE, card.name, name, name)
        self._globs = (spec.files or ()) if spec.workdir else spec.files
        in_argument = {"input", "prompt"} & set(map(placeholder, spec.run))
        self._stdin = spec.stdin or ("none" if in_argument else "input")

    async def run(self, task: Task) -> Output:
        spec, cwd = self._spec, self._workdir or task.folder
        secrets = {name: read_secret(reference) for name, reference in spec.secrets.items()}
        env = {name: os.environ[name] for name in spec.inherit if name in os.environ}
        if "TRACEPARENT" in spec.inherit and (traceparent := spans.current_traceparent()):
            env["TRACEPARENT"] = traceparent
        argv = self._argv(task, await _download(task))
        job = Job(
            argv,
            env | spec.env | secrets,
            str(cwd),
            str(task.folder),
            spec.timeout_s,
            task.step.lease_s,
        )
        before = await asyncio.to_thread(snapshot, cwd, self._globs)
        streams = Streams(task, secrets.values())
        with tempfile.TemporaryFile() as stdin:
            stdin.write(_text(task, self._stdin).encode())
            stdin.seek(0)
            ending = await run_guarded(job, stdin, streams.on_stdout, streams.on_stderr)
        self._check(ending, streams)
        value = _as_json(streams.text) if spec.output == "json" else streams.text
        names = written(before, await asyncio.to_thread(snapshot, cwd, self._globs))
        return Output(value, files=[await task.upload(cwd / name, name) for name in names])

    def _argv(self, task: Task, files: list[Path]) -> list[str]:
        argv = [self._program]
        for argument in self._arguments:
            name = placeholder(argument)
            if name == "files":
                argv += map(str, files)
            elif name and (text := _text(task, name)).startswith("-") and "--" not in argv:
                raise Fail(
                    f"The {name} starts with '-', so the command could take it for an option. "
                    f"Reword it, or put '--' before {argument} in the agent's `run`."
                )
            else:
                argv.append(text if name else argument)
        return argv

    def _check(self, ending: Ending, streams: Streams) -> None:
        name = Path(self._program).name
        if ending.reason == "unstarted":
            raise Fail(f"{name} could not be started: {ending.error}.")
        if ending.reason == "abandoned":
            kind = RetryLater if self._card.repeatable else OutcomeUnknown
            raise kind(f"{name} was ended because its worker fell silent.")
        if ending.reason == "timeout":
            problem = f"was ended after {self._spec.timeout_s:g} s, its `timeout_s`"
        elif ending.code in self._spec.exit_codes:
            return
        elif ending.code < 0:
            problem = f"was ended by a signal ({signal.strsignal(-ending.code)})"
        else:
            problem = f"exited with status {ending.code}"
        cut_off = ending.reason == "timeout" or ending.code < 0
        error = OutcomeUnknown if cut_off and not self._card.repeatable else CommandFailed
        raise error(f"{name} {problem}. {streams.last_words}".strip())


def _located(spec: CommandSpec, folder: Path) -> str:
    program = spec.run[0]
    if os.sep in program:
        program = str(folder / Path(program).expanduser())
    if not (found := shutil.which(program, path=spec.env.get("PATH"))):
        raise Invalid(
            f"There is no executable program {spec.run[0]!r}. Install it on the worker, or give "
            "its path. Each argument is an item of its own in `run`, as in [wc, -w]."
        )
    return os.path.abspath(found)


def _beside(folder: Path, argument: str) -> str:
    """The command runs elsewhere, so `./script.py` beside the definition needs its full path."""
    relative = argument.startswith(("./", "../")) and os.path.isfile(folder / argument)
    return str(folder / argument) if relative else argument


def _text(task: Task, name: str) -> str:
    return "" if name == "none" else str(getattr(task, name))


async def _download(task: Task) -> list[Path]:
    paths = []
    for number, file in enumerate(task.files, 1):
        path = task.folder / local_name(file.name)
        while path.exists():
            path = path.with_name(f"{number}-{path.name}")
        paths.append(await task.download(file, path))
    return paths


def _as_json(text: str) -> object:
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        raise CommandFailed(
            f"Its `output` is `json`, but what it printed is not: {error}"
        ) from None
