"""Who is calling: keys, roles and the console's sessions."""

import hmac
import os
import time
from contextlib import suppress
from dataclasses import dataclass, field
from secrets import token_urlsafe
from tempfile import NamedTemporaryFile
from typing import Final

from dure.events.errors import DureError, Forbidden
from dure.events.reports import KeyRole
from dure.events.subjects import OPERATOR
from dure.settings import Settings
from dure.store.db import Store
from dure.store.keys import digest_of, find_key

TRUSTED_S: Final = 2.0
"""How long a gateway goes on taking a key that was revoked on another."""
SESSION_S: Final = 7 * 86_400


class Unauthorized(DureError):
    code = "unauthorized"
    status = 401


@dataclass(frozen=True, slots=True)
class Caller:
    principal: str
    role: KeyRole
    digest: str = field(repr=False)
    """Of its key."""

    @property
    def operator(self) -> bool:
        return self.role == "operator"

    @property
    def reach(self) -> str | None:
        """The principal whose runs and files it may see. None: everyone's."""
        return None if self.operator else self.principal

    @property
    def speaker(self) -> str:
        """Who it is on the bus when it steers runs or changes the catalogue."""
        return OPERATOR if self.operator else self.principal

    def require(self, role: KeyRole) -> None:
        """An operator may do all that a caller may, and a caller all that an agent may."""
        ranks = ("agent", "caller", "operator")
        if ranks.index(self.role) < ranks.index(role):
            raise Forbidden(f"This needs a key with the role {role}; yours has {self.role}.")


def operator_token(settings: Settings) -> str:
    """`DURE_TOKEN`, or else one that is generated once and kept in the data folder."""
    if settings.token:
        return settings.token
    path = settings.token_file
    if not path.exists():
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        with NamedTemporaryFile("w", dir=settings.data_dir) as draft:
            print(f"dure_{token_urlsafe(32)}", file=draft, flush=True)
            with suppress(FileExistsError):  # Another replica was first.
                os.link(draft.name, path)
    return path.read_text().strip()


class Keyring:
    def __init__(self, store: Store, token: str) -> None:
        self._store = store
        self._secret, self._operator = token.encode(), digest_of(token)
        self._trusted: dict[str, tuple[Caller, float]] = {}

    async def authenticate(self, token: str | None) -> Caller:
        if not token:
            raise Unauthorized("Send an API key in the header `Authorization: Bearer KEY`.")
        return await self._holder(digest_of(token))

    async def confirm(self, caller: Caller) -> None:
        """Raises if its key was revoked while it waited, or followed a stream."""
        await self._holder(caller.digest)

    async def _holder(self, digest: str) -> Caller:
        if hmac.compare_digest(digest, self._operator):
            return Caller(OPERATOR, "operator", digest)
        caller, until = self._trusted.get(digest, (None, 0.0))
        if caller and time.monotonic() < until:
            return caller
        if (key := await find_key(self._store, digest)) is None:
            raise Unauthorized("The API key is unknown or revoked. `dure keys create` makes one.")
        caller = Caller(key.principal, key.role, digest)
        self._trusted[digest] = caller, time.monotonic() + TRUSTED_S
        return caller

    def session(self, token: str) -> str:
        """Stands in for the key in a browser, on any replica, until it expires or the key goes."""
        return self._signed(f"{digest_of(token)}.{int(time.time()) + SESSION_S}")

    async def resume(self, session: str) -> Caller:
        claim = session.rpartition(".")[0]
        digest, _, expires = claim.partition(".")
        genuine = hmac.compare_digest(session.encode(), self._signed(claim).encode())
        if not genuine or int(expires) < time.time():
            raise Unauthorized("The session has ended. Sign in again.")
        return await self._holder(digest)

    def _signed(self, claim: str) -> str:
        return f"{claim}.{hmac.digest(self._secret, claim.encode(), 'sha256').hex()}"

    def forget(self) -> None:
        self._trusted.clear()
