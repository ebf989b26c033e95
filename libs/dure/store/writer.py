"""The executor's commits. A run whose stored version is not the one decided on loses.

They use the database's own driver, as SQLAlchemy would take longer than the database does.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Final

from dure.store import granting, guards, notes, rows
from dure.store.commits import Change
from dure.store.db import Store, safe_text
from dure.store.statements import Statement, Write, insert_into
from dure.store.tables import run_files

_FILE: Final = insert_into(run_files)


class Writer(ABC):
    """For one task at a time."""

    def __init__(self, store: Store, *, keep_memory: bool) -> None:
        """`keep_memory` is false when an MCP server holds the remembered facts."""
        self._store, self._keep_memory = store, keep_memory
        self._compiled: dict[Statement, Any] = {}

    @abstractmethod
    async def commit(self, changes: Sequence[Change]) -> set[str]:
        """Returns the runs that won. If it raises, they may or may not have been written."""

    @abstractmethod
    def locking(self, run_id: str) -> AbstractAsyncContextManager[None]:
        """No other executor changes the run meanwhile. A commit inside it holds once it is left."""

    async def grant(self, keys: Collection[str]) -> list[guards.Grant]:
        if not (free := await granting.wanted(self._execute, keys)):
            return []
        async with self._granting():
            return await granting.grant(self._execute, free)

    @abstractmethod
    def _granting(self) -> AbstractAsyncContextManager[None]:
        """A transaction, during which no other executor grants keys."""

    async def _execute(self, statement: Statement, given: Sequence[dict[str, Any]]) -> list[Any]:
        return await self._fetch_many(*self._for_driver(statement, given)) if given else []

    @abstractmethod
    async def _fetch_many(self, statement: str, values: list[rows.Row]) -> list[Any]: ...

    @abstractmethod
    async def close(self) -> None: ...

    def _side_writes(self, won: Sequence[Change]) -> Iterator[tuple[str, list[rows.Row]]]:
        """What they call for beyond `runs`, `journal` and `steps`, as the driver takes it."""
        if not (changes := [change for change in won if not change.plain]):
            return
        writes: list[Write] = [(_FILE, [row for change in changes for row in change.files])]
        writes += guards.writes((change.run, change.facts) for change in changes)
        for change in changes:
            writes += notes.writes(change.run, change.facts, keep_memory=self._keep_memory)
        for statement, given in writes:
            if given:
                yield self._for_driver(statement, given)

    def _for_driver(
        self, statement: Statement, given: Sequence[dict[str, Any]]
    ) -> tuple[str, list[rows.Row]]:
        if statement not in self._compiled:
            compiled: Any = statement.compile(self._store.engine.sync_engine)
            self._compiled[statement] = compiled.string, compiled.positiontup, compiled.params
        text, names, constants = self._compiled[statement]
        values = ([row[n] if n in row else constants[n] for n in names] for row in given)
        return text, [
            tuple(safe_text(value) if isinstance(value, str) else value for value in row)
            for row in values
        ]
