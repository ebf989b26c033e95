"""The output of `dure permissions`, enforced by a real nats-server."""

import asyncio
import inspect
import json
import os
from contextlib import asynccontextmanager
from itertools import product
from unittest.mock import patch

import nats
import pytest
from msgspec.structs import replace

from dure.bus import open_bus
from dure.bus.streams import consumer
from dure.cli.logins import password_variable
from dure.events.base import encode
from dure.events.errors import Unavailable
from dure.events.subjects import Subjects
from dure.sdk import Client, agent
from dure.settings import Settings
from tests.support.credentials import Authority, write_certificate
from tests.support.in_process import dure
from tests.support.servers import Nats
from tests.support.stack import Stack, fresh_settings
from tests.support.waiting import until

SUBJECTS = Subjects("dure")
USERS = ["--caller", "shop", "--caller", "bank", "--agent", "shout", "--agent", "pay@2"]
LOGINS = ["admin", "service", "operator", "shop", "bank", "agent-shout", "agent-pay"]
PLAN = {"steps": [{"id": "a", "agent": "shout", "input": "hello"}], "answer": "{{a.output}}"}
AGENTS = """
from dure.sdk import agent

@agent(version="7", compatible=("6",))
async def shout(task):
    "Writes in capitals, at a length that travels as a file."
    return task.input.upper() * 100_000
"""


@agent(repeatable=True)
async def shout(task):
    """Writes a text in capitals."""
    return task.input.upper()


def login(settings, name):
    url = settings.nats_url.replace("://", f"://{name}:p-{name}@")
    principal = "operator" if name in ("admin", "service") else name
    return replace(settings, nats_url=url, principal=principal, provision=False)


@pytest.fixture(scope="module")
def agents_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("agents") / "loud.py"
    path.write_text(AGENTS)
    return path


@pytest.fixture(scope="module")
def guarded(tmp_path_factory, agents_file):
    """Settings for a server that has those users, provisioned by its admin."""
    folder = tmp_path_factory.mktemp("guarded")
    arguments = ["permissions", *USERS, "--agents", agents_file]
    printed = asyncio.run(dure(Settings(data=str(folder)), *arguments, DURE_CAPABILITIES="push"))
    assert printed.returncode == 0, printed.stderr
    passwords = {password_variable(name): f"p-{name}" for name in [*LOGINS, "worker-loud"]}
    with patch.dict(os.environ, passwords), Nats(printed.stdout) as server:
        settings = fresh_settings(server.url, folder, namespace="dure")
        for command in ("provision", "migrate"):
            done = asyncio.run(dure(login(settings, "admin"), command))
            assert done.returncode == 0, done.stderr
        yield settings


@asynccontextmanager
async def connected(settings, name):
    """A plain client, whose `refusals` are what the server has denied it."""
    refusals = []

    async def on_error(error):
        refusals.append(str(error))

    prefix = SUBJECTS.inbox_prefix(name)
    client = await nats.connect(
        login(settings, name).nats_url, error_cb=on_error, inbox_prefix=prefix
    )
    client.refusals = refusals
    try:
        yield client
    finally:
        await client.close()


async def allowed(client, subjects):
    """The subjects that the server lets this client publish to, and subscribe to."""
    for subject in subjects:
        await client.publish(subject, b"")
        await (await client.subscribe(subject)).unsubscribe()
    await client.publish("last", b"")
    await until(lambda: any('"last"' in refusal for refusal in client.refusals))
    refused = "\n".join(client.refusals)
    return tuple(
        {subject for subject in subjects if f'{verb} to "{subject.lower()}"' not in refused}
        for verb in ("publish", "subscription")
    )


def every_subject(owners):
    """The whole table, so that a subject added to it is covered from then on."""
    subjects = {"dure.submit", "dure.deployment", "dure.>", ">", "_INBOX.>"}
    for name, method in inspect.getmembers(SUBJECTS, inspect.ismethod):
        if not name.startswith("_") and name not in ("stream", "inbox_prefix"):
            parameters = inspect.signature(method).parameters
            choices = [owners if p in ("principal", "agent") else ["x"] for p in parameters]
            subjects |= {method(*arguments) for arguments in product(*choices)}
    return subjects | {f"{SUBJECTS.inbox_prefix(owner)}.x" for owner in owners}


@pytest.fixture
async def emptied(guarded):
    yield guarded
    async with open_bus(login(guarded, "service")) as bus:
        for name in ("submit", "inbox", "work", "results"):
            await bus.jetstream.purge_stream(SUBJECTS.stream(name))


async def test_a_caller_reaches_only_subjects_that_name_it(emptied):
    async with connected(emptied, "shop") as shop:
        sends, hears = await allowed(shop, every_subject(["shop", "bank", "operator", "*"]))
    asks = ("submit", "commands", "hub", "plan", "learning", "files")
    assert sends == {f"dure.{name}.shop" for name in asks}
    assert hears == {
        "dure.events.shop.x",
        "dure.updates.shop.x",
        "dure.results.shop",
        "_INBOX.dure.shop.x",
    }


async def test_an_agent_sends_only_its_own_receipts(emptied):
    owners = ["shout", "pay", "dure-planner", "shop", "operator", "*"]
    async with connected(emptied, "agent-shout") as worker:
        sends, hears = await allowed(worker, every_subject(owners))
    assert sends == {"dure.inbox.x.receipts.shout", "dure.announce.shout", "dure.agent-files.shout"}
    assert hears == {"dure.verdicts.shout.x", "dure.catalog"}


