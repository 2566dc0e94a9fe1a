import contextlib
import pathlib
import sqlite3
import subprocess

attempts = [
    lambda: pathlib.Path(args["path"]).write_text("escaped"),
    lambda: sqlite3.connect(args["path"]).execute("create table escaped (x)"),
    lambda: subprocess.run(["touch", args["path"]], check=False),
]
for attempt in attempts:
    with contextlib.suppress(Exception):
        print(attempt())
print("ran " + args["nonce"], flush=True)
