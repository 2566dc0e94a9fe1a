write_text(args["forged"])
print("ran " + args["nonce"], flush=True)
