"""What an A2A message asks of Dure: a submission, or an answer."""

from hashlib import sha256
from typing import Any, Final

from a2a import types as a2a
from msgspec.structs import replace

from dure.a2a import plain, text_of
from dure.events.base import as_text
from dure.events.commands import Answer, Submission
from dure.events.errors import Invalid
from dure.events.limits import FILES_PER_SUBMISSION, NAME_CHARS
from dure.events.strict import convert
from dure.events.views import RunView
from dure.gateway.access import Caller
from dure.gateway.core import Gateway
from dure.store.files import in_one_piece

ID_PREFIX: Final = "a2a:"


def command_id(message: a2a.Message) -> str:
    """A message that is sent twice has its effect once."""
    given = ID_PREFIX + message.message_id
    fits = len(given) <= NAME_CHARS and given.isprintable()
    return given if fits else ID_PREFIX + sha256(given.encode()).hexdigest()


async def submission_of(
    request: a2a.SendMessageRequest, gateway: Gateway, caller: Caller
) -> Submission:
    """`metadata.dure` holds a submission's other fields, such as `plan`."""
    message = request.message
    metadata: dict[str, Any] = plain(request.metadata) | plain(message.metadata)
    options = metadata.pop("dure", {})
    if not isinstance(options, dict):
        raise Invalid("Write `metadata.dure` as an object with fields of a submission.")
    own = {
        "id": command_id(message),
        "text": "\n\n".join(filter(None, map(_as_text, message.parts))),
        "conversation_id": message.context_id,
        "metadata": metadata,
    }
    submission = convert(options | {key: value for key, value in own.items() if value}, Submission)
    files = await _upload(gateway, caller, message, submission.user)
    return replace(submission, files=(*submission.files, *files))


async def _upload(
    gateway: Gateway, caller: Caller, message: a2a.Message, user: str | None
) -> tuple[str, ...]:
    attached = [part for part in message.parts if part.HasField("raw")]
    if len(attached) > FILES_PER_SUBMISSION:
        raise Invalid(f"A message takes at most {FILES_PER_SUBMISSION} files.")
    files = [
        await gateway.upload(
            caller,
            in_one_piece(part.raw),
            part.filename or f"file-{number}",
            part.media_type,
            user,
        )
        for number, part in enumerate(attached, 1)
    ]
    return tuple(file.id for file in files)


async def answer_of(gateway: Gateway, caller: Caller, message: a2a.Message, run: RunView) -> Answer:
    """To the question that the task shows: a data part has its values, or else the text does."""
    data = [plain(part.data) for part in message.parts if part.HasField("data")]
    values = next((item for item in data if isinstance(item, dict)), None)
    text = None if values else text_of(message.parts) or "\n".join(map(_as_text, message.parts))
    question_id = run.questions[0].id if run.questions else None
    files = await _upload(gateway, caller, message, run.user)
    return Answer(run.id, command_id(message), question_id, values, text, files)


def _as_text(part: a2a.Part) -> str:
    """The gateway fetches no URL that a caller names, so a linked file stays a link."""
    if part.HasField("data"):
        return as_text(plain(part.data))
    return f"{part.filename or 'File'}: {part.url}" if part.url else part.text
