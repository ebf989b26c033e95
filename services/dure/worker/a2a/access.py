"""Which hosts are called on a remote agent's behalf, and which of them get its credentials."""

from collections.abc import AsyncIterator, Callable
from fnmatch import fnmatch
from functools import cache
from ssl import SSLContext
from typing import Any, Final, TypeVar

import httpx

from dure.events.errors import Forbidden, Invalid, TooLarge, Unavailable
from dure.outbound import reason_of, redacted
from dure.worker.a2a.cards import parse_card
from dure.worker.a2a.spec import A2ASpec
from dure.worker.secrets import read_secret

T = TypeVar("T")

CARD_PATHS: Final = ("/.well-known/agent-card.json", "/.well-known/agent.json")
CARD_BYTES: Final = 800_000
"""A card is stored with its definition, in one bus message."""
_CONNECT_S: Final = 10.0


class Access:
    """Credentials go only to addresses that the operator wrote, never to one a reply names."""

    def __init__(self, spec: A2ASpec) -> None:
        self._spec = spec
        home = spec.url or parse_card(spec.card, spec.endpoint).interface.url
        self._own = [httpx.URL(url.strip()) for url in (home, spec.endpoint) if url]
        self._secrets: set[str] = set()

    def trusts(self, url: httpx.URL) -> bool:
        return any(same_site(own, url) for own in self._own)

    def check_endpoint(self, url: str) -> None:
        if (self._spec.token or self._spec.headers) and not self.trusts(httpx.URL(url)):
            raise Invalid(
                f"The agent's card sends calls to {url}, which gets no credentials. "
                "If that address is right, set `a2a.endpoint` (--endpoint) to it."
            )

    def may_fetch(self, url: httpx.URL) -> bool:
        if url.scheme not in ("http", "https") or url.userinfo:
            return False
        # A host without a port stands for the usual ports only.
        address = f"{url.host}:{url.port}" if url.port else url.host
        globs = self._spec.file_hosts
        return self.trusts(url) or any(fnmatch(address, glob.lower()) for glob in globs)

    def credentials(self) -> dict[str, str]:
        """Read on every call, so that a rotated file takes effect."""
        headers = {name: self._read(ref) for name, ref in self._spec.headers.items()}
        if self._spec.token:
            headers["Authorization"] = f"Bearer {self._read(self._spec.token)}"
        return headers

    def _read(self, reference: str) -> str:
        secret = read_secret(reference)
        if not (secret.isascii() and secret.isprintable()):
            raise Invalid(f"The credential {reference} must be one line of ASCII.")
        self._secrets.add(secret)
        return secret

    def scrub(self, value: T) -> T:
        """Takes out credentials that the agent repeats, as replies are journalled."""
        clean: Any = value
        if isinstance(value, str):
            clean = redacted(value, self._secrets)
        elif isinstance(value, dict):
            clean = {self.scrub(key): self.scrub(item) for key, item in value.items()}
        elif isinstance(value, list):
            clean = [self.scrub(item) for item in value]
        result: T = clean
        return result

    def scrub_partial(self, text: str) -> str:
        """Holds back an end that the next chunk could complete to a credential."""
        text = self.scrub(text)
        starts = (secret[:size] for secret in self._secrets for size in range(1, len(secret)))
        return text[: len(text) - max((len(s) for s in starts if text.endswith(s)), default=0)]

    def client(self, allowed: Callable[[httpx.URL], bool], reply_bytes: int) -> httpx.AsyncClient:
        """Every hop of a redirect is judged on its own."""

        async def before(request: httpx.Request) -> None:
            if not allowed(request.url):
                raise Forbidden(f"It redirects to {origin(request.url)}, which is not allowed.")
            for name in (*self._spec.headers, "Authorization"):
                request.headers.pop(name, None)
            if self.trusts(request.url):
                request.headers.update(self.credentials())

        async def after(response: httpx.Response) -> None:
            response.stream = _Bounded(response, reply_bytes)
            response.headers.pop("content-encoding", None)

        return httpx.AsyncClient(
            verify=_certificates(),
            headers={"Accept-Encoding": "identity"},
            timeout=httpx.Timeout(self._spec.reply_timeout_s, connect=_CONNECT_S),
            limits=httpx.Limits(max_connections=None, keepalive_expiry=2),
            follow_redirects=True,
            max_redirects=5,
            event_hooks={"request": [before], "response": [after]},
        )

    async def fetch_card(self, url: str) -> dict[str, Any]:
        """`url` is the card's own, or the agent's address."""
        async with self.client(lambda _: True, CARD_BYTES) as http:
            problems = []
            for place in _card_urls(httpx.URL(url.strip())):
                try:
                    response = await http.get(place, timeout=_CONNECT_S)
                    card = response.raise_for_status().json()
                except httpx.HTTPStatusError as error:
                    problems.append(f"{place} answers HTTP {error.response.status_code}")
                except httpx.HTTPError as error:
                    raise Unavailable(f"Cannot reach {place}: {reason_of(error)}.") from None
                except (ValueError, RecursionError):
                    problems.append(f"{place} is not JSON")
                else:
                    if isinstance(card, dict) and "name" in card:
                        return self.scrub(card)
                    problems.append(f"{place} has no `name`")
        raise Unavailable(f"Found no A2A card: {problems[0]}.", code="no_card")

    async def answers(self, url: str) -> None:
        """Raises unless a server is up there. It need not publish its card."""
        place = httpx.URL(url).join(CARD_PATHS[0])
        try:
            async with self.client(lambda _: True, CARD_BYTES) as http:
                response = await http.get(place, timeout=_CONNECT_S, follow_redirects=False)
        except httpx.HTTPError as error:
            raise Unavailable(f"Cannot reach {place}: {reason_of(error)}.") from None
        if response.status_code in (502, 503, 504):
            raise Unavailable(f"{place} answers HTTP {response.status_code}.")


def same_site(own: httpx.URL, url: httpx.URL) -> bool:
    """The same origin, or its upgrade to HTTPS on the usual port."""
    upgraded = own.port is None and url.scheme == "https"
    return (own.host, own.port) == (url.host, url.port) and (own.scheme == url.scheme or upgraded)


def origin(url: httpx.URL) -> str:
    return f"{url.scheme}://{url.netloc.decode()}"


def _card_urls(url: httpx.URL) -> list[httpx.URL]:
    if url.path.lower().endswith(".json"):
        return [url]
    bases = dict.fromkeys([url.path.rstrip("/"), ""])
    return [*(url.copy_with(path=base + path) for base in bases for path in CARD_PATHS), url]


@cache
def _certificates() -> SSLContext:
    """Loading them takes tens of milliseconds, so clients share them."""
    return httpx.create_ssl_context()


class _Bounded(httpx.AsyncByteStream):
    """A reply's body, unpacked here so that the limit holds for a compressed one too."""

    def __init__(self, reply: httpx.Response, limit_bytes: int) -> None:
        self._reply = httpx.Response(reply.status_code, headers=reply.headers, stream=reply.stream)
        self._limit = limit_bytes

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._reply.aiter_bytes():
            size += len(chunk)
            if size > self._limit:
                raise TooLarge(f"The reply is larger than {self._limit:,} bytes.")
            yield chunk

    async def aclose(self) -> None:
        await self._reply.aclose()
