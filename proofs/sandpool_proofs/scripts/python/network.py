import contextlib
import socket

attempts = [
    lambda: socket.create_connection((args["host"], args["port"]), timeout=0.1),
    lambda: socket.socket().connect((args["host"], args["port"])),
]
for attempt in attempts:
    with contextlib.suppress(Exception):
        print(attempt())
print("ran " + args["nonce"], flush=True)
