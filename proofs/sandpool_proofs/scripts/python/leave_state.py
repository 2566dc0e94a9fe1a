import builtins
import json
import os
import pathlib

builtins.left = json.left = os.environ["LEFT"] = args["secret"]
pathlib.Path(args["file"]).write_text(args["secret"])
print("ran " + args["nonce"], flush=True)
