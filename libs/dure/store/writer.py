"""The executor's commits. Changes to nothing but `runs`, `journal` and `steps` take a short way."""

from collections.abc import Sequence

from sqlalchemy.ext.asyncio import AsyncConnection

from dure.store import commits
from dure.store.commits import Change
from dure.store.db import Store
from dure.store.direct_postgres import DirectPostgres
from dure.store.direct_sqlite import DirectSqlite


class Writer:
    """For one task at a time."""

    def __init__(self, store: Store, *, keep_memory: bool) -> None:
        self._store, self._keep_memory = store, keep_memory
        self.direct = DirectPostgres(store) if store.postgres else DirectSqlite(store)

    async def commit(self, changes: Sequence[Change]) -> set[str]:
        """Returns the runs that won. If it raises, any of them may have been written."""
        plain = [change for change in changes if change.plain]
        won = await self.direct.commit(plain) if plain else None
        if rest := changes if won is None else [change for change in changes if not change.plain]:
            async with self._store.write() as connection:
                return (won or set()) | await self.write(connection, rest)
        return won or set()

    async def write(self, connection: AsyncConnection, changes: Sequence[Change]) -> set[str]:
        return await commits.write(self._store, connection, changes, keep_memory=self._keep_memory)
