import builtins
import json
import os

builtins.left = json.left = os.environ["LEFT"] = args["secret"]
print("ran " + args["nonce"], flush=True)
