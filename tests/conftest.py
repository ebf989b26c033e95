"""One nats-server and one PostgreSQL for each pytest process; a fresh namespace for each test."""

import gc
from importlib import import_module

import hypothesis
import pytest
from msgspec.structs import replace
from sqlalchemy import Engine, event

from dure.cli.services import SERVICES
from tests.support.processes import Processes
from tests.support.servers import Nats, Postgres
from tests.support.stack import Stack, fresh_settings

# The same examples every time, and no verdict on speed.
hypothesis.settings.register_profile(
    "steady",
    derandomize=True,
    deadline=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("steady")


@event.listens_for(Engine, "do_connect")
def relax_idle_timeout(dialect, record, arguments, parameters):
    """Whatever blocks a test's event loop stalls every transaction in it. Services that run as
    processes of their own keep the real limit."""
    if dialect.name == "postgresql":
        parameters["server_settings"]["idle_in_transaction_session_timeout"] = "60000"


@pytest.fixture(scope="session")
def services_loaded():
    """An import or a full collection would stall the services that share a test's event loop."""
    for name in SERVICES:
        import_module(f"dure.{name}.service")
    gc.freeze()


@pytest.fixture(scope="session")
def nats_url(services_loaded):
    """Shared: a test that restarts or wipes the bus starts a `Nats` of its own."""
    with Nats() as server:
        yield server.url


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def settings(nats_url, tmp_path):
    """On SQLite."""
    (tmp_path / "data").mkdir(exist_ok=True)
    return fresh_settings(nats_url, tmp_path / "data")


@pytest.fixture
def postgres_settings(settings, postgres):
    return replace(settings, database_url=postgres.create_database())


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    """Settings, once for each kind of store."""
    return request.getfixturevalue("settings" if request.param == "sqlite" else "postgres_settings")


@pytest.fixture
def patient(monkeypatch):
    """An executor in this process merges questions, and delegates' results, however far apart
    they come. It still goes on at once when there is nothing left to wait for."""
    monkeypatch.setattr("dure.executor.core.questions.MERGE_S", 60.0)
    monkeypatch.setattr("dure.executor.core.delegation.WAKE_S", 60.0)


@pytest.fixture
async def stack(settings):
    """Every service. `Stack(settings, *names)` starts fewer, and faster."""
    async with Stack(settings) as running:
        yield running


@pytest.fixture
async def processes(settings):
    """Nothing runs until `await processes.start(...)`."""
    async with Processes(settings) as running:
        yield running
