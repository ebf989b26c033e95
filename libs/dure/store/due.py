"""The runs that need looking at although no message may come for them."""

from collections.abc import Collection, Mapping
from typing import Any, Final

from sqlalchemy import bindparam, select, update

from dure.store.db import Store
from dure.store.tables import meta, runs

_RESULTS_STREAM: Final = "results_stream"


async def due_runs(store: Store, lanes: Collection[int], by: float, limit: int) -> list[Any]:
    query = select(runs.c.id, runs.c.lane, runs.c.version, runs.c.due_at, runs.c.ended_at)
    query = query.where(runs.c.due_at <= by, runs.c.lane.in_(lanes)).order_by(runs.c.due_at)
    async with store.read() as connection:
        return list(await connection.execute(query.limit(limit)))


async def settle(store: Store, published: Mapping[str, float]) -> None:
    """The bus has these runs' results. A run whose `due_at` has moved since is left due."""
    unchanged = (runs.c.id == bindparam("run"), runs.c.due_at + 0 == bindparam("was"))
    values = [{"run": run, "was": published[run]} for run in sorted(published)]
    async with store.write() as connection:
        await connection.execute(update(runs).where(*unchanged).values(due_at=None), values)


async def restore_results(store: Store, stream_born: str, ended_after: float, now: float) -> None:
    """If the results stream is not the one that was published to, every result is due again."""
    known = select(meta.c.value).where(meta.c.key == _RESULTS_STREAM)
    async with store.read() as connection:
        if await connection.scalar(known) == stream_born:
            return
    note = store.insert(meta).values(key=_RESULTS_STREAM, value=stream_born)
    note = note.on_conflict_do_update(
        index_elements=["key"], set_={"value": stream_born}, where=meta.c.value != stream_born
    )
    async with store.write() as connection:
        if (await connection.execute(note)).rowcount:
            await connection.execute(
                update(runs).where(runs.c.ended_at > ended_after).values(due_at=now)
            )
