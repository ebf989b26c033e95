"""The executor's tables. `runs`, `steps`, `run_files` and `guards` derive from `journal`."""

from sqlalchemy import (
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
    UniqueConstraint,
    text,
)

from dure.store.db import SafeText, metadata


def _partial(name: str, *columns: str, where: str) -> Index:
    return Index(name, *columns, postgresql_where=text(where), sqlite_where=text(where))


journal = Table(
    "journal",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("seq", Integer, primary_key=True, comment="Of the last fact in this row"),
    Column("facts", LargeBinary, nullable=False, comment="One commit's facts, as a JSON array"),
)

runs = Table(
    "runs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("version", Integer, nullable=False, comment="The seq of its last fact"),
    Column("status", Text, nullable=False),
    Column("due_at", Double, comment="When to look at it even if no message comes"),
    Column("ended_at", Double),
    Column("updated_at", Double, comment="When it ended, or got feedback after that"),
    Column("reply", SafeText, comment="The start of its answer or open question"),
    Column("replied_at", Double),
    Column("planned", Boolean, nullable=False),
    Column("lane", Integer, nullable=False),
    Column("principal", Text, nullable=False),
    Column("user", SafeText, nullable=False, comment="Empty for none"),
    Column("conversation_id", SafeText, nullable=False),
    Column("request", SafeText, nullable=False, comment="Its start; empty for a bare plan"),
    Column("created_at", Double, nullable=False),
    Index("runs_by_time", "created_at"),
    Index("runs_by_principal", "principal", "created_at"),
    Index("runs_by_status", "status", "created_at"),
    Index("runs_by_conversation", "conversation_id", "created_at"),
    _partial("runs_due", "due_at", where="due_at IS NOT NULL"),
    _partial("runs_by_update", "updated_at", where="updated_at IS NOT NULL"),
)

steps = Table(
    "steps",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("id", SafeText, primary_key=True),
    Column("agent", SafeText, nullable=False, comment="Empty for an unclaimed task"),
    Column("status", Text, nullable=False),
    Column("attempt", Integer, nullable=False),
    Column("waits", Text, comment="What it is blocked on, or `worker` while none is online"),
    Column("team", SafeText),
    Column("since", Double, nullable=False, comment="When its row last changed"),
    Column("created_at", Double, nullable=False, comment="Of its run"),
    Index("steps_by_agent", "agent", "created_at", "run_id"),
    _partial("steps_by_team", "team", "created_at", where="team IS NOT NULL"),
    _partial("steps_waiting", "waits", "since", where="waits IS NOT NULL"),
)

run_files = Table(
    "run_files",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("file_id", Text, primary_key=True),
    Column("attached", Boolean, nullable=False, comment="A caller sent it; no agent made it"),
    Index("run_files_by_file", "file_id"),
)

guards = Table(
    "guards",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("step", SafeText, primary_key=True, comment="Empty for a conversation's turn"),
    Column("name", SafeText, primary_key=True),
    Column("slot", Integer, comment="Null while it waits"),
    Column("told", Boolean, nullable=False, comment="The run's journal has the grant"),
    Column("capacity", Integer, nullable=False),
    Column("refuse", Boolean, nullable=False),
    Column("ticket", Integer, nullable=False),
    Column("lane", Integer, nullable=False),
    Column("since", Double, nullable=False),
    UniqueConstraint("name", "slot", name="guards_one_holder"),
    _partial("guards_queue", "name", "since", "ticket", where="slot IS NULL"),
)

scopes = Table(
    "scopes",
    metadata,
    Column("principal", Text, primary_key=True),
    Column("name", SafeText, primary_key=True),
    Column("revision", SafeText, nullable=False),
)

notes = Table(
    "notes",
    metadata,
    Column("principal", Text, primary_key=True),
    Column("user", SafeText, primary_key=True, comment="Empty for none"),
    Column("conversation_id", SafeText, primary_key=True, comment="Empty for a remembered fact"),
    Column("key", Text, primary_key=True, comment="A hash of the fact, or of a parameter's name"),
    Column("value", LargeBinary, nullable=False),
    Column("at", Double, nullable=False),
)

dead_letters = Table(
    "dead_letters",
    metadata,
    Column("id", Text, primary_key=True),
    Column("subject", SafeText, nullable=False),
    Column("payload", LargeBinary, nullable=False),
    Column("reason", SafeText, nullable=False),
    Column("at", Double, nullable=False),
)

meta = Table(
    "meta",
    metadata,
    Column("key", Text, primary_key=True),
    Column("value", Text, nullable=False),
)
