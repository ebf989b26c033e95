"""Answers callers' commands and reads."""

import asyncio

from dure.events import commands
from dure.events.errors import NotFound
from dure.events.facts import RunAccepted, public
from dure.events.subjects import OPERATOR
from dure.events.views import RunView
from dure.executor.core.inputs import Steered
from dure.executor.inbox import Inbox, Item
from dure.executor.memory import Memory
from dure.runs.apply import replay
from dure.runs.view import view
from dure.store import notes
from dure.store.db import Store
from dure.store.runs import owner_of, read_journal


class Calls:
    def __init__(self, store: Store, inbox: Inbox, memory: Memory) -> None:
        self._store, self._inbox, self._memory = store, inbox, memory

    async def answer(self, principal: str, command: commands.Command) -> object:
        match command:
            case commands.ReadRun(run_id):
                facts = await read_journal(self._store, run_id)
                first = facts[0] if facts else None
                _check(
                    principal, first.principal if isinstance(first, RunAccepted) else None, run_id
                )
                return view(replay(facts))
            case commands.ReadJournal(run_id, seq):
                _check(principal, await owner_of(self._store, run_id), run_id)
                return [public(fact) for fact in await read_journal(self._store, run_id, seq)]
            case commands.Remember(text, user):
                return await self._memory.remember(principal, user, text)
            case commands.Forget(text, user):
                return await self._memory.forget(principal, user, text)
            case commands.Recall(user):
                return await self._memory.recall(principal, user)
            case commands.AdvanceScope(scope, revision):
                async with self._store.write() as connection:
                    await connection.execute(*notes.advance(principal, scope, revision))
                return None
            case _:
                reply: asyncio.Future[RunView] = asyncio.get_running_loop().create_future()
                self._inbox.add(Item(command.run, Steered(principal, command), reply=reply))
                return await reply


def _check(principal: str, owner: str | None, run_id: str) -> None:
    if owner is None or principal not in (owner, OPERATOR):
        raise NotFound(f"There is no run {run_id!r}.")
