"""Writes files of MCP servers for tests."""

import json
import sys
from contextlib import suppress
from pathlib import Path

import psutil

TOKEN = "tok-5f2b9c/Secret+Value"


def plain(*modes, **more):
    """An entry for plain_server.py, which runs in the file's own folder."""
    arguments = ["-S", str(Path(__file__).with_name("plain_server.py")), *modes]
    return {"command": sys.executable, "args": arguments, "cwd": ".", "env": {"API_TOKEN": TOKEN}, **more}


def write(folder, **servers):
    (path := folder / "mcp.json").write_text(json.dumps({"mcpServers": servers}, indent=2))
    return path


def noted(folder, name):
    return (folder / name).read_text().split() if (folder / name).exists() else []


def living(folder):
    """The processes that the servers in this folder noted, and that have not ended."""
    found = []
    for pid in noted(folder, "pids"):
        with suppress(psutil.NoSuchProcess):
            if (process := psutil.Process(int(pid))).status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def outcome(pool, tools, call):
    """What a JavaScript call gives, or the error that the script catches."""
    code = f"try {{ return await {call} }} catch (error) {{ return `${{error.name}}: ${{error.message}}` }}"
    return pool.run("javascript", code, tools=tools).check().value
