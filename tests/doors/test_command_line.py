import json
import os
import pty
import subprocess
from pathlib import Path

import pytest

from sandpool.cli import main
from sandpool.pool.processes import clean_process
from tests.drivers import SANDPOOL, SPIN, cli


def out(*arguments, **options):
    done = cli(*arguments, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode()


def refusal(*arguments, **options):
    done = cli(*arguments, **options)
    assert (done.returncode, done.stdout, b"Traceback" in done.stderr) == (2, b"", False), done.stderr
    return done.stderr.decode()


@pytest.fixture
def quick_refusal(monkeypatch, capfd):
    """Like `refusal`, but in this process, which saves starting Python for each row of a table."""

    def run(*arguments):
        try:
            status = main(list(map(os.fspath, arguments)))
        except SystemExit as ended:
            status = ended.code
        shown, said = capfd.readouterr()
        assert (status, shown) == (2, ""), said
        return said

    monkeypatch.setattr(clean_process, "start_early", lambda: None)  # Only an exit would end that process.
    with Path(os.devnull).open() as nothing:
        monkeypatch.setattr("sys.stdin", nothing)
        yield run


def test_piped_input_works_as_jq_users_expect():
    assert out("derive", "--jq", ".name", stdin=b'\xef\xbb\xbf{"name": "\xc3\xa9"}') == '"é"\n'
    assert out("derive", "-rs", "--jq", "add + $end", "--arg", "end=!=", stdin=b'"a" "b"') == "ab!=\n"


def test_a_json_argument_keeps_its_digits():
    numbers = "[1.10,1234567890.12345678901]"
    assert out("derive", "--jq", "$x", "--argjson", f"x={numbers}") == numbers + "\n"


def test_piped_input_is_no_source_when_empty_declined_or_another_is_named(tmp_path):
    (tmp_path / "a.txt").write_text("a")
    assert out("derive", "--js", "sources") == "[]\n"
    assert out("derive", "--js", "sources", "--no-stdin", stdin=b"x") == "[]\n"
    assert out("derive", "log=a.txt", "--js", "sources", "more=a.txt", stdin=b"x", cwd=tmp_path) == '["log","more"]\n'


def test_a_script_file_runs_over_a_csv_in_the_c_locale(tmp_path):
    code = "\ufeffimport csv, statistics, sys\r\n"
    code += "'é' + str(statistics.mean(int(r['n']) for r in csv.DictReader(sys.stdin)))"
    (tmp_path / "my script.py").write_bytes(code.encode())
    (tmp_path / "données.csv").write_bytes('\ufeffn,name\r\n1,"a,é"\r\n\r\n2,c'.encode())
    assert out("derive", "--file", "my script.py", "données.csv", cwd=tmp_path, env={"LC_ALL": "C"}) == "é1.5\n"


@pytest.mark.parametrize(("encoding", "place"), [("cp1252", "offset 6, line 2"), ("utf-16", "offset 0, line 1")])
def test_a_file_that_is_not_utf8_names_the_file_the_place_and_the_flag(tmp_path, encoding, place):
    (path := tmp_path / "saved.txt").write_bytes("ok\ncafé".encode(encoding))
    said = refusal("derive", "--js", "readLines()", path)
    assert all(part in said for part in ("saved.txt", place, "--encoding"))
    assert out("derive", "--js", "readLines()", path, "--encoding", encoding) == '["ok","café"]\n'


def test_the_exit_status_says_what_happened():
    failed = cli("derive", "--js", "console.log('before'); null.x")
    assert (failed.returncode, failed.stdout, b"script.js:1" in failed.stderr) == (1, b"before\n", True)
    assert cli("derive", "--js", SPIN["javascript"], "--timeout-ms", "20").returncode == 124
    failed = cli("derive", "--jq", 'error("boom")')
    assert (failed.returncode, failed.stderr.count(b"boom")) == (1, 1)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ([], "--js"),
        (["--js", "1", "absent.txt"], "absent.txt"),
        (["--js", "1", "."], "folder"),
        (["--js", "1", "a", "b"], "own alias"),
        (["--js", "1", "a=-", "b=-"], "only once"),
        (["--js", "1", "--enable", "jq"], "not enabled"),
        (["--js", "1", "-r"], "no flags"),
        (["--jq", "$n", "--argjson", "n", "3", "a.json"], "NAME=VALUE"),
        (["--js", "1", "--arg", "name"], "NAME=VALUE"),
        (["--js", "1", "--argjson", "n={"], "--argjson n"),
        (["--js", "1", "--timeout-ms", "soon"], "--timeout-ms"),
        (["--js", "1", "--network", "on"], "off"),
        (["--js", "1", "--max-input-bytes", "1KiB", "/dev/zero"], "--max-input-bytes"),
        (["--file", "script.txt"], "--language"),
        (["--file", "/dev/zero", "--language", "js"], "--max-script-bytes"),
    ],
)
def test_bad_usage_names_the_cause(quick_refusal, arguments, said):
    assert said in quick_refusal("derive", *arguments)


