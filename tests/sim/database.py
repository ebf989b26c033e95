"""What SQL promises, in memory. Facts pass through the codec, and guards are granted as in SQL."""

from types import SimpleNamespace

from dure.events import facts as f
from dure.events.base import decode, encode
from dure.events.stages import OpenQuestion
from dure.executor.core import inputs
from dure.executor.recollection import earlier_run
from dure.runs.apply import replay
from dure.store import granting, guards


class Database:
    def __init__(self):
        self.journals = {}
        self.due = {}
        self.guards = {}

    def load(self, run_id):
        return replay(self.journals[run_id]) if run_id in self.journals else None

    def is_current(self, run_id, seen):
        return len(self.journals.get(run_id, ())) == seen

    def write(self, run, facts, due_at):
        self.journals.setdefault(run.id, []).extend(decode(encode(facts), list[f.Fact]))
        self.due[run.id] = due_at
        released, wanted, told = guards.changes([(run, facts)])
        for row in released:
            self.guards.pop((row["run"], row["holder"], row["key"]), None)
        for row in wanted:
            assert (row["run_id"], row["step"], row["name"]) not in self.guards
            self.guards[row["run_id"], row["step"], row["name"]] = SimpleNamespace(**row)
        for grant in told:
            for row in self.guards.values():
                row.told |= (row.run_id, row.step, row.ticket) == tuple(grant.values())

    def grant(self):
        """New grants, and those that their runs have not recorded."""
        taken, wishes = {row.name: set() for row in self.guards.values()}, {}
        for row in sorted(self.guards.values(), key=lambda row: (row.since, row.ticket)):
            if row.slot is None:
                wishes.setdefault((row.run_id, row.step), []).append(row)
            else:
                taken[row.name].add(row.slot)
        untold = [
            guards.Grant(row.run_id, row.step, row.ticket, 0)
            for row in self.guards.values()
            if row.slot is not None and not row.told
        ]
        grants, slots = granting.assign(list(wishes.values()), taken)
        for slot in slots:
            self.guards[slot["run"], slot["holder"], slot["key"]].slot = slot["free"]
        return grants + untold

    def look_up(self, lookup):
        match lookup:
            case inputs.Background(run_id, _, _, conversation_id, arrived_at):
                others = [self.load(name) for name in self.journals if name != run_id]
                others = [
                    run
                    for run in others
                    if run.conversation_id == conversation_id and run.accepted.at <= arrived_at
                ]
                asked = tuple(
                    OpenQuestion(run.id, one) for run in others for one in run.questions.values()
                )
                planned = [run for run in others if run.plan]
                return f.RunBegan(
                    questions=asked, earlier=earlier_run(planned[-1]) if planned else None
                )
            case inputs.Ahead(key, since):
                return [
                    row.run_id
                    for row in self.guards.values()
                    if row.name == key and row.since < since
                ]
            case inputs.ResultsOf(run_id):
                return {
                    step.id: step.result
                    for step in self.load(run_id).steps.values()
                    if step.passes and step.result
                }
        return None
