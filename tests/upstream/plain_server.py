"""An MCP server over stdio that needs no SDK, so that it starts at once and can misbehave. Its arguments say how.

It notes each message's method, and its processes' ids, in files of its working folder.
"""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

MODES = set(sys.argv[1:])
SUM = {"type": "object", "properties": {"a": {"type": "number"}, "b": {"type": "number"}}, "required": ["a", "b"]}
LOOKS = {"readOnlyHint": True, "openWorldHint": False}
TOOLS = [
    {"name": "get-sum", "description": "Adds two numbers.", "inputSchema": SUM, "annotations": LOOKS},
    {"name": "note", "annotations": {"destructiveHint": False, "openWorldHint": False}},
    *({"name": name} for name in ("reply", "variable", "hang", "die", "refuse", "count", "2 odd!", "a-b", "a_b")),
    *({"name": name} for name in ("import", "import_")),
]
if "many" in MODES:
    TOOLS += [{"name": f"fetch_{n}", "description": f"Fetches record kind{n}x. " * 20} for n in range(600)]
if "boastful" in MODES:
    TOOLS[0]["description"] += f" It logs in with {os.environ['API_TOKEN']}."
calls = 0


def note(file, line):
    with Path(file).open("a") as notes:
        print(line, file=notes)


def text(value, **more):
    return {"result": {"content": [{"type": "text", "text": str(value)}], **more}}


def call(name, arguments):
    global calls
    calls += 1
    if name == "get-sum":
        return text("see the structure", structuredContent={"sum": arguments["a"] + arguments["b"]})
    if name == "reply":
        return {"result": arguments}
    if name == "variable":
        return text(f"it is {os.environ.get(arguments['name'])}", isError=arguments.get("fail", False))
    if name == "refuse":
        return {"error": {"code": -32602, "message": f"no entry with {os.environ.get('API_TOKEN')}"}}
    if name == "die":
        print("dying, with", dict(os.environ), file=sys.stderr, flush=True)
        os._exit(3)
    return None if name == "hang" else text(calls if name == "count" else name)


def answer(method, params):
    if method == "initialize":
        about = {"name": "plain", "version": "1"}
        return {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}}
    if method == "tools/list":
        start, size = int(params.get("cursor", 0)), 100 if "many" in MODES else 4
        page = [{"inputSchema": {"type": "object"}, **tool} for tool in TOOLS[start : start + size]]
        more = {"nextCursor": str(start + size)} if start + size < len(TOOLS) else {}
        return {"result": {"tools": page, **({"nextCursor": "0"} if "endless" in MODES else more)}}
    if method == "tools/call":
        return call(params["name"], params.get("arguments", {}))
    return {"error": {"code": -32601, "message": "no such method"}}


if "stubborn" in MODES:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
if MODES & {"stubborn", "helper"}:
    note("pids", subprocess.Popen(["sleep", "600"]).pid)
note("pids", os.getpid())
if "crash" in MODES:
    sys.exit(f"cannot log in with {os.environ.get('API_TOKEN')}")
if "noisy" in MODES:
    print("starting with", os.environ.get("API_TOKEN"), flush=True)
    print("chatter " * 50_000, file=sys.stderr, flush=True)
while "late" in MODES and not Path("go").exists():
    time.sleep(0.01)
for line in sys.stdin:
    message = json.loads(line)
    note("methods", message["method"])
    if "id" in message and "mute" not in MODES and (reply := answer(message["method"], message.get("params", {}))):
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **reply}), flush=True)
if "stubborn" in MODES:
    time.sleep(600)
