"""The checks of `dure doctor`. Each says what it found, or raises an error that names the fix."""

import asyncio
from collections.abc import Awaitable, Mapping
from contextlib import AsyncExitStack, suppress
from typing import Final, Literal

import httpx
import msgspec
import nats.errors
from nats.js.errors import NotFoundError
from sqlalchemy import func, select

from dure.bus import Bus
from dure.cli.gateway import Gateway
from dure.cli.logins import STREAMS
from dure.cli.operating import current_store, jetstream_of
from dure.events import hub
from dure.events.cards import CLASSIFIER, FINALIZER, PLANNER
from dure.events.commands import ReadRun
from dure.events.errors import DureError, NotFound, Unavailable
from dure.events.work import ANY_QUEUE
from dure.llm import BadReply, ModelError, model_for, user
from dure.settings import Settings
from dure.store import deployment, migrate
from dure.store.statements import LIVE
from dure.store.tables import runs, steps
from dure.telemetry.process import traces_endpoint

PATIENCE_S: Final = 5.0
MODEL_PATIENCE_S: Final = 60.0
NEARLY_FULL: Final = 0.8
_STAGES: Final = {"classifier": CLASSIFIER, "planner": PLANNER, "finalizer": FINALIZER}
_STUCK: Final = {
    "an operator": steps.c.waits == "operator",  # Such a step outlasts its run.
    "a worker": (steps.c.waits == "worker") & steps.c.run_id.in_(select(runs.c.id).where(LIVE)),
}


class Finding(msgspec.Struct, frozen=True):
    part: str
    status: Literal["ok", "warn", "fail"]
    detail: str


class Doubt(DureError):
    """Dure works, though not as well as it could."""


async def examine(settings: Settings) -> list[Finding]:
    on_bus = await _over_the_bus(settings)
    others = {
        "store": _store(settings),
        "runs": _runs(settings),
        "gateway": _gateway(settings),
        "model": _models(settings),
        "traces": _traces(),
    }
    return on_bus + await _findings(others)


async def _findings(checks: Mapping[str, Awaitable[str]]) -> list[Finding]:
    async def finding(part: str, check: Awaitable[str]) -> Finding:
        try:
            return Finding(part, "ok", await check)
        except (DureError, ModelError) as error:
            return Finding(part, "warn" if isinstance(error, Doubt) else "fail", str(error))
        except nats.errors.TimeoutError:
            return Finding(part, "warn", "Not checked: JetStream did not answer this NATS user.")

    return list(await asyncio.gather(*map(finding, checks, checks.values())))


async def _over_the_bus(settings: Settings) -> list[Finding]:
    try:
        async with jetstream_of(settings) as bus:
            await bus.jetstream.account_info()
            checks = {
                "bus": _streams(bus),
                "deployment": _pairing(bus),
                "executor": _executor(bus),
                **{service: _stage(bus, service, agent) for service, agent in _STAGES.items()},
                "hub": _search(bus),
                "agents": _agents(bus),
            }
            return await _findings(checks)
    except DureError as error:
        return [Finding("bus", "fail", str(error))]


async def _streams(bus: Bus) -> str:
    for name in STREAMS:
        try:
            stream = await bus.jetstream.stream_info(bus.subjects.stream(name))
        except NotFoundError:
            raise Unavailable(
                f"The stream {bus.subjects.stream(name)} is missing. Start an executor or run "
                "`dure provision`, and check DURE_NAMESPACE."
            ) from None
        if (
            name != "results"
            and stream.state.bytes > NEARLY_FULL * (stream.config.max_bytes or 0) > 0
        ):
            raise Doubt(
                f"The stream {stream.config.name} is nearly full. Add "
                f"{'workers' if name == 'work' else 'executors'}, or raise DURE_STREAM_MAX_BYTES."
            )
    version = bus.nats.connected_server_version
    return f"NATS {version.major}.{version.minor}.{version.patch} has every stream."


async def _pairing(bus: Bus) -> str:
    namespace = bus.subjects.namespace
    async with AsyncExitStack() as stack:
        try:
            store = await stack.enter_async_context(current_store(bus.settings))
        except DureError:
            raise Doubt("Not checked without the store.") from None
        stored = await deployment.stored_id(store, namespace)
    deployment.require_same(stored, await deployment.bus_id(bus), namespace)
    return f"The bus and the store agree on the namespace {namespace!r}."


async def _store(settings: Settings) -> str:
    try:
        async with current_store(settings) as store:
            kind = "PostgreSQL" if store.postgres else f"SQLite in {store.engine.url.database}"
    except NotFound as error:  # The services may run elsewhere.
        raise Doubt(str(error)) from None
    return f"{kind}, at revision {migrate.newest()}."


