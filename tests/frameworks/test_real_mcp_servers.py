"""One script uses the git and time servers from PyPI, through `sandpool mcp --upstream` and the SDK's client."""

import asyncio
import subprocess

from examples.mcp_code_mode import compare


def test_one_script_gives_the_answer_of_many_calls_in_far_fewer_bytes(tmp_path):
    (expected, direct), (answer, scripted, declarations) = asyncio.run(compare(tmp_path))

    log = ["git", "-C", tmp_path / "shop", "log", "-S", "TODO", "--format=%h %at", "--abbrev=7"]
    commits = map(str.split, subprocess.check_output(log, text=True).splitlines())
    minutes = {commit: int(seconds) // 60 + 9 * 60 for commit, seconds in commits}
    assert answer == expected == [[commit, f"{n // 60 % 24:02}:{n % 60:02}"] for commit, n in minutes.items()]
    assert (len(answer), direct["calls"], scripted["calls"]) == (4, 45, 2)
    assert "revision: string" in declarations
    assert scripted["results"] * 20 < direct["results"]
