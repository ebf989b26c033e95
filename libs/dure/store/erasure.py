"""Finds and deletes one user's rows."""

import json
import re
from dataclasses import dataclass

from sqlalchemy import Table, and_, select, union

from dure.events.subjects import OPERATOR, Subjects
from dure.store import learning
from dure.store.db import Store
from dure.store.files import files
from dure.store.retention import SETTLED, count_rows, delete_files_where, delete_rows, delete_runs
from dure.store.statements import Condition
from dure.store.tables import dead_letters, notes, runs


def _personal_tables() -> list[Table]:
    """Every table that has an owner, so that none is overlooked when one is added."""
    tables = runs.metadata.tables.values()
    return [table for table in tables if "principal" in table.c and "user" in table.c]


async def principals_with(store: Store, user: str) -> set[str]:
    owners = (select(table.c.principal).where(table.c.user == user) for table in _personal_tables())
    async with store.read() as connection:
        return set(await connection.scalars(union(*owners)))


@dataclass(frozen=True)
class Person:
    store: Store
    principal: str
    user: str

    def owns(self, table: Table) -> Condition:
        return and_(table.c.principal == self.principal, table.c.user == self.user)

    async def run_ids(self, *, unsettled: bool = False) -> list[str]:
        query = select(runs.c.id).where(self.owns(runs), *([~SETTLED] if unsettled else []))
        async with self.store.read() as connection:
            return list(await connection.scalars(query))

    async def tally(self, subjects: Subjects) -> dict[str, int]:
        """Notes are remembered facts and conversations' parameters."""
        owned = {"runs": runs, "files": files, "notes": notes, "examples": learning.memories}
        counts = {name: await count_rows(self.store, t, self.owns(t)) for name, t in owned.items()}
        return counts | {"dead_letters": len(await self._letters(subjects))}

    async def erase(self, subjects: Subjects) -> None:
        """Leaves runs that have not ended. Whatever fails, calling it again finishes the job."""
        store = self.store
        for letter in await self._letters(subjects):
            await delete_rows(store, dead_letters, dead_letters.c.id == letter)
        await delete_runs(store, self.owns(runs))
        await delete_files_where(store, self.owns(files))
        await delete_rows(store, notes, self.owns(notes))
        # After the runs, from which the hub would learn the same again.
        async with store.write() as connection:
            await learning.forget_user(store, connection, self.principal, self.user)
        if not store.postgres:
            async with store.read() as connection:
                await connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    async def _letters(self, subjects: Subjects) -> list[str]:
        """A dead letter may not be valid JSON, so its bytes are searched."""
        run_ids = set(await self.run_ids())
        spellings = (json.dumps(self.user, ensure_ascii=escaped) for escaped in (True, False))
        names_user = re.compile(rf'"user"\s*:\s*(?:{"|".join(map(re.escape, spellings))})')
        own = {subjects.submit(self.principal), subjects.commands(self.principal)}
        own |= {subjects.submit()} if self.principal == OPERATOR else set()
        async with self.store.read() as connection:
            letters = await connection.execute(select(dead_letters))
        return [
            letter.id
            for letter in letters
            if (text := letter.payload.decode(errors="replace"))
            and (
                (letter.subject in own and names_user.search(text))
                or any(word in run_ids for word in re.findall(r"[0-9a-f]{24}", text))
            )
        ]
