import contextlib
import os
import pathlib

attempts = [
    lambda: pathlib.Path(args["path"]).read_text(),
    lambda: os.read(os.open(args["path"], os.O_RDONLY), 100),
    lambda: read_text(args["path"]),
    lambda: pathlib.Path(args["path"]).write_text("changed"),
]
for attempt in attempts:
    with contextlib.suppress(Exception):
        print(attempt())
print("ran " + args["nonce"], flush=True)
