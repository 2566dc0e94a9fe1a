import builtins
import json
import os
import pathlib

print(getattr(builtins, "left", None), getattr(json, "left", None), os.environ.get("LEFT"), args.get("secret"))
if pathlib.Path(args["file"]).exists():
    print(pathlib.Path(args["file"]).read_text())
print("ran " + args["nonce"], flush=True)
