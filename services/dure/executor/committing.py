"""Commits a batch. A run that loses a race catches up on its own."""

import logging
from typing import Final

from dure.events.base import encode
from dure.events.errors import DureError, Problem
from dure.executor import dead_letters
from dure.executor.core.inputs import Received, Submitted
from dure.executor.deciding import Decider, Share
from dure.executor.inbox import Item, Unreadable
from dure.executor.outages import is_outage
from dure.executor.sending import Sender
from dure.store.db import Store
from dure.store.writer import Writer

log = logging.getLogger(__name__)

_FAULT: Final = Problem("not_applied", "The executor could not apply this. Its log says why.", 500)


class Committer:
    def __init__(self, sender: Sender, store: Store, writer: Writer, decider: Decider) -> None:
        self._sender, self._store, self._writer, self._decider = sender, store, writer, decider

    async def commit(self, shares: list[Share]) -> set[str]:
        """Returns the runs that were committed. Pass the others to `catch_up`."""
        try:
            return await self._writer.commit([share.change for share in shares if share.change])
        except Exception as error:
            if is_outage(error):
                raise
        for item in (item for share in shares for item in share.items):
            item.again = True  # Some of the batch may have been committed.
        return set()

    async def catch_up(self, run_id: str, items: list[Item]) -> list[Share]:
        """Decides again for one run. A message that cannot be applied is set aside."""
        try:
            while not await self._commit_under_lock(share := Share(run_id, None, items)):
                continue  # Another executor has just created the run.
            return [share]
        except Exception as error:
            if is_outage(error):
                raise
            if len(items) == 1:
                log.exception("A message cannot be applied", extra={"run": run_id})
                await self._give_up(items[0])
                return []
        return [share for item in items for share in await self.catch_up(run_id, [item])]

    async def _commit_under_lock(self, share: Share) -> bool:
        async with self._writer.locking(share.run_id):
            await self._decider.load([share])
            await self._decider.decide([share])
            return not share.change or bool(await self._writer.commit([share.change]))

    async def _give_up(self, item: Item) -> None:
        message = item.input
        if item.reply and not item.reply.done():
            item.reply.set_exception(DureError.from_problem(_FAULT))
        elif item.source and isinstance(message, Received):
            sender = {"token": message.receipt.token, "worker": message.receipt.worker}
            letter = Unreadable(item.source, encode([message.receipt]), _FAULT, sender)
            await dead_letters.set_aside(self._store, self._sender, letter)
        elif item.source and isinstance(message, Submitted):
            named = {"id": message.submission.id}
            letter = Unreadable(item.source, item.source.message.data, _FAULT, named)
            await dead_letters.set_aside(self._store, self._sender, letter)
