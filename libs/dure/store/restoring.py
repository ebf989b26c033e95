"""Puts back the kept parameters and scope revisions that journals have and their tables lack.

A row that is there stays: a caller, or a run that has since been pruned, may have written it.
Remembered facts are left alone, since no journal records that a caller had one forgotten.
"""

from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from dure.events import facts as f
from dure.runs.apply import replay
from dure.runs.state import Run
from dure.store import notes, tables
from dure.store.db import Store
from dure.store.runs import facts_of, lock_runs, read_journals


class Restorer:
    """Is shown every run, in any order, and then writes the newest of each value."""

    def __init__(self) -> None:
        self._revisions: dict[tuple[str, str], f.ScopeAdvanced] = {}
        self._answers: dict[tuple[str, str | None, str, str], tuple[float, str, int]] = {}
        """For each parameter, the time, run and `seq` of its last answer."""

    def see(self, run: Run, facts: Iterable[f.Fact]) -> None:
        for fact in facts:
            if type(fact) is f.ScopeAdvanced:
                scope = (run.principal, fact.scope)
                if fact.at >= self._revisions.get(scope, fact).at:
                    self._revisions[scope] = fact
            elif type(fact) is f.QuestionAnswered:
                place = (fact.at, run.id, fact.seq)
                for name in fact.kept:
                    key = (run.principal, run.user, run.conversation_id, name)
                    self._answers[key] = max(place, self._answers.get(key, place))

    async def write(self, store: Store) -> None:
        rows = [
            {"principal": principal, "name": name, "revision": fact.revision}
            for (principal, name), fact in self._revisions.items()
        ]
        if rows:
            async with store.write() as connection:
                await connection.execute(store.insert(tables.scopes).on_conflict_do_nothing(), rows)
        by_run: dict[str, dict[str, int]] = defaultdict(dict)
        for (*_, name), (_, run_id, seq) in self._answers.items():
            by_run[run_id][name] = seq
        for run_id, seqs in by_run.items():
            await _restore_parameters(store, run_id, seqs)


async def _restore_parameters(store: Store, run_id: str, seqs: dict[str, int]) -> None:
    """Reads the journal again under the run's lock, so that an erased user stays erased."""
    async with store.write() as connection:
        await lock_runs(connection, [run_id])
        for rows in (await read_journals(connection, [run_id])).values():
            run = replay(facts := facts_of(rows))
            owner = (run.principal, run.user or "")
            stored = await notes.parameters(connection, owner, run.conversation_id)
            lacking = [
                replace(answer, kept=(name,))
                for name, seq in seqs.items()
                if name not in stored and type(answer := facts[seq - 1]) is f.QuestionAnswered
            ]
            for write in notes.writes(run, lacking, keep_memory=False):
                await connection.execute(*write)
