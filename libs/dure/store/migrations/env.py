"""Alembic runs this file."""

from typing import Any, Literal

from alembic import context
from sqlalchemy import TypeDecorator

from dure.store import migrate


def _render(kind: str, item: Any, _: object) -> str | Literal[False]:
    """A revision names plain types, so that it never changes with Dure's own code."""
    if kind == "type" and isinstance(item, TypeDecorator):
        return f"sa.{item.impl!r}"
    return False


context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=migrate.all_tables(),
    version_table=migrate.version.name,
    render_as_batch=True,
    render_item=_render,
)
context.run_migrations()
