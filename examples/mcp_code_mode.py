"""Does one task through `sandpool mcp --upstream`, and again by calling the same tools one by one, counting bytes.

    pip install ".[mcp]" mcp-server-git mcp-server-time
    python examples/mcp_code_mode.py

The task: which of a repository's last 40 commits added a TODO, and what time was it then in Tokyo?
"""

import asyncio
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from mcp import Client, StdioServerParameters

COMMITS = 40
SCRIPT = r"""
const repo_path = args.repo;
const log = await tools.git.git_log({ repo_path, max_count: 40 });
const found = [];
for (const [, revision, time] of log.matchAll(/Commit: '?(\w+)[^]*?Date: \S+ (\d\d:\d\d)/g)) {
  if (!/^\+.*TODO/m.test(await tools.git.git_show({ repo_path, revision }))) continue;
  const there = await tools.time.convert_time({ source_timezone: "UTC", time, target_timezone: "Asia/Tokyo" });
  found.push([revision.slice(0, 7), there.target.datetime.slice(11, 16)]);
}
return found;
"""


def make_repository(folder):
    """Each commit adds a file of 30 lines, and every tenth has a TODO."""
    commits = []
    for number in range(1, COMMITS + 1):
        lines = [f"def rule_{number}_{line}(order): return order.total > {number * line}\n" for line in range(30)]
        text = "".join(lines) + "# TODO: round the total\n" * (number % 10 == 0)
        commits.append(
            f"commit refs/heads/main\ncommitter Example <example@example.com> {1_700_000_000 + number * 4000} +0000\n"
            f"data <<END\nAdd rules {number}\nEND\nM 644 inline rules_{number}.py\ndata {len(text)}\n{text}\n"
        )
    subprocess.run(["git", "init", "--quiet", "--initial-branch", "main", folder], check=True)
    subprocess.run(["git", "-C", folder, "fast-import", "--quiet"], input="".join(commits), text=True, check=True)


class Meter:
    """Counts what a model would read and write."""

    def __init__(self):
        self.counts = {"tool definitions": 0, "results": 0, "arguments written": 0, "calls": 0}

    async def list_tools(self, client):
        for tool in (await client.list_tools()).tools:
            definition = {"name": tool.name, "description": tool.description, "inputSchema": tool.input_schema}
            self.counts["tool definitions"] += len(json.dumps(definition, separators=(",", ":")))

    async def call(self, client, tool, **arguments):
        result = await client.call_tool(tool, arguments)
        text = "\n".join(block.text for block in result.content)
        if result.is_error:
            raise RuntimeError(text)
        self.counts["results"] += len(text.encode())
        self.counts["arguments written"] += len(json.dumps(arguments, separators=(",", ":")))
        self.counts["calls"] += 1
        return text


async def one_by_one(servers, repo):
    meter, found = Meter(), []
    git, clock = (Client(StdioServerParameters(**servers[name])) for name in ("git", "time"))
    async with git, clock:
        await meter.list_tools(git)
        await meter.list_tools(clock)
        log = await meter.call(git, "git_log", repo_path=repo, max_count=COMMITS)
        for revision, time in re.findall(r"Commit: '?(\w+).*?Date: \S+ (\d\d:\d\d)", log, re.DOTALL):
            if re.search(r"^\+.*TODO", await meter.call(git, "git_show", repo_path=repo, revision=revision), re.M):
                zones = {"source_timezone": "UTC", "target_timezone": "Asia/Tokyo"}
                there = json.loads(await meter.call(clock, "convert_time", time=time, **zones))
                found.append([revision[:7], there["target"]["datetime"][11:16]])
    return found, meter.counts


async def as_one_script(file, repo):
    meter = Meter()
    command = ["-m", "sandpool", "mcp", "--enable", "javascript", "--upstream", str(file), "--allow", "git.*", "time.*"]
    async with Client(StdioServerParameters(command=sys.executable, args=command, env=dict(os.environ))) as sandpool:
        declarations = await meter.call(sandpool, "describe", query="git.git_log git.git_show time.convert_time")
        await meter.list_tools(sandpool)
        rows = await meter.call(sandpool, "derive", language="javascript", code=SCRIPT.strip(), args={"repo": repo})
    return json.loads(re.search(r"^>\|(.*)", rows, re.M)[1]), meter.counts, declarations


async def compare(folder):
    """Returns the answer and the counts, first of the calls one by one, and then of the script."""
    make_repository(repo := str(folder / "shop"))
    servers = {
        "git": {"command": sys.executable, "args": ["-m", "mcp_server_git", "--repository", repo]},
        "time": {"command": sys.executable, "args": ["-m", "mcp_server_time", "--local-timezone", "UTC"]},
    }
    (file := folder / "mcp.json").write_text(json.dumps({"mcpServers": servers}))
    return await one_by_one(servers, repo), await as_one_script(file, repo)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        (expected, direct), (answer, scripted, declarations) = asyncio.run(compare(Path(scratch)))
    print(
        f"{declarations}\n\none by one: {expected}\none script: {answer}\n\n{'':20}{'one by one':>12}{'one script':>12}"
    )
    for name in direct:
        print(f"{name:20}{direct[name]:12,}{scripted[name]:12,}")
