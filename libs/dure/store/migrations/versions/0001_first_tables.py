"""First tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "agent_vectors",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("key", sa.String(length=32), nullable=False),
        sa.Column("vectors", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "agents",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("listing", sa.LargeBinary(), nullable=False),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    with op.batch_alter_table("agents", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_agents_revision"), ["revision"], unique=False)

    op.create_table(
        "api_keys",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("principal", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("revoked_at", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("digest"),
    )
    op.create_table(
        "chunks",
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("sha256"),
    )
    op.create_table(
        "dead_letters",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("payload", sa.LargeBinary(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "deployment",
        sa.Column("only", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("namespace", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("only"),
    )
    op.create_table(
        "exporters",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("seen_at", sa.Double(), nullable=False),
        sa.Column("sent_until", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "files",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("principal", sa.Text(), nullable=False),
        sa.Column("user", sa.Text(), nullable=True),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("media_type", sa.Text(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("sha256", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    with op.batch_alter_table("files", schema=None) as batch_op:
        batch_op.create_index("files_by_owner", ["principal", "user"], unique=False)

    op.create_table(
        "guards",
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("step", sa.Text(), nullable=False, comment="Empty for a conversation's turn"),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("slot", sa.Integer(), nullable=True, comment="Null while it waits"),
        sa.Column("told", sa.Boolean(), nullable=False, comment="The run's journal has the grant"),
        sa.Column("capacity", sa.Integer(), nullable=False),
        sa.Column("refuse", sa.Boolean(), nullable=False),
        sa.Column("ticket", sa.Integer(), nullable=False),
        sa.Column("lane", sa.Integer(), nullable=False),
        sa.Column("since", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("run_id", "step", "name"),
        sa.UniqueConstraint("name", "slot", name="guards_one_holder"),
    )
    with op.batch_alter_table("guards", schema=None) as batch_op:
        batch_op.create_index(
            "guards_queue",
            ["name", "since", "ticket"],
            unique=False,
            postgresql_where=sa.text("slot IS NULL"),
            sqlite_where=sa.text("slot IS NULL"),
        )

    op.create_table(
        "hub_revisions",
        sa.Column("name", sa.String(length=32), nullable=False),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "journal",
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("seq", sa.Integer(), nullable=False, comment="Of the last fact in this row"),
        sa.Column(
            "facts", sa.LargeBinary(), nullable=False, comment="One commit's facts, as a JSON array"
        ),
        sa.PrimaryKeyConstraint("run_id", "seq"),
    )
    op.create_table(
        "learned_weights",
        sa.Column(
            "sender", sa.Text(), nullable=False, comment="Empty for the agent's whole record"
        ),
        sa.Column("agent", sa.Text(), nullable=False),
        sa.Column("weight", sa.Double(), nullable=False),
        sa.Column("successes", sa.Integer(), nullable=False),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("capability", sa.LargeBinary(), nullable=True),
        sa.Column("model", sa.Text(), nullable=True, comment="That embedded the capability"),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("sender", "agent"),
    )
    with op.batch_alter_table("learned_weights", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_learned_weights_revision"), ["revision"], unique=False)

    op.create_table(
        "meta",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_table(
        "notes",
        sa.Column("principal", sa.Text(), nullable=False),
        sa.Column("user", sa.Text(), nullable=False, comment="Empty for none"),
        sa.Column(
            "conversation_id", sa.Text(), nullable=False, comment="Empty for a remembered fact"
        ),
        sa.Column(
            "key", sa.Text(), nullable=False, comment="A hash of the fact, or of a parameter's name"
        ),
        sa.Column("value", sa.LargeBinary(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("principal", "user", "conversation_id", "key"),
    )
    op.create_table(
        "run_files",
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("file_id", sa.Text(), nullable=False),
        sa.Column(
            "attached", sa.Boolean(), nullable=False, comment="A caller sent it; no agent made it"
        ),
        sa.PrimaryKeyConstraint("run_id", "file_id"),
    )
    with op.batch_alter_table("run_files", schema=None) as batch_op:
        batch_op.create_index("run_files_by_file", ["file_id"], unique=False)

    op.create_table(
        "runs",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False, comment="The seq of its last fact"),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column(
            "due_at",
            sa.Double(),
            nullable=True,
            comment="When to look at it even if no message comes",
        ),
        sa.Column("ended_at", sa.Double(), nullable=True),
        sa.Column(
            "updated_at",
            sa.Double(),
            nullable=True,
            comment="When it ended, or got feedback after that",
        ),
        sa.Column(
            "reply", sa.Text(), nullable=True, comment="The start of its answer or open question"
        ),
        sa.Column("replied_at", sa.Double(), nullable=True),
        sa.Column("planned", sa.Boolean(), nullable=False),
        sa.Column("lane", sa.Integer(), nullable=False),
        sa.Column("principal", sa.Text(), nullable=False),
        sa.Column("user", sa.Text(), nullable=False, comment="Empty for none"),
        sa.Column("conversation_id", sa.Text(), nullable=False),
        sa.Column("request", sa.Text(), nullable=False, comment="Its start; empty for a bare plan"),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    with op.batch_alter_table("runs", schema=None) as batch_op:
        batch_op.create_index(
            "runs_by_conversation", ["conversation_id", "created_at"], unique=False
        )
        batch_op.create_index("runs_by_principal", ["principal", "created_at"], unique=False)
        batch_op.create_index("runs_by_status", ["status", "created_at"], unique=False)
        batch_op.create_index("runs_by_time", ["created_at"], unique=False)
        batch_op.create_index(
            "runs_by_update",
            ["updated_at"],
            unique=False,
            postgresql_where=sa.text("updated_at IS NOT NULL"),
            sqlite_where=sa.text("updated_at IS NOT NULL"),
        )
        batch_op.create_index(
            "runs_due",
            ["due_at"],
            unique=False,
            postgresql_where=sa.text("due_at IS NOT NULL"),
            sqlite_where=sa.text("due_at IS NOT NULL"),
        )

    op.create_table(
        "scopes",
        sa.Column("principal", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("revision", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("principal", "name"),
    )
    op.create_table(
        "steps",
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("agent", sa.Text(), nullable=False, comment="Empty for an unclaimed task"),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("attempt", sa.Integer(), nullable=False),
        sa.Column(
            "waits",
            sa.Text(),
            nullable=True,
            comment="What it is blocked on, or `worker` while none is online",
        ),
        sa.Column("team", sa.Text(), nullable=True),
        sa.Column("since", sa.Double(), nullable=False, comment="When its row last changed"),
        sa.Column("created_at", sa.Double(), nullable=False, comment="Of its run"),
        sa.PrimaryKeyConstraint("run_id", "id"),
    )
    with op.batch_alter_table("steps", schema=None) as batch_op:
        batch_op.create_index("steps_by_agent", ["agent", "created_at", "run_id"], unique=False)
        batch_op.create_index(
            "steps_by_team",
            ["team", "created_at"],
            unique=False,
            postgresql_where=sa.text("team IS NOT NULL"),
            sqlite_where=sa.text("team IS NOT NULL"),
        )
        batch_op.create_index(
            "steps_waiting",
            ["waits", "since"],
            unique=False,
            postgresql_where=sa.text("waits IS NOT NULL"),
            sqlite_where=sa.text("waits IS NOT NULL"),
        )

    op.create_table(
        "uploads",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("touched_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "file_chunks",
        sa.Column("file_id", sa.Text(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("chunk", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["chunk"],
            ["chunks.sha256"],
        ),
        sa.PrimaryKeyConstraint("file_id", "position"),
    )
    with op.batch_alter_table("file_chunks", schema=None) as batch_op:
        batch_op.create_index("file_chunks_by_chunk", ["chunk"], unique=False)

    op.create_table(
        "learned_memories",
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("step", sa.Text(), nullable=False),
        sa.Column("principal", sa.Text(), nullable=False),
        sa.Column("user", sa.Text(), nullable=False, comment="Empty for none"),
        sa.Column("agent", sa.Text(), nullable=False),
        sa.Column("input", sa.Text(), nullable=False),
        sa.Column("output", sa.Text(), nullable=False),
        sa.Column("succeeded", sa.Boolean(), nullable=False),
        sa.Column("vector", sa.LargeBinary(), nullable=True),
        sa.Column("model", sa.Text(), nullable=True),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("run_id", "step"),
    )
    with op.batch_alter_table("learned_memories", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("ix_learned_memories_revision"), ["revision"], unique=False
        )
        batch_op.create_index(
            "learned_memories_by_owner", ["principal", "user", "at"], unique=False
        )

    op.create_table(
        "learned_runs",
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column(
            "seq", sa.Integer(), nullable=False, comment="Of the last fact that was learned from"
        ),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("run_id"),
    )
