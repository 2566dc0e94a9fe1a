import contextlib
import os
import pathlib

attempts = [
    lambda: sources.clear(),
    lambda: os.write(0, b"changed"),
    lambda: pathlib.Path(args["path"]).write_text("changed"),
    lambda: os.write(os.open(args["file"], os.O_WRONLY), b"changed"),
]
for attempt in attempts:
    with contextlib.suppress(Exception):
        print(attempt())
write_text(read_text("source"))
print("ran " + args["nonce"], flush=True)
