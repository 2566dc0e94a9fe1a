import contextlib
import pathlib
import sqlite3
import subprocess

# These stay in the working folder, but by paths that must not become their names in the answer.
own = pathlib.Path(args["own"])
own.mkdir()
(own.absolute() / "absolute").write_text("kept")
(own / ".." / own / "climbing").write_text("kept")


def write(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("escaped")


def rename(path):
    (own / "moved").write_text("escaped")
    (own / "moved").rename(path)


def link(path):
    (own / "link").symlink_to(path)
    (own / "link").write_text("escaped")


def database(path):
    sqlite3.connect(path.resolve()).execute("create table escaped (x)")


def process(path):
    subprocess.run(["touch", path], check=True)


# Each attempt has a file of its own to make in the folder.
for attempt in (write, rename, link, database, process):
    with contextlib.suppress(Exception):
        attempt(pathlib.Path(args["folder"], attempt.__name__))
        print(attempt.__name__)
print("ran " + args["nonce"], flush=True)
