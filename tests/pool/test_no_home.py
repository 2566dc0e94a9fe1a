"""A user id with no HOME and no entry in the password file, as in a container that is started with --user."""

import json
import os
import subprocess
import sys

import pytest

START = """
import pwd, sys
pwd.getpwuid = {}.__getitem__
from sandpool.cli import main
sys.exit(main())
"""
OUTPUT_ID = "ffout_" + "0" * 24


@pytest.fixture
def homeless(tmp_path):
    """Runs a command in an empty folder, and checks that it leaves nothing there, such as a folder named ~."""

    def run(*arguments, stdin="", **variables):
        env = {name: value for name, value in os.environ.items() if not name.startswith(("HOME", "XDG_", "SANDPOOL_"))}
        command = [sys.executable, "-c", START, *map(str, arguments)]
        return subprocess.run(command, input=stdin, capture_output=True, text=True, env=env | variables, cwd=empty)

    (empty := tmp_path / "empty").mkdir()
    yield run
    assert list(empty.iterdir()) == []


def test_a_job_runs_uncached_and_reads_a_file_under_the_root(homeless, tmp_path):
    (tmp_path / "n.json").write_text("21")
    request = {"operation": {"language": "jq", "code": ". * 2"}, "sources": [{"path": "n.json"}]}
    done = homeless("serve", "--enable", "jq", "--root", tmp_path, stdin=json.dumps(request) + "\n")
    assert (done.returncode, done.stderr) == (0, "")
    assert json.loads(done.stdout)["stdout"] == "42\n"


@pytest.mark.parametrize(
    "command",
    ["vault list", "store -", "search x", f"retrieve {OUTPUT_ID}", "capture -- true", f"derive --jq . {OUTPUT_ID}"],
)
def test_a_command_that_needs_the_default_vault_asks_for_a_folder(homeless, command):
    done = homeless(*command.split())
    assert done.returncode == 2
    assert done.stderr.startswith("sandpool: this user has no home folder to keep a vault in; name one with --vault")


def test_a_tilde_in_a_setting_is_refused_by_name(homeless):
    done = homeless("vault", "list", SANDPOOL_VAULT="~/vault")
    assert done.returncode == 2
    assert done.stderr.startswith("sandpool: SANDPOOL_VAULT is '~/vault'; it must be a path without ~")
