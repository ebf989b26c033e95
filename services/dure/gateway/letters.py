"""The dead letters that executors have put aside."""

from typing import Final

import nats.errors
from sqlalchemy import delete, select

from dure.events.errors import NotFound, Unavailable
from dure.events.reports import DeadLetter
from dure.events.values import excerpt
from dure.gateway.core import Gateway
from dure.store.tables import dead_letters

_LISTED: Final = 100
_PAYLOAD_CHARS: Final = 4_000


async def read_dead_letters(gateway: Gateway) -> tuple[DeadLetter, ...]:
    query = select(dead_letters).order_by(dead_letters.c.at.desc()).limit(_LISTED)
    async with gateway.store.read() as connection:
        rows = await connection.execute(query)
    return tuple(
        DeadLetter(row.id, row.subject, row.reason, _readable(row.payload), row.at) for row in rows
    )


def _readable(payload: bytes) -> str:
    return excerpt(payload.decode(errors="backslashreplace"), _PAYLOAD_CHARS)


async def resend_dead_letter(gateway: Gateway, letter_id: str) -> None:
    async with gateway.store.read() as connection:
        letter = (await connection.execute(select(dead_letters).filter_by(id=letter_id))).first()
    if letter is None:
        raise _no_such_letter(letter_id)
    try:
        await gateway.bus.jetstream.publish(letter.subject, letter.payload)
    except nats.errors.Error as error:
        raise Unavailable(
            f"The bus did not take the message, so it stays listed: {error}"
        ) from None
    # By its time too: if it has failed again already, that is a new entry and must stay.
    async with gateway.store.write() as connection:
        await connection.execute(delete(dead_letters).filter_by(id=letter_id, at=letter.at))


async def discard_dead_letter(gateway: Gateway, letter_id: str) -> None:
    async with gateway.store.write() as connection:
        if not (await connection.execute(delete(dead_letters).filter_by(id=letter_id))).rowcount:
            raise _no_such_letter(letter_id)


def _no_such_letter(letter_id: str) -> NotFound:
    return NotFound(f"There is no dead letter {letter_id!r}. `dure dead-letters list` shows them.")
