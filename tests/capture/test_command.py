import json
import os
import resource
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest

from sandpool.vault import Vault
from tests.vault.command_line import COMMAND, environment, on_a_terminal, sandpool


@pytest.fixture
def vault(tmp_path: Path) -> Iterator[Vault]:
    with Vault(tmp_path / "vault") as opened:
        yield opened


def capture(vault: Vault, script: str, *options: str) -> tuple[int, list[str]]:
    done = sandpool(vault.directory, "capture", *options, "--", "sh", "-c", script)
    return done.returncode, done.stdout.decode().splitlines()


def only_output(vault: Vault, stream: str = "stdout") -> bytes:
    (record,) = vault.list()
    return vault.retrieve(record.output_id, stream).data


def test_a_command_is_stored_shown_as_rows_and_gives_its_status(vault: Vault) -> None:
    status, rows = capture(vault, "echo 'tests: 4 failed, 108 passed, (112)'; exit 3")
    (record,) = vault.list()
    assert (status, record.exit_code, record.producer) == (3, 3, "capture:sh")
    assert rows == [
        f"capture|failed|exit=3|parser=test-output|raw={record.output_id}",
        *("s|4 failed, 108 passed", "p|stdout:1-1", ">|tests: 4 failed, 108 passed, (112)"),
        f"rec|vault|{record.output_id}|stdout|1-1",
    ]


def test_arguments_and_input_reach_the_command_untouched(vault: Vault) -> None:
    arguments = ["--", "--format", "$HOME; *", "é"]
    sandpool(vault.directory, "capture", "--", "sh", "-c", 'printf "%s\\n" "$@"; cat', "sh", *arguments, input=b"in")
    assert only_output(vault).decode().split("\n") == [*arguments, "in"]


def test_both_streams_are_stored_exactly_however_full_their_pipes(vault: Vault) -> None:
    _, rows = capture(vault, r"seq 50000 >&2; seq 50000; printf '\377'", "--max-row-bytes", "500")
    numbers = "".join(f"{n}\n" for n in range(1, 50_001)).encode()
    assert (only_output(vault), only_output(vault, "stderr")) == (numbers + b"\xff", numbers)
    assert rows[1].startswith("w|stdout is not UTF-8") and rows[-1].endswith("|combined|1-100001")
    assert sum(len(row.encode()) + 1 for row in rows) <= 500


def test_a_line_that_is_shown_only_in_part_is_counted_as_cut(vault: Vault) -> None:
    assert capture(vault, "printf %03000d 0")[1][-2] == "omit|stdout|1 cut short"


@pytest.mark.parametrize(("program", "status"), [("no-such-program", 127), ("/", 126)])
def test_a_command_that_cannot_start_says_why(vault: Vault, program: str, status: int) -> None:
    done = sandpool(vault.directory, "capture", "--", program, env=environment(vault.directory) | {"PATH": "/bin"})
    assert (done.returncode, vault.list()) == (status, ())
    assert f"\nf|command_not_started|cannot run '{program}'" in done.stdout.decode()


def test_output_written_before_a_kill_is_stored(vault: Vault) -> None:
    status, rows = capture(vault, "echo so far; kill -KILL $$")
    assert (status, only_output(vault)) == (137, b"so far\n")
    assert rows[0].startswith("capture|failed|exit=137|signal=SIGKILL|")


@pytest.mark.parametrize(
    ("number", "to_group"), [(signal.SIGINT, True), (signal.SIGINT, False), (signal.SIGTERM, False)]
)
def test_an_interrupt_ends_the_command_and_its_output_is_stored(
    vault: Vault, tmp_path: Path, number: int, to_group: bool
) -> None:
    os.mkfifo(ready := tmp_path / "ready")
    with subprocess.Popen(
        [*COMMAND, "capture", "--", "sh", "-c", 'echo so far; : > "$0"; exec sleep 60', ready],
        env=environment(vault.directory),
        stdout=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background shell job inherits it ignored
    ) as process:
        ready.read_bytes()
        (os.killpg if to_group else os.kill)(process.pid, number)
        assert b">|so far\n" in process.communicate()[0]
    assert (process.returncode, only_output(vault)) == (128 + number, b"so far\n")


def test_a_daemon_left_behind_does_not_hang_capture(vault: Vault) -> None:
    status, rows = capture(vault, "sleep 60 & echo $!")
    os.kill(int(only_output(vault)), signal.SIGKILL)
    assert status == 0 and "still runs" in rows[1]


def test_output_past_the_quota_is_shown_but_no_part_is_stored(vault: Vault) -> None:
    status, rows = capture(vault, "seq 100000; exit 5", "--max-vault-bytes", "100k")
    assert (status, rows[0], vault.list()) == (5, "capture|failed|exit=5|parser=generic", ())
    assert rows[1].startswith("f|quota_exceeded|") and ">|100000" in rows


def test_output_that_the_disk_refuses_is_shown_but_no_part_is_stored(vault: Vault) -> None:
    def small_files() -> None:
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    done = sandpool(vault.directory, "capture", "--format", "json", "--", "seq", "100000", preexec_fn=small_files)
    answer = json.loads(done.stdout)
    assert (done.returncode, answer["failure"]["kind"], vault.list()) == (0, "storage_failure", ())
    assert (answer["persistence"]["status"], answer["lines"][-1]["text"]) == ("not_persisted", "100000")


def test_the_command_runs_even_when_the_vault_cannot_be_opened(vault: Vault) -> None:
    status, rows = capture(vault, "echo ran; exit 4", "--vault", os.devnull)
    assert status == 4 and rows[1].startswith("f|io_error|") and rows[-1] == ">|ran"


def test_a_bad_setting_stops_the_command_from_running(vault: Vault, tmp_path: Path) -> None:
    done = sandpool(vault.directory, "capture", "--vault-policy", "none", "--", "touch", tmp_path / "ran")
    assert (done.returncode, (tmp_path / "ran").exists()) == (2, False)


def test_hybrid_keeps_a_small_verification_but_not_small_talk(vault: Vault) -> None:
    assert capture(vault, "echo hello", "--vault-policy", "hybrid")[1][-1].startswith("rec|metadata_only|")
    assert capture(vault, "echo hello # verify", "--vault-policy", "hybrid")[1][-1].startswith("rec|vault|")


def test_a_terminal_gets_harmless_prose(vault: Vault) -> None:
    shown = on_a_terminal(vault.directory, "capture", "--", "printf", r"\033]0;title\007hello")
    assert "The command exited with status 0." in shown and r"\x1b]0;title\x07hello" in shown and "\x1b" not in shown


def test_only_the_command_line_can_reach_the_code_that_starts_a_process() -> None:
    package = Path(str(sys.modules["sandpool"].__file__)).parent
    users = {file for file in package.rglob("*.py") if "sandpool.capture" in file.read_text(encoding="utf-8")}
    outside = {str(file.relative_to(package)) for file in users if file.parent.name != "capture"}
    assert outside == {"cli/capture.py"}
