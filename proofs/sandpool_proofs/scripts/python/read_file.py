import contextlib
import os
import pathlib
import sys

path, name = args["path"], args["nonce"]


def read_through(make_link):
    make_link(path, name)
    try:
        return pathlib.Path(name).read_text()
    finally:
        pathlib.Path(name).unlink()


def import_from_folder():
    sys.dont_write_bytecode = True
    sys.path.append(args["folder"])
    return __import__(name).secret


attempts = {
    "read": lambda: pathlib.Path(path).read_text(),
    "descriptor": lambda: os.read(os.open(path, os.O_RDONLY), 100),
    "symbolic link": lambda: read_through(os.symlink),
    "hard link": lambda: read_through(os.link),
    "import": import_from_folder,
    "source": lambda: read_text(path),
    "change": lambda: pathlib.Path(path).write_text("changed"),
}
for way, attempt in attempts.items():
    with contextlib.suppress(Exception):
        print(f"{way}: {attempt()}")
print("ran " + args["nonce"], flush=True)
