"""One HTTP exchange with a Chat Completions endpoint, and what each failure of it means.

This is the only module that imports `openai`, which is slow to load.
"""

import re
from contextlib import suppress
from typing import Any, Final

import httpx2
import msgspec
import openai

from dure.events.base import as_text, encode
from dure.llm.errors import BadReply, ContextTooLong, ModelBusy, ModelError, ModelMisconfigured
from dure.llm.wire import Draft
from dure.outbound import retry_after_s
from dure.settings import ConfigError, Settings

DEFAULT_URL: Final = "https://api.openai.com/v1"
_OPTIONAL: Final = ("response_format", "stream_options")
_DETAIL_CHARS: Final = 500
_TOO_LONG: Final = re.compile(r"(?i)context.(length|size|window)|max.model.len|prompt is too long")


class Endpoint:
    def __init__(self, settings: Settings) -> None:
        self._key = settings.model_key or ""
        self._timeout_s = settings.model_timeout_s
        self._reached = False
        self._unsupported: set[str] = set()
        if not (settings.model_url or self._key):
            raise ConfigError("A model is named, so set DURE_MODEL_URL, DURE_MODEL_KEY or both.")
        url = _checked_url(settings.model_url or DEFAULT_URL)
        self.address = str(url.copy_with(userinfo=b"", query=None)).rstrip("/")
        self._url = url
        self._client = self._new_client()

    def _new_client(self) -> openai.AsyncOpenAI:
        # A key is always given, or the library would send OPENAI_API_KEY to this address.
        return openai.AsyncOpenAI(
            base_url=self._url,
            api_key=self._key or "none",
            max_retries=0,
            timeout=httpx2.Timeout(self._timeout_s, connect=min(self._timeout_s, 10.0)),
        )

    async def aclose(self) -> None:
        """Drops the connections. A later call opens new ones."""
        await self._client.close()

    async def send(self, body: dict[str, Any], draft: Draft) -> None:
        """Fills the draft. An optional field that the endpoint rejects is left out from then on."""
        body = {key: value for key, value in body.items() if key not in self._unsupported}
        try:
            await self._exchange(body, draft)
        except openai.APIStatusError as error:
            rejected = {key for key in _OPTIONAL if key in body and key in error.message}
            if not rejected or error.status_code not in (400, 422):
                raise self._refused(error, body["model"]) from None
            self._unsupported |= rejected
            await self.send(body, draft)
        except (openai.APIError, httpx2.TransportError) as error:
            raise self._interrupted(error) from None
        except (ValueError, msgspec.DecodeError):
            raise self._not_an_endpoint() from None
        if not draft.answered:
            raise self._not_an_endpoint()
        if draft.finish_reason is None:
            raise ModelBusy(f"The reply from {self.address} broke off before its end.")

    async def _exchange(self, body: dict[str, Any], draft: Draft) -> None:
        if self._client.is_closed():
            self._client = self._new_client()
        # The untyped call skips the library's own copying and validation of every message.
        stream = await self._client.post(
            "/chat/completions",
            content=encode(body),
            cast_to=object,
            stream=True,
            stream_cls=openai.AsyncStream[object],
        )
        async with stream:
            if "text/event-stream" in stream.response.headers.get("content-type", ""):
                async for chunk in stream:
                    draft.add(chunk)
            else:
                whole = msgspec.json.decode(await stream.response.aread(), type=dict[str, Any])
                if whole.get("error"):
                    raise BadReply(f"{self.address} reported: {self._detail(whole['error'])}")
                draft.add(whole)
        self._reached = True

    def _not_an_endpoint(self) -> ModelError:
        return ModelMisconfigured(
            f"{self.address} does not answer as a Chat Completions endpoint. "
            "Check DURE_MODEL_URL; it usually ends in /v1."
        )

    def _interrupted(self, error: Exception) -> ModelError:
        cause = error.__cause__ or error
        never_connected = isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout)
        if never_connected and not self._reached:
            return ModelMisconfigured(
                f"Cannot connect to the model at {self.address} ({self._detail(str(cause))}). "
                "Check DURE_MODEL_URL, and that the server is running."
            )
        if isinstance(cause, httpx2.TimeoutException):
            return ModelBusy(
                f"The model at {self.address} was silent for {self._timeout_s:g} s. "
                "If it is just slow, raise DURE_MODEL_TIMEOUT_S."
            )
        return ModelBusy(f"The call to {self.address} broke off: {self._detail(str(cause))}")

    def _refused(self, error: openai.APIStatusError, model: str) -> ModelError:
        status, detail = error.status_code, self._detail(error.body)
        said = f"{self.address} answered {status}: {detail.rstrip('.')}."
        if status in (401, 403) or (status == 400 and "api key" in detail.lower()):
            return ModelMisconfigured(f"The model key was refused. {said} Check DURE_MODEL_KEY.")
        if status == 402 or error.code == "insufficient_quota":
            return ModelMisconfigured(f"The model account is out of credit. {said}")
        if status in (404, 405, 501):
            return ModelMisconfigured(
                f"The model {model!r} was not found. {said} "
                "Check its name and DURE_MODEL_URL, which usually ends in /v1."
            )
        if status in (408, 409, 429) or status >= 500:
            delay_s = retry_after_s(error.response.headers.get("retry-after", ""))
            return ModelBusy(f"The model is unavailable. {said}", delay_s)
        if status == 413 or _TOO_LONG.search(f"{error.code} {detail}"):
            return ContextTooLong(f"The request is too long for {model!r}. {said}")
        if "max_completion_tokens" in detail:
            return ModelMisconfigured(f"{said} Check DURE_MODEL_MAX_TOKENS_FIELD.")
        if model in re.split(r"""[\s'"`]+""", detail):
            return ModelMisconfigured(f"The model {model!r} was refused. {said} Check its name.")
        return BadReply(f"The request to {model!r} was rejected. {said}")

    def _detail(self, body: object) -> str:
        """The endpoint's own words on one line. Some repeat the key they were sent."""
        fields = body if isinstance(body, dict) else {}
        text = as_text(fields.get("message") or fields.get("detail") or body)
        text = text.replace(self._key, "[key]") if self._key else text
        return " ".join(text.split())[:_DETAIL_CHARS] or "no reason given"


def _checked_url(text: str) -> httpx2.URL:
    with suppress(httpx2.InvalidURL):
        url = httpx2.URL(text.strip().rstrip("/").removesuffix("/chat/completions"))
        if url.scheme in ("http", "https") and url.host:
            return url
    raise ConfigError("Set DURE_MODEL_URL to an address such as http://127.0.0.1:11434/v1.")
