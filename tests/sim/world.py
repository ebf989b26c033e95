"""Simulated time, a bus that loses, repeats and reorders, and people who answer when they like."""

import heapq
from collections import Counter
from dataclasses import dataclass
from itertools import count
from random import Random

from dure.events.commands import Answer, Cancel, Resolve, Retry
from dure.executor.core.inputs import Granted, Steered, Submitted, Tick
from dure.settings import Settings
from tests.sim import promises, scenario
from tests.sim.database import Database
from tests.sim.doubts import Doubts
from tests.sim.executors import Executor
from tests.sim.workers import Delivery

_TRACEPARENT = f"00-{'a' * 32}-{'b' * 16}-01"
_HORIZON_S = 20_000


@dataclass
class Faults:
    loss: float
    repeat: float
    crash: float
    race: float
    worker_death: float


class World:
    def __init__(self, seed):
        self.random = Random(seed)
        self.risky = seed % 4 == 3
        """Most work may not be repeated, and people often cancel, retry and follow up."""
        self.faults = Faults(*(self.random.choice([0, 0.02, 0.1]) * n for n in (1, 2, 0.5, 3, 1)))
        self.settings = Settings(delegation_depth=2, delegations_max=12)
        self.now = 1_000.0
        self.database = Database()
        self.executors = [Executor(self), Executor(self)]
        self.deliveries, self.queued, self.results = {}, set(), {}
        self.ended, self.done, self.owning = {}, set(), {}
        self.starts, self.allowed = Counter(), Counter()
        self.doubts = Doubts()
        self.patience = self.random.choice([0, 3, 200])
        self._events, self._order = [], count()

    def chance(self, share):
        return self.random.random() < share

    def after(self, seconds, action, *arguments):
        heapq.heappush(self._events, (self.now + seconds, next(self._order), action, arguments))

    def _carry(self, action, *arguments):
        for _ in range(0 if self.chance(self.faults.loss) else 1 + self.chance(self.faults.repeat)):
            self.after(self.random.choice([0.001, 0.002, 0.05, 2]), action, *arguments)

    def to_inbox(self, run_id, message):
        self._carry(self._execute, run_id, message, False)

    def _execute(self, run_id, message, again):
        executor = self.executors[self.chance(self.faults.race)]
        if not executor.take(run_id, message, again):
            self.after(3, self._execute, run_id, message, True)

    def to_workers(self, request):
        """The queue holds one message for each dispatch. One that comes twice is marked."""
        name = (request.id, request.agent)
        if name not in self.queued and not self.chance(self.faults.loss):
            self.queued.add(name)
            self.after(self.random.choice([0.001, 0.001, 1, 8]), self._deliver, name, request)

    def _deliver(self, name, request):
        self.queued.remove(name)
        Delivery(self, request)
        if self.chance(self.faults.repeat):
            self.after(5, Delivery, self, request, True)

    def to_delivery(self, verdict):
        self._carry(self.deliveries[verdict.token].hear, verdict)

    def to_results(self, run):
        if not self.chance(self.faults.loss):
            self.results[run.id] = run.ended.seq
            if not run.timers:
                self.database.due[run.id] = None

    def started(self, request, token, repeatable):
        if not repeatable:
            self.doubts.started(token)
            promises.on_start(self, request)

    def _sweep(self):
        for run_id, due_at in self.database.due.items():
            if due_at is not None and due_at <= self.now:
                self.to_inbox(run_id, Tick(run_id, self.now))
        for grant in (grants := self.database.grant()):
            self.to_inbox(
                grant.run, Granted(grant.run, grant.step or None, grant.ticket, grant.denied)
            )
        acted = self.patience > 0 and self._act()
        if acted or grants or self._events or any(self.database.due.values()):
            self.after(2, self._sweep)

    def _act(self):
        """Whether there was anything for a person to do."""
        if self._events and not self.chance(0.3):
            return True
        commands = [
            one
            for name in self.database.journals
            for one in self._commands(self.database.load(name))
        ]
        for command in commands:
            self.patience -= 1
            self.to_inbox(command.run, Steered("operator", command))
        return bool(commands)

    def _commands(self, run):
        random, name = self.random, f"c{next(self._order)}"
        if self.chance((0.5 if run.ended else 0.1) if self.risky else 0.02):
            yield (
                Retry(run.id, name, random.choice([None, "s0"]))
                if run.ended
                else Cancel(run.id, name)
            )
        for question in run.questions.values():
            field = random.choice(question.fields)
            value = self.chance(0.85) if field.type == "boolean" else "7"
            yield Answer(run.id, f"{name}-{question.id}", question.id, {field.name: value})
        for step in run.steps.values():
            if step.waits == "operator" or (run.ended and step.cut_short and self.chance(0.2)):
                choice = random.choice(["retry", "done", "skip"])
                yield Resolve(
                    run.id, f"{name}-{step.id}", step=step.id, choice=choice, output="seen"
                )

    def run(self):
        for number in range(self.random.randint(1, 3)):
            submitted = Submitted(
                "p", scenario.submission(self.random, self.risky), 0, _TRACEPARENT
            )
            for _ in range(1 + self.chance(0.3)):
                self.after(
                    self.random.random() * (40 if self.risky else 12),
                    self._execute,
                    f"r{number}",
                    submitted,
                    False,
                )
        self.after(1, self._sweep)
        while self._events:
            self.now, _, action, arguments = heapq.heappop(self._events)
            assert self.now < _HORIZON_S, "the runs never come to rest"
            action(*arguments)
        promises.at_rest(self)
        return self
