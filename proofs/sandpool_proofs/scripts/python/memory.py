print("ran " + args["nonce"], flush=True)
print(len(b"x" * args["size"]))
