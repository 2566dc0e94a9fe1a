"""How `sandpool mcp` starts and ends."""

import json
import os
import signal
import subprocess
import sys

import psutil
import pytest

from tests.drivers import SANDPOOL, SPIN, cli, eventually, gone
from tests.mcp_door.agents import connect, output_id

HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}


def test_only_what_the_owner_gave_is_offered_and_a_named_vault_outlasts_the_server(tmp_path):
    vault = tmp_path / "vault"
    with connect("--enable", "js", "--vault", vault, errors=tmp_path / "stderr", mode="legacy") as agent:
        derive = agent.tools()["derive"]
        assert derive.input_schema["properties"]["language"]["enum"] == ["javascript", "typescript"]
        assert not any(word in derive.model_dump_json() for word in ("python", "jq", '"path"'))
        assert "f|not_enabled|" in agent.fail("derive", language="python", code="1")
        assert "--root" in agent.fail("derive", language="javascript", code="1", sources=[{"path": "stderr"}])
        stored = output_id(agent.call("derive", language="javascript", code="console.log(6 * 7) // the script's text"))
    assert cli("retrieve", stored, "--vault", vault).stdout == b"42\n"
    assert not any(b"the script's text" in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())


def test_with_no_language_the_owner_and_the_model_are_both_told(tmp_path):
    with connect(errors=tmp_path / "stderr") as agent:
        assert "--enable" in agent.tools()["derive"].description
        assert "f|not_enabled|" in agent.fail("derive", language="javascript", code="1")
        assert "execution=disabled" in agent.call("status")
    assert "--enable" in (tmp_path / "stderr").read_text()


@pytest.mark.parametrize("ending", [None, signal.SIGTERM], ids=["end of input", "SIGTERM"])
def test_ending_in_the_middle_of_a_job_leaves_no_process_and_no_vault(tmp_path, ending):
    """Over bare pipes, since the SDK's client would kill a server that lingered, and hide the fault."""

    def send(method, params, **more):
        server.stdin.write(json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}) + "\n")
        server.stdin.flush()

    def ask(method, params):
        send(method, params, id=os.urandom(8).hex())
        return server.stdout.readline()

    command = [*SANDPOOL, "mcp", "--enable", "js", "--timeout-ms", "600000"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, **pipes, text=True, env={**os.environ, "TMPDIR": str(tmp_path)}) as server:
        try:
            assert json.loads(ask("initialize", HELLO))["result"]["serverInfo"]["name"] == "sandpool"
            assert eventually(psutil.Process(server.pid).children), "the engine starts before any call"
            send("notifications/initialized", {})
            send("tools/call", {"name": "derive", "arguments": {"language": "js", "code": SPIN["javascript"]}}, id=1)
            eventually(lambda: "running=1" in ask("tools/call", {"name": "status"}))
            family = psutil.Process(server.pid).children(recursive=True)
            assert any(tmp_path.iterdir())
            if ending:
                server.send_signal(ending)
            else:
                server.stdin.close()
            assert server.wait(30) == -(ending or 0)
        finally:
            server.kill()
        assert server.stderr.read() == ""
    eventually(lambda: all(map(gone, family)))
    assert not any(tmp_path.iterdir())


def test_without_the_extra_it_says_how_to_install_it():
    code = "import sys; sys.modules['mcp'] = None; from sandpool.cli import main; sys.exit(main(['mcp']))"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert 'pip install ".[mcp]"' in done.stderr
