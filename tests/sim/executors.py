"""An executor around the real `decide`, which may crash before or after any commit or publish."""

from dure.events.base import decode
from dure.events.work import StepRequest
from dure.executor.core.decide import decide
from dure.executor.core.decision import Decision
from dure.executor.core.inputs import Relayed, Steered, Tick, World
from dure.executor.core.outlook import due_at
from dure.runs.state import NEVER
from tests.sim import promises, scenario


class Crash(Exception):
    pass


class Executor:
    def __init__(self, world):
        self.world = world
        self.runs = {}
        self.armed = {}

    def take(self, run_id, message, again):
        """Whether the message may be acknowledged."""
        try:
            self._take(run_id, message, again)
        except Crash:
            self.runs, self.armed = {}, {}
            return False
        return True

    def _may_crash(self):
        if self.world.chance(self.world.faults.crash):
            raise Crash

    def _take(self, run_id, message, again):
        database = self.world.database
        d = self._decide(run_id, self.runs.pop(run_id, None), message, again)
        if d.exists and not database.is_current(run_id, d.run.seq - len(d.facts)):
            d = self._decide(run_id, None, message, again)
        if not d.exists:
            return
        self._may_crash()
        told = d.announce or bool(d.facts)
        database.write(d.run, d.facts, due_at(d.run, database.due.get(run_id), d.now, told=told))
        promises.after_commit(self.world, d)
        self.world.doubts.after_commit(d, message)
        self._may_crash()
        self._publish(d, message, told)
        self._may_crash()
        self.runs[run_id] = d.run
        if d.run.wake_at < self.armed.get(run_id, NEVER) or d.ticked:
            self.armed[run_id] = d.run.wake_at
            if d.run.wake_at < NEVER:
                self.world.after(
                    max(0, d.run.wake_at - d.now) + 0.01, self._tick, run_id, d.run.wake_at
                )

    def _decide(self, run_id, run, message, again):
        world = self.world
        d = Decision(
            run_id,
            run or world.database.load(run_id),
            [message],
            World(world.settings, scenario.AGENTS),
            world.now,
        )
        d.resend = d.announce = again
        while lookups := decide(d):
            d.known.update((lookup, world.database.look_up(lookup)) for lookup in lookups)
        return d

    def _publish(self, d, message, told):
        world = self.world
        for dispatch in d.dispatches:
            self._may_crash()
            world.to_workers(decode(dispatch.request, StepRequest))
        for _, _, verdict in d.verdicts:
            world.to_delivery(verdict)
        for relay in d.relays:
            world.to_inbox(relay.command.run, relay)
        if isinstance(message, Steered) and message.origin:
            world.to_inbox(message.origin, Relayed(d.problems.get(id(message))))
        if d.run.ended and told:
            world.to_results(d.run)

    def _tick(self, run_id, at):
        if self.armed.get(run_id) == at:
            self.world.to_inbox(run_id, Tick(run_id, self.world.now))
