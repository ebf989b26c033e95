"""`dure backup`."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

from dure.cli.operating import existing_database
from dure.cli.options import Json
from dure.cli.output import print_json, say
from dure.events.errors import Invalid
from dure.settings import load_settings


def backup(file: Path, /, *, json: Json = False) -> None:
    """Copy the SQLite store to a new file. The copy is consistent even while Dure runs.

    Parameters
    ----------
    file
        Where to write it.
    """
    url = existing_database(load_settings())
    if url.get_backend_name() != "sqlite":
        raise Invalid("This store is PostgreSQL. Back it up with `pg_dump --format=custom`.")
    try:
        os.close(os.open(file, os.O_CREAT | os.O_EXCL, 0o600))
    except OSError as error:
        raise Invalid(f"Cannot create {file}: {error.strerror}. Name another file.") from None
    try:
        with closing(sqlite3.connect(url.database or "", timeout=30)) as source:
            source.execute("VACUUM INTO ?", [str(file.absolute())])
    except sqlite3.Error as error:
        file.unlink()
        raise Invalid(f"Cannot copy {url.database} to {file}: {error}.") from None
    if json:
        print_json({"file": str(file), "bytes": file.stat().st_size})
    else:
        say(f"Wrote {file} ({file.stat().st_size:,} bytes).")
