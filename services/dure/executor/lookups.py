"""Fetches what decisions ask for."""

from collections.abc import Collection
from typing import Any

from dure.events.base import decode
from dure.events.errors import DureError
from dure.executor.catalog import Catalog
from dure.executor.core import inputs
from dure.executor.memory import Memory
from dure.executor.recollection import recollect
from dure.store import guards, notes
from dure.store.db import Store
from dure.store.files import file_refs, put_file, read_file
from dure.store.runs import load_run


class Lookups:
    def __init__(self, store: Store, catalog: Catalog, memory: Memory) -> None:
        self._store, self._catalog, self._memory = store, catalog, memory
        self._remembering: set[str] = set()
        """Principals for whose users facts have been found."""

    def likely_blank(self, lookup: inputs.Lookup) -> bool:
        """Whether it is for the background of a run that probably has none."""
        return (
            type(lookup) is inputs.Background
            and lookup.conversation_id is None
            and not (self._memory.remote or lookup.principal in self._remembering)
        )

    async def fetch(self, lookups: Collection[inputs.Lookup]) -> dict[inputs.Lookup, Any]:
        """An error that is meant for users is an answer like any other."""
        owners = {
            (one.principal, one.user or "") for one in lookups if type(one) is inputs.Background
        }
        memories = await self._memory.recall_all(owners) if owners else {}
        self._remembering.update(owner[0] for owner, facts in memories.items() if facts)
        if names := {
            name for one in lookups if type(one) is inputs.FreshCards for name in one.names
        }:
            await self._catalog.refresh(names)
        found: dict[inputs.Lookup, Any] = {}
        for lookup in lookups:
            try:
                found[lookup] = await self._fetch(lookup, memories)
            except DureError as error:
                found[lookup] = error
        return found

    async def _fetch(self, lookup: inputs.Lookup, memories: dict[notes.Owner, list[str]]) -> Any:
        store = self._store
        match lookup:
            case inputs.Background(principal=principal, user=user):
                return await recollect(store, lookup, memories[principal, user or ""])
            case inputs.OwnFiles(principal, user, ids):
                return await file_refs(store, principal, user, ids)
            case inputs.StoredValue(file):
                return decode(b"".join([chunk async for chunk in read_file(store, file.id)]), Any)
            case inputs.StoreValue(principal, user, data):
                return await put_file(
                    store, principal, user, "output.json", "application/json", data
                )
            case inputs.Revision(principal, scope):
                return await notes.revision(store, principal, scope)
            case inputs.Ahead(key, since):
                return await guards.ahead(store, key, since)
            case inputs.ResultsOf(run_id):
                run = await load_run(store, run_id)
                steps = run.steps.values() if run else ()
                return {step.id: step.result for step in steps if step.passes and step.result}
        return None
