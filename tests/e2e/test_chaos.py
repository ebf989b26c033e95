"""Short versions of `make chaos`, on servers of their own."""

import pytest

from tests.chaos import backlog, recovery
from tests.chaos.storm import SERVER_FAULTS, storm
from tests.support.servers import Nats, Postgres


@pytest.fixture(scope="module")
def servers():
    with Nats() as nats, Postgres() as postgres:
        yield nats, postgres


@pytest.mark.timeout(400)
async def test_no_run_is_lost_stuck_or_doubled(servers):
    faults = ["kill executor", "freeze worker", "kill worker", "freeze executor", *SERVER_FAULTS]
    done, broken = await storm(*servers, 140, faults, lease_s=3.0)
    assert done["accepted"] == 140
    assert set(broken.values()) == {0}, broken


async def test_a_long_step_runs_once_through_an_executor_outage(servers):
    assert await recovery.outlasts_leases(*servers, leases=5, lease_s=2.0) == 1


async def test_a_backlog_does_not_multiply(servers):
    assert 298 <= await backlog.backlog_on_the_bus(*servers, 300) <= 300
