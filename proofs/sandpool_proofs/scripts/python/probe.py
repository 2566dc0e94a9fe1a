write_text(read_text("source"))
print("ran " + args["nonce"], flush=True)
