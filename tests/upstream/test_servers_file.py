"""The file of MCP servers: how it is read, and that neither it nor its secrets reach a script or a log."""

import json
import logging
import os
import shutil

import pytest

from sandpool import Output, Pool, RejectedError, mcp_tools
from sandpool.upstream.config import servers_file
from sandpool.vault import Vault
from tests.upstream.entries import TOKEN, living, outcome, plain, write


def read(path):
    with servers_file(path) as file:
        return file


def test_the_file_is_read_as_editors_and_clients_save_it(tmp_path, monkeypatch):
    monkeypatch.setenv("WHO", "Zoë")
    env = {"PORT": 80, "ON": True, "NONE": None, "A": "${WHO}", "B": "${env:WHO}", "C": "${NOT_SET_ANYWHERE:-é}"}
    entry = {"type": "stdio", "command": "./run", "args": ["${workspaceFolder}", "${A}", 5], "env": env, "cwd": None}
    text = json.dumps({"mcpServers": {"one": entry | {"autoApprove": []}}}, indent=2, ensure_ascii=False)
    (path := tmp_path / ".vscode/mcp.json").parent.mkdir()
    windows = f"\n{text}\n\n".replace("\n", "\r\n")
    for data in (
        text.encode(),
        windows.encode("utf-8-sig"),
        windows.encode("utf-16"),
        text.replace("mcpS", "s").encode(),
    ):
        path.write_bytes(data)
        (found,) = read(path).entries
        assert (found.command, found.problem) == (("./run", str(tmp_path), "${A}", "5"), None)
        assert found.env == {"PORT": "80", "ON": "true", "A": "Zoë", "B": "Zoë", "C": "é"}


def test_a_file_that_cannot_be_read_is_refused_with_the_cause_and_none_of_its_text(tmp_path):
    causes = {
        b'{"mcpServers": {"hush": {},\n}}': "not valid JSON.*line [12]",
        b"": "not valid JSON",
        b'{"hush": "\xe9"}': "not UTF-8",
        b'{"hush": {"command": "x"}}': "no object called mcpServers",
        b'["hush"]': "no object called mcpServers",
        b"[" * 100_000: "not valid JSON",
    }
    for data, cause in causes.items():
        (tmp_path / "mcp.json").write_bytes(data)
        with pytest.raises(RejectedError, match=cause) as raised:
            read(tmp_path / "mcp.json")
        assert "hush" not in str(raised.value)
    for path, cause in {tmp_path / "absent": "No such file", tmp_path: "Is a directory"}.items():
        with pytest.raises(RejectedError, match=cause):
            read(path)


def test_secrets_are_told_from_settings(tmp_path):
    random = "x9Kq27LmZp41Vb8sTt03"
    secrets = [
        ({"env": {"DB_PASSWORD": "hunter2"}}, "hunter2"),
        ({"env": {"apiKey": 'a"b\\c/d é'}}, json.dumps('a"b\\c/d é')),
        ({"env": {"UNUSUAL": f"sk-{random}"}}, f"sk-{random}"),
        ({"env": {"HEADERS": '{"Authorization": "Bearer letmein"}'}}, "letmein"),
        ({"env": {"DATABASE_URL": "postgres://me:p%40ssword@db/app"}}, "p@ssword"),
        ({"env": {"PRIVATE_KEY": f"-----BEGIN-----\n{'A' * 40}\n-----END-----"}}, "A" * 40),
        ({"headers": {"X-Custom": "open sesame"}}, "open%20sesame"),
        ({"headers": {"Authorization": "Bearer letmein"}}, "letmein"),
        ({"url": f"https://example.com/{random}/mcp"}, random),
        ({"args": ["--api-key", "letmein"]}, "letmein"),
        ({"args": ["--token=letmein"]}, "letmein"),
        ({"args": ["--header", "Authorization: Bearer letmein"]}, "letmein"),
    ]
    for entry, text in secrets:
        assert read(write(tmp_path, one=entry)).secrets.found_in(f"({text})"), entry
    env = {
        "TZ": "Europe/London",
        "NODE_ENV": "production",
        "GIT_AUTHOR_NAME": "Somebody",
        "AUTH_MODE": "oauth2-pkce",
        "MAX_TOKENS": "1000000",
        "TEAM_ID": random,
        "CREDENTIALS": str(tmp_path / random),
        "DATABASE_URL": "postgres://postgres:postgres@db/app",
    }
    entry = {"env": env, "headers": {"Accept": "text/plain"}, "args": ["--repository", "project"]}
    assert not read(write(tmp_path, one=entry)).secrets.found_in(json.dumps(entry))


