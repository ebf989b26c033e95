"""A few hundred seeds of the simulation, and proof that it would notice a broken core."""

import pytest

from dure.events import facts
from dure.executor.core import commands, doubts, failures, receipts, starting
from tests.sim.database import Database
from tests.sim.world import World

SEEDS = 300


def test_promises_hold_under_faults():
    for seed in range(SEEDS):
        try:
            World(seed).run()
        except Exception as error:
            error.add_note(f"Replay it with: python -m tests.sim --first {seed} --seeds 1")
            raise


def skip_the_version_check(monkeypatch):
    monkeypatch.setattr(Database, "is_current", lambda self, run, seen: True)


def retry_whatever_lost_its_worker(monkeypatch):
    def interrupted(d, step, reason, cause):
        d.record(facts.StepRetried(step.id, reason, cause))

    monkeypatch.setattr(failures, "interrupted", interrupted)


def never_send_a_request_again(monkeypatch):
    monkeypatch.setattr(starting, "review_requested", lambda d, step: None)


def grant_every_claim(monkeypatch):
    monkeypatch.setattr(receipts, "_holds", lambda step, sender, receipt: True)


@pytest.mark.parametrize(
    ("plant", "symptom"),
    [
        (skip_the_version_check, "a gap or a repeat"),
        (retry_whatever_lost_its_worker, "started twice|repeats work in doubt"),
        (never_send_a_request_again, "is stuck"),
        (grant_every_claim, "started twice|repeats work in doubt"),
    ],
)
def test_a_planted_bug_is_caught(plant, symptom, monkeypatch):
    plant(monkeypatch)
    with pytest.raises(AssertionError, match=symptom):
        for seed in range(SEEDS):
            World(seed).run()


@pytest.mark.parametrize(
    ("module", "guard", "nothing", "symptom"),
    [
        (commands, "_refuse_doubtful", None, "repeats work in doubt"),
        (doubts, "stopped_midway", (), "a follow-up repeats work in doubt"),
    ],
    ids=["retry", "follow-up"],
)
def test_a_missing_guard_of_work_in_doubt_is_caught(module, guard, nothing, symptom, monkeypatch):
    monkeypatch.setattr(module, guard, lambda *_: nothing)
    with pytest.raises(AssertionError, match=symptom):
        for world in map(World, range(10_000)):
            if world.risky:
                world.run()
