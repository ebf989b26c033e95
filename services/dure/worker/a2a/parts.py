"""Turns a step into A2A messages, and A2A replies into outputs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any

import httpx
from a2a import types as a2a

from dure.a2a import data_part, plain, text_of
from dure.events.base import as_text
from dure.events.errors import Forbidden
from dure.events.limits import FILE_BYTES
from dure.events.values import FREE_TEXT, FileRef, excerpt
from dure.sdk import Fail, Output, Task
from dure.sdk.task import local_name
from dure.worker.a2a.access import Access
from dure.worker.a2a.questions import AUTHORIZED
from dure.worker.a2a.tracking import artifacts_text


async def opening(task: Task, limit_bytes: int) -> list[a2a.Part]:
    """Context and input as one text; a structured input also as data; then the files."""
    if (size := sum(file.size for file in task.files)) > limit_bytes:
        raise Fail(
            f"The step's files have {size:,} bytes; a message takes {limit_bytes:,}. "
            "Name fewer in the step's `files`, or raise `a2a.message_bytes`."
        )
    parts = [a2a.Part(text=task.prompt)]
    if isinstance(task.data, dict):
        parts.append(data_part(task.data))
    for file in task.files:
        data = await task.read(file)
        parts.append(a2a.Part(raw=data, filename=file.name, media_type=file.media_type))
    return parts


def answering(values: Mapping[str, Any]) -> list[a2a.Part]:
    if list(values) == [FREE_TEXT.name]:
        return [a2a.Part(text=as_text(values[FREE_TEXT.name]))]
    if list(values) == [AUTHORIZED.name]:
        return [a2a.Part(text="It is authorized now. Go on.")]
    lines = [f"{name}: {as_text(value)}" for name, value in values.items()]
    text = as_text(*values.values()) if len(values) == 1 else "\n".join(lines)
    return [a2a.Part(text=text), data_part(dict(values))]


@dataclass
class _Gathered:
    data: list[Any] = field(default_factory=list)
    files: list[FileRef] = field(default_factory=list)
    links: list[str] = field(default_factory=list)


async def output_of(remote: a2a.Task, task: Task, access: Access) -> Output:
    """Results belong in artifacts, but many agents put them in their last message."""
    spoken = [message for message in remote.history if message.role == a2a.Role.ROLE_AGENT]
    closing = remote.status.message
    if not (closing.parts or remote.artifacts) and spoken:
        closing = spoken[-1]
    gathered, text = _Gathered(), artifacts_text(remote)
    for artifact in remote.artifacts:
        await _gather(_joined(artifact.parts), artifact.name, gathered, task, access)
    if not (text or gathered.data):
        text = text_of(closing.parts)
        await _gather(closing.parts, "", gathered, task, access)
    text = access.scrub("\n".join(filter(None, [text, *gathered.links])))
    if not gathered.data:
        return Output(text, files=gathered.files)
    data = access.scrub(gathered.data[0] if len(gathered.data) == 1 else gathered.data)
    value = {"text": text, "data": data} if text else data
    return Output(value, summary=excerpt(text) or None, files=gathered.files)


def _joined(parts: Iterable[a2a.Part]) -> list[a2a.Part]:
    """A file that was streamed arrives as parts of one name, or of none after the first."""
    groups: list[list[a2a.Part]] = []
    for part in parts:
        first = groups[-1][0] if groups else a2a.Part()
        if part.HasField("raw") and first.HasField("raw") and part.filename in ("", first.filename):
            groups[-1].append(part)
        else:
            groups.append([part])
    return [
        a2a.Part(
            raw=b"".join(part.raw for part in group),
            filename=group[0].filename,
            media_type=group[0].media_type,
        )
        if len(group) > 1
        else group[0]
        for group in groups
    ]


async def _gather(
    parts: Iterable[a2a.Part], title: str, into: _Gathered, task: Task, access: Access
) -> None:
    for part in parts:
        if part.HasField("data"):
            into.data.append(plain(part.data))
        elif part.HasField("raw"):
            name = local_name(access.scrub(part.filename or title))
            into.files.append(await task.upload(part.raw, name, part.media_type or None))
        elif part.HasField("url"):
            if file := await _fetch(part, title, task, access):
                into.files.append(file)
            else:
                into.links.append(f"{part.filename or title or 'File'} (not fetched): {part.url}")


async def _fetch(part: a2a.Part, title: str, task: Task, access: Access) -> FileRef | None:
    """None when the file's host, or one that it redirects to, is not allowed."""
    path = task.folder / "download"
    try:
        url = httpx.URL(part.url)
        async with (
            access.client(access.may_fetch, FILE_BYTES) as http,
            http.stream("GET", url) as response,
        ):
            with path.open("wb") as target:
                async for chunk in response.raise_for_status().aiter_bytes():
                    target.write(chunk)
    except (Forbidden, httpx.InvalidURL):
        return None
    name = local_name(access.scrub(part.filename or title or PurePosixPath(url.path).name))
    media_type = part.media_type or response.headers.get("content-type", "").partition(";")[0]
    return await task.upload(path, name, media_type or None)