def test_a_server_has_its_environment_and_no_script_or_log_learns_a_secret(pool, tmp_path, caplog, monkeypatch):
    monkeypatch.setenv("OWNERS_OWN", "private")
    caplog.set_level(logging.DEBUG)
    file = write(tmp_path, box=plain("boastful", "noisy", env={"API_TOKEN": TOKEN, "TZ": "Europe/London"}))
    expected = {
        "variable({name: 'TZ'})": "it is Europe/London",
        "variable({name: 'OWNERS_OWN'})": "it is None",
        "variable({name: 'TZ', fail: true})": "ToolError: it is [TZ of box]",
        "variable({name: 'API_TOKEN'})": "withheld, because it holds a secret (API_TOKEN of box)",
        "variable({name: 'API_TOKEN', fail: true})": "ToolError: it is [API_TOKEN of box]",
        f"reply({{content: [], structuredContent: {{deep: [{{'{TOKEN}': 1}}]}}}})": "withheld",
        "refuse()": "failed refuse: no entry with [API_TOKEN of box]",
        "die()": "it exited with status 3",
    }
    with mcp_tools(file, allow="*") as tools:
        for call, part in expected.items():
            assert part in (found := outcome(pool, tools, f"tools.box.{call}"))
            assert "Secret" not in found
        assert "logs in with [API_TOKEN of box]" in pool.describe("javascript", tools=tools)
    assert "'TZ': '[TZ of box]'" in caplog.text
    assert "Secret" not in caplog.text


def test_no_script_can_read_the_file_under_any_name(pool, tmp_path):
    def check_refused(path, why="holds secrets"):
        for given in ({"sources": {"input": path}}, {"files": {"any": path}}):
            with pytest.raises(RejectedError, match=why):
                pool.run("javascript", "1", **given)

    file, link, hard, copy, other = write(tmp_path, box=plain()), *(tmp_path / name for name in "lhco")
    link.symlink_to(file)
    hard.hardlink_to(file)
    shutil.copy(file, copy)
    other.write_text("x" * file.stat().st_size)
    with pool.session("python", files={"early": file}) as session, mcp_tools(link, allow="*"):
        assert "holds secrets" in session.run("open('early').read()").failure.message
        for path in (file, link, hard, copy):
            check_refused(path)
        check_refused(tmp_path / f"/proc/{living(tmp_path)[0].pid}/environ", "/proc")
        assert pool.run("javascript", "1", sources={"input": other}, files={"any": other}).value == 1

        hard.write_text("edited in place")
        other.replace(file)  # This is how an editor saves.
        for path in (file, link, hard):
            check_refused(path)


def test_the_file_reaches_no_script_through_a_package_or_the_vault(tmp_path):
    file = write(tmp_path, box=plain())
    (package := tmp_path / "lib").mkdir()
    (package / "index.js").write_text("module.exports = 1")
    os.link(file, package / "data.json")
    with Vault(tmp_path / "vault") as vault:
        stored = [vault.store(data).output_id for data in (file.read_bytes(), f"grep found {TOKEN}".encode())]
    with mcp_tools(file, allow="*"):
        with pytest.raises(RejectedError, match=r"data\.json.*holds secrets"):
            Pool("jq", packages={"jq": [package]})
        with Pool("javascript", vault=tmp_path / "vault") as pool:
            for output_id in stored:
                with pytest.raises(RejectedError, match="holds secrets"):
                    pool.run("javascript", "1", files={"any": Output(output_id)})
    with (
        Pool("javascript", packages={"javascript": [package]}),
        pytest.raises(RejectedError, match=r"data\.json.*holds secrets"),
        mcp_tools(file, allow="*"),
    ):
        pass
    with mcp_tools(file, allow="*") as tools:
        assert tools, "a pool that has closed does not count"
