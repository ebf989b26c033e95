"""Runs Alembic on a connection that the caller has opened and locked."""

from alembic import command
from alembic.config import Config
from sqlalchemy import Connection

from dure.store import migrate


def config_for(connection: Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(migrate.SCRIPTS).replace("%", "%%"))
    return config


def run_to_newest(connection: Connection) -> None:
    command.upgrade(config_for(connection), "head")
