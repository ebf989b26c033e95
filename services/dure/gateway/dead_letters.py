"""The dead letters that executors have put aside."""

from secrets import token_hex
from typing import Final

import nats.errors
from sqlalchemy import delete, select, update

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
    """A letter that fails again comes back under its old id, perhaps before this row is gone.
    So the row steps aside first, and stays listed until the bus has the message."""
    aside = update(dead_letters).filter_by(id=letter_id).values(id=token_hex(8))
    async with gateway.store.write() as connection:
        letter = (await connection.execute(aside.returning(dead_letters))).first()
    if letter is None:
        raise _no_such_letter(letter_id)
    try:
        await gateway.bus.jetstream.publish(letter.subject, letter.payload)
    except nats.errors.Error as error:
        detail = f"The bus did not take the message ({error}). It stays listed, as {letter.id}."
        raise Unavailable(detail) from None
    await discard_dead_letter(gateway, letter.id)


async def discard_dead_letter(gateway: Gateway, letter_id: str) -> None:
    async with gateway.store.write() as connection:
        if not (await connection.execute(delete(dead_letters).filter_by(id=letter_id))).rowcount:
            raise _no_such_letter(letter_id)


def _no_such_letter(letter_id: str) -> NotFound:
    return NotFound(f"There is no dead letter {letter_id!r}. `dure dead-letters list` shows them.")