def test_json_and_rows_and_deriving_from_the_users_vault(tmp_path):
    env = {"XDG_DATA_HOME": str(tmp_path)}
    assert (
        json.loads(out("derive", "--js", "1", "--format", "json", env=env))["persistence"]["status"] == "not_persisted"
    )
    assert not list(tmp_path.iterdir())
    stored = json.loads(out("store", "-", "--format", "json", stdin=b"a\nb\n", env=env))["outputId"]
    rows = out("derive", "--js", "readLines('old').length", f"old={stored}", "--format", "rows", env=env)
    assert rows.startswith("derive|success|lang=javascript|raw=ffout_")
    assert ">|2\n" in rows


def test_a_script_cannot_send_escapes_to_a_terminal():
    code = "writeText('\\x1b[2Jout'); throw new Error('\\x1b]0;title\\x07')"
    assert cli("derive", "--js", code).stdout == b"\x1b[2Jout"
    screen, terminal = pty.openpty()
    subprocess.run([*SANDPOOL, "derive", "--js", code], stdin=terminal, stdout=terminal, stderr=terminal, check=False)
    shown = os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert b"\\x1b[2Jout" in shown
    assert b"\x1b" not in shown.rpartition(b"\x1b[K")[2]  # what clears the note of a first compile is ours


def test_settings_come_from_flags_then_variables_then_the_named_file(tmp_path):
    toml = "\ufeffworkers = 3\r\nmax-queue = 4\r\n[limits]\r\ntimeout_ms = 5\r\n[max_limits]\r\ntimeout_ms = 9"
    (tmp_path / "sandpool.toml").write_text(toml, encoding="utf-8")
    env = {"SANDPOOL_WORKERS": "6", "SANDPOOL_MAX_QUEUE": "7"}
    report = json.loads(out("status", "--json", "--config", "sandpool.toml", "--workers", "8", env=env, cwd=tmp_path))
    assert (report["pool"]["workers"], report["pool"]["maxQueue"]) == (8, 7)
    assert (report["limits"]["timeoutMs"], report["maxLimits"]["timeoutMs"]) == (5, 9)
    assert json.loads(out("status", "--json", cwd=tmp_path))["limits"]["timeoutMs"] == 5000


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"wrokers = 1", "'wrokers' is not a setting"),
        (b"workers = 'many'", "whole number"),
        (b"a = " + b"[" * 100_000, "not valid TOML"),
        (b"#" * (2 << 20), "larger than"),
        (b"workers =", "not valid TOML"),
        ("workers = 1".encode("utf-16"), "not UTF-8"),
        (b"vault = 'v'\nvault_policy = 'threshold-exact'", "loses failures"),
    ],
    ids=range(7),
)
def test_a_bad_settings_file_names_the_cause(quick_refusal, tmp_path, content, said):
    (tmp_path / "bad.toml").write_bytes(content)
    assert said in quick_refusal("status", "--config", tmp_path / "bad.toml")


def test_status_says_what_is_available():
    assert "disabled" in out("status")
    assert "available (jq-wasm" in out("status", env={"SANDPOOL_ENABLE": "jq"})


def test_the_encoding_of_the_data_does_not_change_the_script_or_override_a_bom(tmp_path):
    (tmp_path / "f.js").write_bytes("readText() === 'José'".encode())
    flags = ("derive", "--file", "f.js", "--encoding", "cp1252")
    assert out(*flags, stdin="José".encode("cp1252"), cwd=tmp_path) == "true\n"
    for encoding in ("utf-8-sig", "utf-16"):
        assert "byte order mark" in refusal(*flags, stdin="José".encode(encoding), cwd=tmp_path)
    assert "mark of UTF-8" in refusal("derive", "--js", "1", "--encoding", "utf-16", stdin="a".encode("utf-8-sig"))
    (tmp_path / "f.js").write_bytes("1".encode("utf-16"))
    assert "save it as UTF-8" in refusal(*flags, cwd=tmp_path)


def test_a_file_whose_name_reads_as_an_alias_is_not_mistaken_for_another(tmp_path):
    for name in ("dt=2024", "2024"):
        (tmp_path / name).write_text(name)
    assert "./dt=2024" in refusal("derive", "--js", "1", "dt=2024", cwd=tmp_path)
    assert out("derive", "--js", "readText()", "./dt=2024", cwd=tmp_path) == "dt=2024\n"


def test_a_full_disk_on_stdout_is_one_line_and_not_the_scripts_fault():
    with Path("/dev/full").open("wb") as full:
        done = subprocess.run([*SANDPOOL, "derive", "--js", "1"], input=b"", stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (2, b"sandpool: [Errno 28] No space left on device\n")


def test_a_seed_and_a_time_decide_what_a_script_sees():
    script = ("derive", "--js", "[Math.random(), new Date().toISOString().slice(0, 13)]")
    first, again, other = (out(*script, "--seed", seed, "--now", "2030-01-02T10:00:00+01:00") for seed in "778")
    assert first == again != other
    assert "2030-01-02T09" in first
    assert "--now is 'noon'" in refusal(*script, "--now", "noon")


def test_the_bound_on_sessions_is_also_a_variable():
    status = json.loads(out("status", "--json", env={"SANDPOOL_MAX_SESSION_BYTES": "2MiB"}))
    assert status["pool"]["maxSessionBytes"] == 2 << 20
