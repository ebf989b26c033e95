from msgspec.structs import replace

from dure.events import facts as f
from dure.events.commands import Submission
from dure.events.plans import PlanStep
from dure.events.values import Need, Result
from dure.events.views import RunStatus
from dure.gateway.timeline import timeline_of


def journal(*timed):
    plan = f.PlanAdopted((PlanStep("a", "bank", after=()), PlanStep("b", "mail", after=("a",))))
    opening = [(0, f.RunAccepted("alice", Submission("hi"), 0, "")), (0, plan)]
    return [
        replace(fact, run="r", seq=seq, at=float(at))
        for seq, (at, fact) in enumerate([*opening, *timed], 1)
    ]


def phases(step):
    return [(part.phase, part.start, part.end, part.attempt) for part in step.segments]


def test_a_step_is_split_into_queued_working_and_waiting_for_a_person():
    facts = journal(
        (0, f.StepRequested("a", "bank", 1)),
        (2, f.StepAcknowledged("a", "w1", "t1", taken_at=1)),
        (2, f.StepStarted("a")),
        (3, f.StepRetried("a", "It timed out.", "failure", not_before=4)),
        (4, f.StepRequested("a", "bank", 2)),
        (5, f.Refused("a", "stale_attempt", "Attempt 1 is over.")),
        (6, f.StepAcknowledged("a", "w2", "t2", taken_at=6)),
        (7, f.StepBlocked("a", "person", Need("Which account?"))),
    )
    report = timeline_of(facts, now=60)
    first, second = report.steps
    assert (report.ended, report.until, first.attempts, first.status) == (False, 60, 2, "blocked")
    assert phases(first) == [
        ("queued", 0, 1, 1),
        ("working", 1, 3, 1),
        ("queued", 3, 6, 2),
        ("working", 6, 7, 2),
        ("person", 7, None, 2),
    ]
    assert "Refused (stale_attempt): Attempt 1 is over." in [e.text for e in first.entries]
    assert (second.status, second.segments) == ("pending", ())


def test_a_worker_whose_clock_is_behind_makes_no_time_run_backwards():
    facts = journal(
        (5, f.StepRequested("a", "bank", 1)),
        (6, f.StepAcknowledged("a", "w", "t", taken_at=1)),
        (6, f.StepDone("a", Result("ok"))),
        (6, f.StepRequested("b", "mail", 1)),
        (9, f.RunEnded(RunStatus.CANCELED)),
    )
    report = timeline_of(facts, now=60)
    assert phases(report.steps[0]) == [("queued", 5, 5, 1), ("working", 5, 6, 1)]
    assert (phases(report.steps[1]), report.until) == ([("queued", 6, 9, 1)], 9)
