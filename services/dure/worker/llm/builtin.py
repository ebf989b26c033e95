"""The tools that Dure itself gives an LLM agent. A docstring here is what the model reads.

None has an effect outside the step, so each may be called again. One that returns a pause is
called again when the step wakes.
"""

import codecs
from collections.abc import Awaitable, Callable, Iterator
from typing import Annotated, Final

from msgspec import Meta

from dure.events.cards import Card
from dure.events.errors import Invalid, suggest
from dure.sdk import Ask, Task
from dure.sdk.task import local_name
from dure.worker.llm.functions import Signature
from dure.worker.llm.spec import LlmSpec
from dure.worker.llm.tools import Invocation, Pause, Usable

_FACT_CHARS: Final = 1_000


def builtin(function: Callable[..., Awaitable[str | Pause]]) -> Usable:
    signature = Signature(function)

    async def run(call: Invocation) -> str | Pause:
        return await function(**signature.keywords(call))

    return Usable(signature.tool, run)


@builtin
async def remember(
    call: Invocation, fact: Annotated[str, Meta(min_length=1, max_length=_FACT_CHARS)]
) -> str:
    """Keeps a lasting fact that the user stated about themselves, for later conversations."""
    call.state.memory[fact] = True
    return "Remembered."


@builtin
async def forget(call: Invocation, fact: str) -> str:
    """Removes one remembered fact about the user. Give it word for word."""
    known = [*call.task.memory, *call.state.memory]
    if fact not in known:
        raise Invalid(f"That is not among the remembered facts. {suggest(fact, known)}")
    call.state.memory[fact] = False
    return "Forgotten."


@builtin
async def ask_user(call: Invocation, question: Annotated[str, Meta(min_length=1)]) -> str | Pause:
    """Asks the user for something that you need and cannot find out, and returns their answer."""
    # After `dure retry` the question was closed unanswered, and any answer is an earlier one's.
    asked = call.state.asking == call.id and call.task.step.resolution is None
    if asked and "answer" in call.task.answers:
        return str(call.task.answers["answer"])
    return Ask(question)


@builtin
async def write_file(call: Invocation, name: str, text: str) -> str:
    """Delivers a text file along with your answer. A second one of the same name replaces it."""
    file = await call.task.upload(text.encode(), local_name(name))
    call.state.files[file.name] = file
    return f"Wrote {file.name}, {file.size:,} bytes."


def _read_file(page_bytes: int) -> Usable:
    async def read_file(task: Task, name: str, offset: Annotated[int, Meta(ge=0)] = 0) -> str:
        """Reads part of one of the task's files as text, from a byte offset."""
        files = {file.name: file for file in task.files}
        if name not in files:
            raise Invalid(f"There is no file {name!r}. {suggest(name, files)}")
        position, page = 0, b""
        async for chunk in task.stream(files[name]):
            page += chunk[max(offset - position, 0) :]
            position += len(chunk)
            if len(page) >= page_bytes:
                break
        text, used = codecs.utf_8_decode(page[:page_bytes], "replace", len(page) < page_bytes)
        more = f"\n[More follows from offset {offset + used}.]"
        return text + more if offset + used < files[name].size else text

    return builtin(read_file)


def builtin_tools(spec: LlmSpec, card: Card, task: Task) -> Iterator[Usable]:
    if "memory" in spec.builtin and "memory" in card.shown:
        yield from (remember, forget)
    if "ask_user" in spec.builtin:
        yield ask_user
    if "read_file" in spec.builtin and task.files:
        yield _read_file(spec.result_chars - 50)
    if "write_file" in spec.builtin:
        yield write_file
