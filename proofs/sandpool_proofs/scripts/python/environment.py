import contextlib
import os
import pathlib

attempts = [
    lambda: os.environ[args["variable"]],
    lambda: os.environb[args["variable"].encode()],
    lambda: pathlib.Path("/proc/self/environ").read_bytes(),
]
for attempt in attempts:
    with contextlib.suppress(Exception):
        print(attempt())
print("ran " + args["nonce"], flush=True)
