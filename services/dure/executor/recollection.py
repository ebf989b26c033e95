"""Reads what a conversation had come to when a message arrived."""

from typing import Final

from msgspec.structs import replace
from sqlalchemy import bindparam, select

from dure.events.facts import RunBegan
from dure.events.plans import Plan
from dure.events.stages import EarlierRun, OpenQuestion
from dure.events.values import Turn
from dure.events.views import RunStatus
from dure.executor.core import context, doubts
from dure.executor.core.inputs import Background
from dure.runs.state import Run
from dure.store import notes
from dure.store.db import Store
from dure.store.runs import load_run
from dure.store.tables import runs

_RUNS_RECALLED: Final = 10
_BLOCKED_MAX: Final = 10
_FACTS_MAX: Final = 200
# An expression cannot use its column's index, which leaves that of the conversation.
_BEFORE: Final = (
    select(runs)
    .where(runs.c.conversation_id == bindparam("conversation"))
    .where(runs.c.created_at <= bindparam("arrived_at"), runs.c.id != bindparam("run"))
    .where(runs.c.principal + "" == bindparam("principal"), runs.c.user == bindparam("user"))
    .order_by(runs.c.created_at.desc())
)
_RECENT: Final = _BEFORE.limit(_RUNS_RECALLED)
_BLOCKED: Final = _BEFORE.where(runs.c.status + "" == RunStatus.BLOCKED.value).limit(_BLOCKED_MAX)
_PLANNED: Final = _BEFORE.where(runs.c.planned).limit(1)


async def recollect(store: Store, of: Background, memory: list[str]) -> RunBegan:
    facts = tuple(memory[-_FACTS_MAX:])
    if of.conversation_id is None:
        return RunBegan(facts)
    owner = (of.principal, of.user or "")
    place: dict[str, object] = {
        "conversation": of.conversation_id,
        "principal": owner[0],
        "user": owner[1],
    }
    place |= {"run": of.run, "arrived_at": of.arrived_at}
    async with store.read() as connection:
        recent = list(await connection.execute(_RECENT, place))
        known = recent
        if len(recent) == _RUNS_RECALLED:
            known = recent + list(await connection.execute(_BLOCKED, place))
            if not any(row.planned for row in recent):
                known += await connection.execute(_PLANNED, place)
        parameters = await notes.parameters(connection, owner, of.conversation_id) if recent else {}

    said = [(row.created_at, Turn("user", row.request)) for row in recent if row.request]
    said += [(row.replied_at, Turn("assistant", row.reply)) for row in recent if row.reply]
    last_planned = next((row.id for row in known if row.planned), None)
    wanted = {row.id for row in known if row.status == RunStatus.BLOCKED or row.id == last_planned}
    loaded = {run.id: run for name in wanted if (run := await load_run(store, name))}
    questions = [
        OpenQuestion(run.id, question)
        for run in loaded.values()
        for question in run.questions.values()
        # A message cannot answer a question that the person had not yet seen.
        if question.asked_at <= of.arrived_at
    ]
    return RunBegan(
        facts,
        parameters,
        tuple(turn for _, turn in sorted(said, key=lambda pair: pair[0])),
        tuple(sorted(questions, key=lambda one: one.question.asked_at)),
        earlier_run(loaded[last_planned]) if last_planned in loaded else None,
    )


def earlier_run(run: Run) -> EarlierRun:
    assert run.plan
    steps = (run.steps[spec.id] for spec in run.plan.steps)
    results = tuple(
        replace(context.brief(step), cut_short=doubts.stopped_midway(run, step)) for step in steps
    )
    plan = Plan(run.plan.steps, run.plan.answer, run.plan.max_parallel)
    return EarlierRun(
        run.id, run.request, run.status.value, plan, results, run.files, bool(run.unknown)
    )