async def _runs(settings: Settings) -> str:
    found = []
    try:
        async with current_store(settings) as store, store.read() as connection:
            for whom, stuck in _STUCK.items():
                counting = select(func.count(steps.c.run_id.distinct())).where(stuck)
                oldest = select(steps.c.run_id).where(stuck).order_by(steps.c.since).limit(1)
                if run := await connection.scalar(oldest):
                    count = await connection.scalar(counting) or 1
                    some = "1 waits" if count == 1 else f"{count:,} wait"
                    found.append(f"{some} for {whom}: see `dure why {run}`.")
    except DureError:
        raise Doubt("Not checked without the store.") from None
    if found:
        raise Doubt(" ".join(found))
    return "None waits for an operator, or for a worker that is not there."


def _absent(service: str) -> Unavailable:
    return Unavailable(f"No {service} answers. Start one with `dure serve {service}`.")


async def _executor(bus: Bus) -> str:
    subject = bus.subjects.commands(bus.settings.principal)
    try:
        with suppress(NotFound):
            await bus.call(subject, ReadRun("doctor"), object, PATIENCE_S)
    except Unavailable:
        raise _absent("executor") from None
    return "It answers."


async def _stage(bus: Bus, service: str, agent: str) -> str:
    """A live replica has a pull open, except for a moment between two."""
    for _ in range(5):
        with suppress(NotFoundError):
            queue = f"{agent}_{ANY_QUEUE}"
            consumer = await bus.jetstream.consumer_info(bus.subjects.stream("work"), queue)
            if consumer.num_waiting:
                return "It takes work."
        await asyncio.sleep(0.1)
    raise _absent(service)


async def _search(bus: Bus) -> str:
    subject = bus.subjects.hub(bus.settings.principal)
    try:
        found: hub.Found = await bus.call(subject, hub.SearchAgents("test"), hub.Found, PATIENCE_S)
    except Unavailable:
        raise _absent("hub") from None
    if found.note:
        raise Doubt(found.note)
    return "It answers searches."


async def _agents(bus: Bus) -> str:
    subject = bus.subjects.hub(bus.settings.principal)
    try:
        listed: hub.Agents = await bus.call(subject, hub.ListAgents(), hub.Agents, PATIENCE_S)
    except Unavailable:
        raise Doubt("Not checked without the hub.") from None
    if not listed.agents:
        raise Doubt("There are none. Start a worker with `dure serve worker --agents PATH`.")
    if offline := [record.card for record in listed.agents if not record.online]:
        names = ", ".join(card.name for card in offline[:10])
        remote = " An A2A agent must also answer at its address; a worker's log says why not."
        raise Doubt(
            f"{len(offline)} of {len(listed.agents)} are offline: {names}. "
            "Start their workers, or drop them with `dure agents remove NAME`."
            + (remote if any(card.kind == "a2a" for card in offline) else "")
        )
    return f"{len(listed.agents)} online."


async def _gateway(settings: Settings) -> str:
    await asyncio.to_thread(Gateway(settings).get, "/v1/runs", object, limit=1)
    return f"{settings.url} answers and takes this token."


async def _models(settings: Settings) -> str:
    chosen = {getattr(settings, f"{service}_model") for service in (*_STAGES, "hub")}
    names = sorted(name for name in {settings.model, *chosen} if name)
    for name in names:
        model = await asyncio.to_thread(model_for, settings, "doctor", name)
        assert model
        try:
            async with model, asyncio.timeout(MODEL_PATIENCE_S):
                with suppress(BadReply):  # It answered, if not within so few tokens.
                    await model.chat([user("Say OK.")], max_tokens=16)
        except TimeoutError:
            raise Unavailable(f"{name} is silent. Check DURE_MODEL_URL.") from None
    if not names:
        return "None is set, so planning follows search and cards. DURE_MODEL names one."
    return f"{', '.join(names)} answered."


async def _traces() -> str:
    if not (endpoint := traces_endpoint()):
        return "Not exported. OTEL_EXPORTER_OTLP_ENDPOINT names a receiver."
    from dure.telemetry.exporter import client_for

    try:
        with client_for(endpoint) as http:
            (await asyncio.to_thread(http.post, endpoint)).raise_for_status()
    except httpx.HTTPError as error:
        reason = error.response.status_code if isinstance(error, httpx.HTTPStatusError) else error
        raise Doubt(
            f"The receiver takes no spans ({reason!r}). "
            "Check OTEL_EXPORTER_OTLP_ENDPOINT; OTLP over HTTP is usually on port 4318."
        ) from None
    return "The receiver takes spans."
