"""`dure erase`."""

import asyncio
from contextlib import suppress
from typing import Final, NamedTuple

import msgspec
from nats.js.errors import NotFoundError

from dure.bus import Bus
from dure.cli.operating import DryRun, counted, current_store, jetstream_of
from dure.cli.options import Json
from dure.cli.output import print_json, say
from dure.events.errors import Conflict, Invalid, NotFound, Unavailable
from dure.events.subjects import OPERATOR, speaker
from dure.sdk import Client
from dure.sdk.run import Run
from dure.settings import Settings, load_settings
from dure.store import deployment
from dure.store.erasure import Person, principals_with

SETTLE_S: Final = 60.0


class _Owned(msgspec.Struct):
    user: str | None = None
    principal: str = OPERATOR


class _Kept(NamedTuple):
    principal: str
    stream: str
    seq: int


def erase(
    *, user: str, principal: str | None = None, dry_run: DryRun = False, json: Json = False
) -> None:
    """Remove one person's runs, files, memory, parameters, learned examples and dead letters,
    and their messages on the bus. Their live runs are canceled first. It cannot be undone.

    Parameters
    ----------
    user
        The `user` of their submissions.
    principal
        Whose user they are. Needed only if several principals have a user of that name.
    """
    if not user:
        raise Invalid("Name the person: --user NAME.")
    owner, counts = asyncio.run(_erase(load_settings(), user, principal, dry_run))
    if json:
        print_json({"dry_run": dry_run, "user": user, "principal": owner, **counts})
    elif any(counts.values()):
        say(f"{'Would erase' if dry_run else 'Erased'} {counted(counts)} of {user} at {owner}.")
    else:
        say(f"Nothing is kept of {user}.")


async def _erase(
    settings: Settings, user: str, principal: str | None, dry_run: bool
) -> tuple[str, dict[str, int]]:
    async with current_store(settings) as store, jetstream_of(settings) as bus:
        stored = await deployment.stored_id(store, settings.namespace)
        deployment.require_same(stored, await deployment.bus_id(bus), settings.namespace)
        search = _Search(bus, user)
        await search.catch_up()
        owners = await principals_with(store, user) | {kept.principal for kept in search.found}
        if principal is None and len(owners) > 1:
            raise Conflict(
                f"Several principals have a user {user!r}, who may be different people: "
                f"{', '.join(sorted(owners))}. Name one with --principal."
            )
        person = Person(store, principal or next(iter(owners), OPERATOR), user)
        counts = await person.tally(bus.subjects)
        if not dry_run:
            await _remove(person, Client(bus=bus).acting_as(person.principal))
            await search.catch_up()
        theirs = [kept for kept in search.found if kept.principal == person.principal]
        for kept in [] if dry_run else theirs:
            await _delete(bus, kept)
        return person.principal, counts | {"messages": len(theirs)}


async def _remove(person: Person, client: Client) -> None:
    if client.settings.memory_url:
        await client.forget(user=person.user)
    while True:  # A run may arrive, or be reopened, between the two steps.
        await _end_runs(person, client)
        await person.erase(client.bus.subjects)
        if not await person.run_ids():
            return


async def _end_runs(person: Person, client: Client) -> None:
    """Only an executor may end a run: it frees what the run holds and stops its workers."""
    asked: set[str] = set()
    try:
        async with asyncio.timeout(SETTLE_S):
            while unsettled := await person.run_ids(unsettled=True):
                for run_id in set(unsettled) - asked:
                    asked.add(run_id)
                    with suppress(Conflict, NotFound):
                        await Run(client, run_id).cancel("Its user's data is being erased.")
                await asyncio.sleep(0.1)
    except (TimeoutError, Unavailable):
        raise Unavailable(
            f"Some runs of {person.user!r} have not ended, so they cannot be erased. "
            "Check with `dure doctor` that an executor is running, and try again."
        ) from None


async def _delete(bus: Bus, kept: _Kept) -> None:
    with suppress(NotFoundError):  # A consumer has taken it meanwhile.
        await bus.jetstream.get_msg(kept.stream, kept.seq)
        await bus.jetstream.delete_msg(kept.stream, kept.seq)


class _Search:
    """Reads the streams whose messages name their user."""

    def __init__(self, bus: Bus, user: str) -> None:
        self.found: list[_Kept] = []
        self._bus, self._user = bus, user
        self._next = dict.fromkeys(("submit", "work", "results"), 1)

    async def catch_up(self) -> None:
        for name in self._next:
            stream = self._bus.subjects.stream(name)
            with suppress(NotFoundError):
                last = (await self._bus.jetstream.stream_info(stream)).state.last_seq
                while self._next[name] <= last:
                    await self._read_one(name, stream)

    async def _read_one(self, name: str, stream: str) -> None:
        message = await self._bus.jetstream.get_msg(stream, self._next[name], ">", next=True)
        seq, subject = message.seq or 0, message.subject or ""
        self._next[name] = seq + 1
        with suppress(ValueError, RecursionError):
            owned = msgspec.json.decode(message.data or b"", type=_Owned)
            if owned.user == self._user:
                speaks = name != "work" and subject != self._bus.subjects.submit()
                principal = speaker(subject) if speaks else owned.principal
                self.found.append(_Kept(principal, stream, seq))
