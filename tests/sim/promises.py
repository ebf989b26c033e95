"""What must hold whatever goes wrong."""

from collections import Counter

from dure.events import facts as f
from dure.events.views import Status
from dure.runs.state import ACTIVE
from dure.runs.view import view

_RUN_MEMORY = {
    "dirty",
    "touched",
    "timers",
    "wake_at",
    "parked",
    "unasked",
    "left",
    "relayed",
    "steps",
}
_STEP_MEMORY = {
    "lease_until",
    "resend_at",
    "receipt_number",
    "text",
    "progress",
    "items",
    "as_dependency",
    "summary",
}


def _journalled(state, memory):
    return {name: getattr(state, name) for name in state.__struct_fields__ if name not in memory}


def replay_equals_live(world, live):
    replayed = world.database.load(live.id)
    assert _journalled(replayed, _RUN_MEMORY) == _journalled(live, _RUN_MEMORY)
    for name, step in live.steps.items():
        assert _journalled(replayed.steps[name], _STEP_MEMORY) == _journalled(step, _STEP_MEMORY)


def after_commit(world, d):
    run, journal = d.run, world.database.journals[d.run.id]
    assert len(journal) == run.seq, "the journal has a gap or a repeat"
    for fact in d.facts:
        _fact(world, run, fact)
    if run.ended and d.facts:
        replay_equals_live(world, run)
        assert not run.questions, "an ended run has an open question"
    world.owning[run.id] = [
        key
        for name, holding in run.holdings.items()
        if name and (run.steps[name].status in ACTIVE or run.steps[name].waits == "operator")
        for key in holding.held
    ]
    for key, holders in Counter(key for keys in world.owning.values() for key in keys).items():
        assert holders <= key.capacity, f"{key.name} has {holders} holders"
    assert view(run).seq == run.seq


def _fact(world, run, fact):
    if isinstance(fact, f.RunEnded):
        assert run.id not in world.ended, "a final status changed"
        world.ended[run.id] = fact.status
    elif isinstance(fact, f.RunReopened):
        del world.ended[run.id]
    elif isinstance(fact, f.StepRequested):
        step = run.steps[fact.step]
        assert run.id not in world.ended, "an ended run started work"
        assert (run.id, step.id, step.generation) not in world.done, "a recorded step ran again"
        assert all(run.steps[name].passes for name in step.spec.after), "a step started early"
        scopes = {f"scope:p:{scope}" for scope in step.spec.scope}
        held = run.holdings.get(step.id)
        assert step.finished or scopes <= {key.name for key in (held.held if held else ())}
    elif isinstance(fact, f.StepDone) and not run.steps[fact.step].check:
        step = run.steps[fact.step]
        if step.status is Status.DONE:
            world.done.add((run.id, step.id, step.generation))
    elif isinstance(fact, f.StepRetried) and fact.cause in (
        "operator",
        "reopened",
        "again",
        "later",
    ):
        world.allowed[run.id, fact.step] += 1
    elif isinstance(fact, f.StepResumed) and fact.answers.get("approved"):
        world.allowed[run.id, fact.step] += run.steps[fact.step].attempt > 0


def on_start(world, request):
    """Counted where the work is done: a step that is not repeatable starts again only on a
    person's word, or if it said itself that nothing had happened."""
    key = (request.run, request.step)
    world.starts[(*key, request.agent)] += 1
    assert world.starts[(*key, request.agent)] <= 1 + world.allowed[key], f"{key} started twice"


def at_rest(world):
    """Each run has ended and its result is out, or it waits for a person."""
    runs = [world.database.load(name) for name in world.database.journals]
    people = any(run.questions or run.unknown for run in runs)
    for run in runs:
        if run.ended:
            assert world.results.get(run.id) == run.ended.seq, f"the result of {run.id} is lost"
            assert run.open == run.unknown, f"{run.id} ended with open steps"
        elif not (run.questions or run.unknown):
            queued = any(holding.wanted for holding in run.holdings.values())
            assert people and queued, f"{run.id} is stuck: {view(run).waiting}"
    assert people or not world.database.guards, "keys were never released"
