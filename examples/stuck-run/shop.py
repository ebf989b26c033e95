"""Three agents that fill an order. The carrier takes each booking and never confirms it."""

import asyncio
from pathlib import Path

from dure.sdk import Task, agent

BOOKINGS = Path(__file__).with_name("bookings.log")


@agent(repeatable=True)
def pack(task: Task) -> str:
    """Packs an order into a parcel."""
    return f"a parcel of {task.input}"


@agent
async def ship(task: Task) -> None:
    """Books a parcel with the carrier, and waits for its tracking number."""
    with BOOKINGS.open("a") as bookings:
        print(f"TRK-{task.idempotency_key[:6]} {task.input}", file=bookings)
    await asyncio.Event().wait()


@agent(repeatable=True)
def notify(task: Task) -> str:
    """Writes the customer's shipping notice."""
    return f"Sent {task.data['parcel']}. Track it with {task.data['tracking']}."
