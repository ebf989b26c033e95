"""Uploads and downloads."""

import re
from collections.abc import AsyncIterator
from typing import Annotated, Final
from urllib.parse import quote

from msgspec import Meta
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.responses import Response, StreamingResponse

from dure.events.base import Document
from dure.events.commands import Name
from dure.events.errors import Invalid
from dure.events.files import CHUNK_BYTES
from dure.events.values import FileRef
from dure.gateway.endpoints import Call, Routes
from dure.gateway.inputs import bounded
from dure.gateway.openapi import BINARY
from dure.gateway.responses import PRIVATE

routes = Routes("Files")

_BYTES: Final = "application/octet-stream"
_UNSAID: Final = ("", _BYTES, "application/x-www-form-urlencoded")
"""What clients send when they were not told a type."""
_FORM_OVERHEAD_BYTES: Final = 64_000
_ACTIVE: Final = re.compile(r"html|xml$|script|css|multipart")
"""Types that a browser would run or load more for."""


class Upload(Document, frozen=True):
    name: Annotated[str, Meta(max_length=1_000)] = ""
    user: Name | None = None


@routes.add("POST /v1/files", status=201, requestBody={"content": {_BYTES: BINARY}})
async def upload_file(call: Call, query: Upload) -> FileRef:
    """Stores a file: the body itself, with its `name`, or the one file of a multipart form."""
    given = call.request.headers.get("content-type", "")
    if given.startswith("multipart/form-data"):
        return await _upload_form(call, query)
    if not query.name:
        raise Invalid("Name the file: POST /v1/files?name=report.pdf.")
    call.gateway.check_file_size(int(call.request.headers.get("content-length", 0)))
    media_type = _media_type(given)
    data = call.request.stream()
    return await call.gateway.upload(call.caller, data, query.name, media_type, query.user)


async def _upload_form(call: Call, query: Upload) -> FileRef:
    body = bounded(call.request, call.gateway.settings.file_bytes + _FORM_OVERHEAD_BYTES)
    try:
        form = await MultiPartParser(call.request.headers, body, max_files=1, max_fields=0).parse()
    except (MultiPartException, ValueError) as error:
        raise Invalid(f"Send a form with one file, and `user` in the query. {error}") from None
    try:
        if not isinstance(file := next(iter(form.values()), None), UploadFile):
            raise Invalid("The form has no file.")
        name = query.name or file.filename or "file"
        media_type = _media_type(file.content_type or "")
        return await call.gateway.upload(call.caller, _pieces(file), name, media_type, query.user)
    finally:
        await form.close()


async def _pieces(file: UploadFile) -> AsyncIterator[bytes]:
    while piece := await file.read(CHUNK_BYTES):
        yield piece


def _media_type(given: str) -> str:
    given = given.partition(";")[0].strip().lower()
    return "" if given in _UNSAID else given


@routes.add("GET /v1/files/{file}")
async def download_file(call: Call, file: str) -> Response:
    """Streams a file, always as an attachment that a browser does not run."""
    ref, data = await call.gateway.download(call.caller, file)
    plain = re.fullmatch(r"[a-z]+/[a-z0-9.+-]+", ref.media_type)
    headers = PRIVATE | {
        "content-type": ref.media_type if plain and not _ACTIVE.search(plain[0]) else _BYTES,
        "content-length": str(ref.size),
        "content-disposition": f"attachment; filename*=UTF-8''{quote(ref.name, safe='')}",
        "content-security-policy": "default-src 'none'; sandbox",
        "cross-origin-resource-policy": "same-origin",
    }
    return StreamingResponse(data, headers=headers)