@pytest.mark.parametrize(
    ("name", "stream", "own", "other"),
    [
        ("agent-shout", "work", *((f"{a}_any", f"dure.work.{a}.any.*") for a in ("shout", "pay"))),
        ("shop", "results", ("shop", "dure.results.shop"), ("bank", "dure.results.bank")),
    ],
)  # fmt: skip
async def test_each_consumes_only_its_own_messages(emptied, name, stream, own, other):
    stream, api = SUBJECTS.stream(stream), "$JS.API.CONSUMER"
    async with open_bus(login(emptied, "service")) as bus, connected(emptied, name) as client:
        await bus.jetstream.add_consumer(stream, consumer(*other, 5))
        for label, subject in (other, own):
            await bus.jetstream.publish(subject.replace("*", "d"), label.encode())
        await client.jetstream().add_consumer(stream, consumer(*own, 5))
        pull = await client.jetstream().pull_subscribe_bind(own[0], stream)
        [message] = await pull.fetch(1, timeout=30)
        await message.ack_sync(timeout=30)
        assert message.data == own[0].encode()

        for subject in (other[1], None):
            config = {"stream_name": stream, "config": consumer(own[0], subject, 5).as_dict()}
            reply = await client.request(
                f"{api}.CREATE.{stream}.{'.'.join(own)}", encode(config), 30
            )
            assert "error" in json.loads(reply.data)
        sends, _ = await allowed(client, [
            f"{api}.MSG.NEXT.{stream}.{other[0]}", f"{api}.DELETE.{stream}.{other[0]}",
            f"{api}.CREATE.{stream}.{own[0]}.{other[1]}", f"{api}.CREATE.{stream}.{own[0]}",
            f"{api}.DURABLE.CREATE.{stream}.{own[0]}", f"{api}.CREATE.{stream}",
            f"$JS.API.STREAM.MSG.GET.{stream}", f"$JS.API.STREAM.PURGE.{stream}",
            f"$JS.ACK.{stream}.{other[0]}.1.1.1.1.0",
        ])  # fmt: skip
        assert sends == set()
        await bus.jetstream.delete_consumer(stream, other[0])


async def test_a_service_cannot_manage_streams_or_leave_its_namespace(emptied):
    subjects = [f"$JS.API.STREAM.{verb}.dure-work" for verb in ("CREATE", "UPDATE", "DELETE")]
    subjects += ["staging.submit", "$JS.API.CONSUMER.MSG.NEXT.staging-work.x", "_INBOX.staging.x"]
    async with connected(emptied, "service") as service:
        assert await allowed(service, subjects) == (set(), set())


async def test_a_run_completes_with_each_party_on_its_own_rights(guarded, agents_file):
    worker = replace(login(guarded, "worker-loud"), capabilities="push")
    plan = PLAN | {"steps": [PLAN["steps"][0] | {"requires": ["push"]}], "answer": "done"}
    async with (
        Stack(login(guarded, "service"), "executor", "hub", "gateway"),
        Stack(worker, "worker", agents=[agents_file]),
        Client(login(guarded, "shop")) as shop,
        Client(login(guarded, "bank")) as bank,
        connected(guarded, "shop") as plain,
    ):
        results = await plain.jetstream().pull_subscribe(
            "dure.results.shop", "shop", "dure-results"
        )
        run = await shop.submit(plan=plan)
        assert (await run.result()).steps[0].output == "HELLO" * 100_000
        [message] = await results.fetch(1, timeout=30)
        assert json.loads(message.data)["id"] == run.id
        with pytest.raises(Exception, match="no run"):
            await bank.run(run.id)


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """Settings for a server that wants TLS, a client certificate and a credentials file."""
    folder, authority = tmp_path_factory.mktemp("secured"), Authority()
    (ca, ca_key), (cert, key) = (write_certificate(folder, name) for name in ("server", "client"))
    tls = {"cert_file": ca, "key_file": ca_key, "ca_file": cert, "verify": True, "timeout": 30}
    rights = json.loads(
        asyncio.run(dure(Settings(data=str(folder)), "permissions", "--json")).stdout
    )
    creds = authority.write_credentials(folder / "admin.creds", rights["admin"])
    with Nats(f"{authority.config}tls: {json.dumps(tls)}") as server:
        files = {"nats_ca": ca, "nats_cert": cert, "nats_key": key, "nats_creds": creds}
        yield fresh_settings(server.url.replace("nats:", "tls:"), folder, namespace="dure", **files)


async def test_a_run_completes_over_tls_with_a_credentials_file(secured):
    async with Stack(secured, "executor", "hub") as stack:
        await stack.host(shout)
        assert (await (await stack.client.submit(plan=PLAN)).result()).answer == "HELLO"


@pytest.mark.parametrize("missing", ["nats_ca", "nats_cert", "nats_creds"])
async def test_a_client_that_lacks_a_part_is_told_so(secured, missing):
    with pytest.raises(Unavailable, match="Cannot connect to NATS"):
        async with Client(replace(secured, **{missing: None})):
            pass


@pytest.mark.parametrize("asks", ["scheme", "authority"])
async def test_a_client_that_asks_for_tls_does_not_settle_for_less(secured, settings, asks):
    url = settings.nats_url.replace("nats:", "tls:")
    changes = {"nats_url": url} if asks == "scheme" else {"nats_ca": secured.nats_ca}
    with pytest.raises(Unavailable):
        async with Client(replace(settings, **changes)):
            pass


@pytest.mark.parametrize("name", ["operator", "agent-shout", "a.b", "*"])
async def test_a_caller_cannot_take_a_name_that_would_widen_its_rights(settings, name):
    refused = await dure(settings, "permissions", "--agent", "shout", "--caller", name)
    assert (refused.returncode, refused.stdout) == (2, "")
