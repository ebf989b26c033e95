"""The commands' client of the gateway, at `DURE_URL` with `DURE_TOKEN`.

It is built on `http.client` because importing httpx takes longer than most commands run.
"""

import mimetypes
import os
import time
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Final, TypeVar
from urllib.parse import quote, urlencode, urlsplit

import msgspec

from dure.events.base import decode, encode
from dure.events.errors import DureError, Invalid, NotFound, Problem, Unavailable
from dure.events.reports import RunPage
from dure.events.values import FileRef
from dure.events.views import RunView
from dure.settings import ConfigError, Settings, load_settings

if TYPE_CHECKING:
    from dure.events.commands import Submission
    from dure.events.facts import Event

T = TypeVar("T")

_TIMEOUT_S: Final = 90.0
_OUTAGE_S: Final = 60.0
"""How long a run is followed through a gateway that does not answer."""
_RETRY_S: Final = 0.5
_RUN_ID_CHARS: Final = 24


class Gateway:
    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings or load_settings()
        self._address = urlsplit(self.settings.url)
        if self._address.scheme not in ("http", "https") or not self._address.hostname:
            raise ConfigError("Set DURE_URL to an address such as http://127.0.0.1:8420.")
        self._token = self.settings.token or kept_token(self.settings)

    def get(self, path: str, kind: type[T], **query: object) -> T:
        """A query value that is None is left out."""
        return self.call("GET", path, kind, query=query)

    def post(self, path: str, kind: type[T], body: object = None) -> T:
        return self.call("POST", path, kind, body=body)

    def call(
        self,
        method: str,
        path: str,
        kind: type[T] | Any,
        *,
        body: object = None,
        query: Mapping[str, object] | None = None,
    ) -> T:
        """`kind` is None for an empty reply. Pass names in `path` through `segment`."""
        data = None if body is None else encode(body)
        with self._open(method, path, query, data, {"Content-Type": "application/json"}) as reply:
            return decode(reply.read() or b"null", kind)

    def submit(self, submission: "Submission") -> RunView:
        return self.post("/v1/runs", RunView, submission)

    def read(self, run_id: str, wait_s: float | None = None) -> RunView:
        return self.get(run_path(run_id), RunView, wait=wait_s)

    def read_patiently(self, run_id: str) -> RunView:
        """Waits for a gateway that is restarting."""
        deadline = time.monotonic() + _OUTAGE_S
        while time.monotonic() < deadline:
            with suppress(Unavailable):
                return self.read(run_id)
            time.sleep(_RETRY_S)
        return self.read(run_id)

    def steer(self, run_id: str, action: str, **fields: object) -> RunView:
        """`action` is `answers`, `cancel`, `retry`, `resolve` or `feedback`."""
        return self.post(run_path(run_id, action), RunView, {"id": os.urandom(8).hex(), **fields})

    def find_run(self, typed: str) -> str:
        """The id meant by a whole id, the start of a recent one, or `last`."""
        if len(typed := typed.strip()) >= _RUN_ID_CHARS:
            return typed
        recent = self.get("/v1/runs", RunPage, limit=1 if typed == "last" else 500).runs
        found = [run.id for run in recent if typed == "last" or run.id.startswith(typed)]
        if not found or not typed:
            raise NotFound(f"No recent run matches {typed!r}. `dure runs` lists them.")
        if len(found) > 1:
            raise Invalid(f"{len(found)} runs start with {typed!r}. Type more of the id.")
        return found[0]

    def upload(self, path: Path, user: str | None = None) -> FileRef:
        headers = {
            "Content-Type": mimetypes.guess_type(path.name)[0] or "application/octet-stream",
            "Content-Length": str(path.stat().st_size),
        }
        query = {"name": path.name, "user": user}
        with path.open("rb") as file, self._open("POST", "/v1/files", query, file, headers) as sent:
            return decode(sent.read(), FileRef)

    def download(self, file: FileRef) -> Iterator[bytes]:
        with self._open("GET", f"/v1/files/{segment(file.id)}") as reply:
            while chunk := reply.read(1 << 20):
                yield chunk
            if reply.length:  # Read in pieces, a body that ends early raises nothing.
                raise Unavailable(f"The download of {file.name!r} broke off. Try it again.")

    def events(self, run_id: str, seq: int = 0) -> "Generator[Event | None, None, None]":
        """Each fact after `seq`, and live progress. It reconnects until the caller stops.

        None marks a silence, or the end of the stream.
        """
        heard_at = time.monotonic()
        while True:
            try:
                for event in self._events(run_id, seq):
                    heard_at = time.monotonic()
                    seq = (event and event.seq) or seq
                    yield event
                yield None
            except Unavailable:
                if time.monotonic() - heard_at > _OUTAGE_S:
                    raise
            time.sleep(_RETRY_S)

    def _events(self, run_id: str, seq: int) -> "Iterator[Event | None]":
        from dure.events.facts import Event

        headers = {"Last-Event-ID": str(seq)} if seq else {}
        with self._open("GET", run_path(run_id, "events"), headers=headers) as reply:
            for line in reply:
                if line.startswith(b":"):
                    yield None
                elif line.startswith(b"data:"):
                    with suppress(msgspec.DecodeError):  # It is from a newer version.
                        yield decode(line[5:], Event)

    @contextmanager
    def _open(
        self,
        method: str,
        path: str,
        query: Mapping[str, object] | None = None,
        body: bytes | IO[bytes] | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Iterator[HTTPResponse]:
        given = {name: value for name, value in (query or {}).items() if value is not None}
        target = f"{self._address.path.rstrip('/')}{path}?{urlencode(given, errors='replace')}"
        headers = {**(headers or {}), "Authorization": f"Bearer {self._token}"}
        connect = HTTPSConnection if self._address.scheme == "https" else HTTPConnection
        try:
            with closing(connect(self._address.netloc, timeout=_TIMEOUT_S)) as connection:
                connection.blocksize = 1 << 20
                # A refusal can come, and close the connection, before the whole body is sent.
                with suppress(BrokenPipeError, ConnectionResetError):
                    connection.request(method, target.removesuffix("?"), body, headers)
                reply = connection.getresponse()
                if reply.status >= 300:
                    raise self._refusal(reply)
                yield reply
        except (OSError, HTTPException) as error:
            raise Unavailable(
                f"Cannot reach Dure at {self.settings.url}: {error}. "
                "Start it with `dure up`, or set DURE_URL and DURE_TOKEN."
            ) from None
        except msgspec.DecodeError:
            raise self._not_dure("something unexpected") from None

    def _refusal(self, reply: HTTPResponse) -> DureError:
        try:
            problem: Problem = decode(reply.read(), Problem)
        except msgspec.DecodeError:
            return self._not_dure(f"{reply.status} {reply.reason}")
        if problem.status == 401:
            detail = f"{self.settings.url} needs a valid key. Set DURE_TOKEN to one."
            problem = Problem(problem.code, detail, problem.status)
        return DureError.from_problem(problem)

    def _not_dure(self, answer: str) -> Unavailable:
        return Unavailable(f"{self.settings.url} answered {answer}. Is DURE_URL Dure's gateway?")


def kept_token(settings: Settings) -> str:
    """The operator's token that a gateway generated in the data folder, if one did."""
    path = settings.token_file
    return path.read_text().strip() if path.exists() else ""


def segment(name: str) -> str:
    return quote(name, safe="", errors="replace")


def run_path(run_id: str, part: str = "") -> str:
    return f"/v1/runs/{segment(run_id)}/{part}".removesuffix("/")
