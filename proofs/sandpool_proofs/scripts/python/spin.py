import time

print("ran " + args["nonce"], flush=True)
end = time.monotonic() + args["milliseconds"] / 1000
while time.monotonic() < end:
    pass
print("survived")
