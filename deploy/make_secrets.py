"""Draws the secrets of the Compose deployment on its first start, and keeps them after that.

Services that have no business with the store get the `bus` folder only. Each folder has a
`dure.toml`, which Dure reads from its working directory.
"""

import argparse
from pathlib import Path
from secrets import token_hex


def kept(path: Path) -> str:
    if not path.exists():
        write(path, f"dure_{token_hex(24)}")
    return path.read_text()


def write(path: Path, text: str) -> None:
    """Whole or not at all, as running services may be reading."""
    draft = path.with_suffix(".new")
    draft.write_text(text)
    draft.replace(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bus", type=Path)
    parser.add_argument("store", type=Path)
    parser.add_argument("--nats", default="nats:4222", metavar="HOST:PORT")
    parser.add_argument("--postgres", default="postgres:5432/dure", metavar="HOST:PORT/NAME")
    given = parser.parse_args()

    nats = kept(given.bus / "nats-password")
    postgres = kept(given.store / "postgres-password")
    token = kept(given.store / "token")
    bus = f'nats_url = "nats://dure:{nats}@{given.nats}"\n'
    store = f'database_url = "postgresql://dure:{postgres}@{given.postgres}"\ntoken = "{token}"\n'
    write(given.bus / "nats.conf", f'authorization {{ user: dure, password: "{nats}" }}\n')
    write(given.bus / "dure.toml", bus)
    write(given.store / "dure.toml", bus + store)


if __name__ == "__main__":
    main()
