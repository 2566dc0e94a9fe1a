import builtins
import json
import os

print(getattr(builtins, "left", None), getattr(json, "left", None), os.environ.get("LEFT"), args.get("secret"))
print("ran " + args["nonce"], flush=True)
