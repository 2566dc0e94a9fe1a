import base64
import json
import subprocess
from pathlib import Path

import pytest

from sandpool.vault import Vault
from tests.vault.command_line import COMMAND, environment, on_a_terminal, sandpool
from tests.vault.tampering import run_sql

AWKWARD = b"\xef\xbb\xbfcaf\xc3\xa9\r\n\r\n\x1b[2Jbad \xff byte"


def test_a_stored_file_or_pipe_is_retrieved_exactly(vault: Vault, tmp_path: Path) -> None:
    (path := tmp_path / "ein Bericht für 你.log").write_bytes(AWKWARD)
    for stored in (sandpool(vault.directory, "store", path), sandpool(vault.directory, "store", "-", input=AWKWARD)):
        assert b"not UTF-8" in stored.stderr
        assert sandpool(vault.directory, "retrieve", stored.stdout.decode().strip()).stdout == AWKWARD


def test_json_answers_have_the_contracts_shapes(vault: Vault) -> None:
    def answer(*arguments: str) -> object:
        return json.loads(sandpool(vault.directory, *arguments, "--format", "json", input=b"a\ncaf\xc3\xa9\n").stdout)

    stored = answer("store", "-")
    named = {"outputId": (output_id := vault.list()[0].output_id)}
    assert stored == named | {"persistence": {"status": "vaulted", "recoverability": "exact"}}
    lines = {"stream": "stdout", "firstLine": 2, "lastLine": 2, "totalLines": 2, "text": "café\n"}
    assert answer("retrieve", output_id, "--lines", "2") == named | lines
    hit = named | {"stream": "stdout", "line": 2, "text": "café"}
    assert answer("search", "CAFÉ") == {"query": "CAFÉ", "hits": [hit], "more": False}


def test_json_gives_bytes_that_are_not_text_as_base64(vault: Vault) -> None:
    done = sandpool(vault.directory, "retrieve", vault.store(AWKWARD).output_id, "--format", "json")
    assert base64.b64decode(json.loads(done.stdout)["textBase64"]) == AWKWARD


def test_stored_text_cannot_act_on_a_terminal(vault: Vault) -> None:
    for command in (("retrieve", vault.store(AWKWARD).output_id), ("search", "bad")):
        shown = on_a_terminal(vault.directory, *command)
        assert r"\x1b[2Jbad" in shown and "\x1b" not in shown and "not UTF-8" in shown


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["store", "."], b"Is a directory"),
        (["store", "missing.log"], b"No such file"),
        (["store", "-", "--vault-policy", "threshold-exact"], b"loses failures"),
        (["vault", "prune", "--older-than", "30"], b"such as 90s"),
    ],
)
def test_bad_input_exits_2_and_names_the_cause(vault: Vault, arguments: list[str], advice: bytes) -> None:
    done = sandpool(vault.directory, *arguments)
    assert (done.returncode, done.stdout, advice in done.stderr) == (2, b"", True)


def test_a_failure_is_told_in_rows_when_rows_were_asked_for(vault: Vault) -> None:
    done = sandpool(vault.directory, "retrieve", "ffout_" + "0" * 24, "--format", "rows")
    assert done.returncode == 2
    assert done.stdout.startswith(b"retrieve|unavailable\nf|unknown_output|")


def test_an_endless_pipe_is_refused_at_the_limit_and_nothing_is_stored(vault: Vault) -> None:
    with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as endless:
        done = subprocess.run(
            [*COMMAND, "store", "-", "--max-vault-bytes", "1MiB"],
            env=environment(vault.directory),
            stdin=endless.stdout,
            capture_output=True,
        )
    assert (done.returncode, b"--max-vault-bytes" in done.stderr, vault.list()) == (2, True, ())


def test_the_vault_can_be_listed_checked_mended_and_emptied(vault: Vault) -> None:
    def run(*arguments: str) -> subprocess.CompletedProcess[bytes]:
        return sandpool(vault.directory, "vault", *arguments)

    first, second = vault.store("first output").output_id, vault.store("second", exit_code=3).output_id
    assert [line.split()[0] for line in run("list").stdout.decode().splitlines()] == ["OUTPUT", second, first]
    run_sql(vault.directory, "INSERT INTO trigrams (trigrams) VALUES ('delete-all')")
    assert [run(action).returncode for action in ("verify", "reindex", "verify")] == [1, 0, 0]
    assert run("forget", first).stdout == b"Forgot 1 record.\n"
    assert json.loads(run("stats", "--format", "json").stdout)["rawBytes"] == 6
    assert json.loads(run("prune", "--older-than", "0s", "--format", "json").stdout) == {"forgotten": 1}


def test_without_a_named_vault_the_users_data_directory_is_used(tmp_path: Path) -> None:
    home = environment(tmp_path) | {"SANDPOOL_VAULT": "", "HOME": str(tmp_path), "XDG_DATA_HOME": str(tmp_path)}
    assert sandpool(tmp_path, "store", "-", input=b"text", env=home).returncode == 0
    assert list(tmp_path.glob("**/sandpool/vault/vault.sqlite3"))
