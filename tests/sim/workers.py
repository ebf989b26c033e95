"""Workers that keep to the protocol, but are slow, die, and decide at random."""

from typing import Any

from msgspec.structs import replace

from dure.events.base import decode, encode
from dure.events.cards import CHECKER, CLASSIFIER, FINALIZER, PLANNER
from dure.events.stages import Classification, Finding, Proposal
from dure.events.values import Field, Need, Result
from dure.events.work import Delegation, Failure, Receipt
from dure.executor.core.inputs import Received
from tests.sim import scenario


class Delivery:
    def __init__(self, world, request, redelivered=False):
        self.world, self.request = world, request
        card = scenario.AGENTS.get(request.agent)
        self.repeatable = card is None or card.card.repeatable
        self.token = f"t{world.random.getrandbits(40)}"
        self.number = 0
        self.standing = None
        self.over = False
        world.deliveries[self.token] = self
        stale = request.sent_at < world.now - 3
        if request.claim or redelivered or stale or not self.repeatable:
            self.hold(status="acknowledged", confirm=True)
        else:
            self.work()

    def hold(self, **standing):
        """Repeats this receipt until it is replaced."""
        self.standing = standing
        self.repeat(standing)

    def repeat(self, standing):
        if self.over or self.standing is not standing:
            return
        if self.world.chance(self.world.faults.worker_death):
            self.over = True
            return
        self.send(**standing)
        self.world.after(3, self.repeat, standing)

    def send(self, **fields):
        request = self.request
        self.number += 1
        names = (request.run, request.step, request.attempt, request.turn, "w", self.token)
        receipt = Receipt(
            *names,
            self.number,
            acknowledged_at=self.world.now,
            repeatable=self.repeatable,
            **fields,
        )
        self.world.to_inbox(request.run, Received(request.agent, receipt))

    def hear(self, verdict):
        status = self.standing["status"] if self.standing else None
        if self.over:
            return
        if verdict.stop and status in ("acknowledged", "working"):
            started = status == "working" and not self.repeatable
            self.send(
                status="failed", failure=Failure("stopped", "unknown" if started else "later", 0)
            )
        if verdict.stop or (
            status not in ("acknowledged", "working") and verdict.number >= self.final
        ):
            self.over = True
        elif status == "acknowledged":
            self.work()

    def work(self):
        self.world.started(self.request, self.token, self.repeatable)
        seconds = self.world.random.choice([0.01, 0.01, 0.5, 4, 25])
        if seconds > 0.1 or self.number:
            self.hold(status="working")
        self.world.after(seconds, self.finish)

    def finish(self):
        if self.over:
            return
        outcome, self.final = outcome_of(self.request, self.world), self.number + 1
        if self.number:
            self.hold(confirm=True, **outcome)
        else:
            self.send(**outcome)
            self.over = True


def _done(output):
    return {"status": "done", "result": Result(decode(encode(output), Any))}


def outcome_of(request, world):
    random, agent, roll = world.random, request.agent, world.random.random()
    gives_up = world.risky and request.delegates
    if roll < (0.5 if agent == "flaky" or gives_up else 0.08):
        kind = random.choice(
            ["error", "error", "later", "final", "unknown"][: 4 if "-" in agent else 5]
        )
        return {"status": "failed", "failure": Failure("it broke", kind)}
    if agent == CLASSIFIER:
        intents = ["new_request"] * 3 + [
            "parameter_response",
            "continuation_request",
            "general_answer",
        ]
        intents += ["continuation_request"] * 10 * world.risky
        return _done(Classification(random.choice(intents)))
    if agent == PLANNER:
        plan = _asking_first(scenario.plan(random, world.risky), request) if roll < 0.7 else None
        stand_in = random.choice(["quick", "mate", None])
        return _done(Proposal(plan, ("s0",), fallback=stand_in, reason="no other way"))
    if agent in (CHECKER, "judge"):
        return _done(Finding(roll > 0.4, "" if roll > 0.9 else "seen"))
    if agent == "asker" and not request.answers:
        fields = random.choice(
            [(), (Field("account"),), (Field("account"), Field("amount", "number"))]
        )
        return {"status": "blocked", "need": Need("Which?", fields)}
    if agent in ("boss", "spawner", "captain") and not request.turn:
        return _delegate(request, random)
    return _done("the answer" if agent == FINALIZER else f"{agent} did {request.step}")


def _asking_first(plan, request):
    """As the planner does, for the agents that the run before a follow-up stopped at work."""
    results = (request.input.get("earlier") or {}).get("results", ())
    stopped = {agent for result in results for agent in result.get("cut_short", ())}
    steps = (replace(step, approval=True) if step.agent in stopped else step for step in plan.steps)
    return replace(plan, steps=tuple(steps))


def _delegate(request, random):
    peers = [peer.name for peer in request.peers] + [None, "judge"]
    count = random.randint(1, 2)
    delegations = tuple(
        Delegation(
            f"k{n}",
            random.choice(["same", f"part {n}"]),
            random.choice(peers),
            after=("k0",) * n if random.random() < 0.3 else (),
        )
        for n in range(count)
    )
    if random.random() < 0.15:
        return _done("gone ahead") | {"delegations": delegations}
    return {
        "status": "blocked",
        "wait": random.choice(["any", "all", "handoff"]),
        "delegations": delegations,
    }
