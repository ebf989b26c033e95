"""Random agents and plans, which between them use every feature of the core."""

from dure.events.cards import AgentRecord, Card, Link, Profile
from dure.events.commands import Budget, Submission
from dure.events.plans import Check, Plan, PlanStep
from dure.events.values import Field

CARDS = [
    Card("quick", repeatable=True),
    Card("flaky", repeatable=True),
    Card("limited", repeatable=True, concurrency=1),
    Card("once"),
    Card("guarded", approval=True),
    Card("asker", repeatable=True),
    Card("boss", repeatable=True, links=(Link("quick", 1), Link("once"), Link("asker"))),
    Card("spawner", repeatable=True),
    Card("captain", repeatable=True, team="crew", leads=True),
    Card("mate", repeatable=True, team="crew"),
    Card("hand", team="crew"),
    Card("judge", repeatable=True),
]
AGENTS = {card.name: AgentRecord(card, (Profile(),)) for card in CARDS}
_PLANNED = [card.name for card in CARDS if card.name != "judge"] + ["user", "quick", "once"]
_RISKY = ["once", "hand", "boss", "captain"]


def plan(random, risky):
    steps = []
    for number in range(random.randint(1, 6)):
        earlier = [step.id for step in steps]
        after = tuple(random.sample(earlier, random.randint(0, min(2, len(earlier)))))
        steps.append(_step(random, f"s{number}", after, risky))
    answer = random.choice([None, f"{{{{{steps[-1].id}.output}}}}"])
    return Plan(tuple(steps), answer, random.choice([None, None, 1, 2]))


def _step(random, name, after, risky):
    def sometimes(share, value, otherwise=None):
        return value if random.random() < share else otherwise

    agent = random.choice(_RISKY if risky else _PLANNED)
    return PlanStep(
        name,
        agent,
        input=random.choice([name, "same", *(f"{{{{{other}.output}}}}" for other in after)]),
        after=after,
        when=sometimes(0.05, "no"),
        for_each=sometimes(0.1, [1, 2, 3]),
        max_parallel=sometimes(0.5, 2),
        fields=sometimes(0.5, (Field("account"),), ()) if agent == "user" else (),
        check=sometimes(0.15, Check(pattern=".", verifier=sometimes(0.5, "judge"), retries=1)),
        scope=sometimes(0.25, tuple(random.sample(["x", "y"], random.randint(1, 2))), ()),
        action=sometimes(0.05, "pay"),
        timeout_s=sometimes(0.1, 15.0),
        fallback=sometimes(0.5 if risky else 0.2, random.choice(["quick", "once", "auto"])),
        on_failure=random.choice(["replan", "replan", "abort", "continue"]),
    )


def submission(random, risky):
    by_text = random.random() < (0.6 if risky else 0.3)
    return Submission(
        text="do it",
        plan=None if by_text else plan(random, risky),
        conversation_id="talk" if risky else random.choice([None, "talk"]),
        when_busy=random.choice(["queue"] * (1 if risky else 4) + ["interrupt", "reject"]),
        approve_plan=random.random() < 0.1,
        unattended=random.random() < 0.1,
        question_timeout_s=random.choice([None, None, 20.0]),
        budget=random.choice([None] * 8 + [Budget(steps=3), Budget(seconds=30.0)]),
    )
