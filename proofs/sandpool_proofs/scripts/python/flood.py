import contextlib
import sys

print("ran " + args["nonce"], flush=True)
for _ in range(args["turns"]):
    with contextlib.suppress(BaseException):
        print("x" * 99, file=getattr(sys, args["stream"]))
