"""Ways to look at a vault's files, and to harm them, from outside."""

import sqlite3
from contextlib import closing
from pathlib import Path

from sandpool.vault.database import FILE_NAME


def run_sql(folder: Path, script: str) -> None:
    with closing(sqlite3.connect(folder / FILE_NAME)) as db:
        db.executescript(script)


def numbered(count: int, word: str = "line") -> bytes:
    return "".join(f"{word} {n} of a long output\n" for n in range(1, count + 1)).encode()
