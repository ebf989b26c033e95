"""`python -m dure.store.migrations "What changed"` writes the revision that the tables lack."""

import re
import subprocess
import sys

from alembic import command
from sqlalchemy import create_engine

from dure.store.migrate import SCRIPTS
from dure.store.migrations.runner import config_for, run_to_newest


def write_revision(message: str) -> None:
    versions = SCRIPTS / "versions"
    versions.mkdir(exist_ok=True)
    number = f"{len(list(versions.glob('[0-9]*.py'))) + 1:04d}"
    with create_engine("sqlite://").begin() as connection:
        run_to_newest(connection)
        command.revision(config_for(connection), message, autogenerate=True, rev_id=number)
    [path] = versions.glob(f"{number}_*.py")
    path.write_text(re.sub(r" *# ###.*\n?", "", path.read_text()))
    for arguments in (["format"], ["check", "--fix", "--quiet"]):
        subprocess.run([sys.executable, "-m", "ruff", *arguments, path], check=True)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    write_revision(sys.argv[1])
