import re
import tracemalloc
from pathlib import Path

import pytest

from bench.rows import OUTPUTS, Case, cases
from sandpool.capture.picks import Picks, pick
from sandpool.capture.sample import Sample
from sandpool.vault import Vault
from tests.rows.test_rows import quoted


@pytest.fixture(scope="module")
def folder(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return tmp_path_factory.mktemp("vault")


@pytest.fixture(scope="module")
def real(folder: Path) -> list[Case]:
    return list(cases(folder))


def picked(data: bytes, *, failed: bool = True, block: int = 1 << 16) -> Picks:
    sample = Sample()
    for at in range(0, len(data), block):
        sample.feed(data[at : at + block])
    sample.feed(b"", last=True)
    return pick({"stdout": sample}, failed)


def texts(picks: Picks) -> list[str]:
    return [line.text for line in picks.essential["stdout"]]


def test_rows_of_real_outputs_show_every_fact_in_a_quarter_fewer_bytes_than_prose(real: list[Case]) -> None:
    assert len(real) >= 14 and sum(len(case.facts) for case in real) >= 50
    assert [fact for case in real for fact in case.missing(case.views()["rows"])] == []
    rows, prose = (sum(len(case.views()[name].encode()) for case in real) for name in ("rows", "prose"))
    assert rows <= 0.75 * prose


def test_rows_of_real_outputs_quote_the_lines_that_their_recovery_row_leads_to(real: list[Case], folder: Path) -> None:
    with Vault(folder) as vault:
        for case in real:
            first, *middle, last = (rows := case.views()["rows"]).splitlines()
            assert re.fullmatch(r"capture\|(success|failed)\|exit=\d+\|parser=[a-z-]+\|raw=ffout_[0-9a-f]{24}", first)
            assert {row.split("|")[0] for row in middle} <= {"s", "p", ">", "omit"}
            tag, where, output_id, stream, lines = last.split("|")
            assert (tag, where, vault.retrieve(output_id, stream, lines).text) == ("rec", "vault", case.raw)
            for (name, number), text in quoted(rows).items():
                assert vault.retrieve(output_id, name, str(number)).text == text + "\n"


def test_each_runners_summary_is_read(real: list[Case]) -> None:
    assert {case.name: case.recording.picks.summary for case in real if case.recording.picks.parser != "generic"} == {
        "pytest-failing": "4 failed, 369 passed",
        "pytest-passing": "12 passed",
        "pytest-collection": "1 error",
        "node-tap": "2 failed, 24 passed",
        "node-spec": "2 failed, 24 passed",
        "jest-failing": "2 failed, 18 passed",
        "jest-passing": "17 passed",
        "go-verbose": "1 failed, 1 package failed, 1 passed",
        "go-panic": "2 failed, 2 packages failed",
        "cargo-failing": "2 failed, 30 passed",
    }


@pytest.mark.parametrize("name", ["pytest-failing.stdout", "node-spec.stdout", "python-crash.stderr"])
def test_picks_do_not_depend_on_how_the_output_was_written(name: str) -> None:
    data = (OUTPUTS / name).read_bytes()
    clean = picked(data)
    coloured = b"".join(b"\x1b[1;31m" + line + b"\x1b[0m\n" for line in data.splitlines())
    for variant in (data, b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"), data.removesuffix(b"\n"), coloured):
        assert [picked(variant, block=block) for block in (5, 1000)] == [clean, clean]


def test_an_error_is_found_in_the_middle_of_a_long_output() -> None:
    filler = b"copied src/error.c: 0 errors, failed=0\n" * 20_000
    picks = picked(filler + b"FATAL: disk offline\n  while writing /data\n" + filler)
    middle = [(line.number, line.text) for line in picks.essential["stdout"] if 10 < line.number < 39_000]
    assert middle == [(20_001, "FATAL: disk offline"), (20_002, "  while writing /data")]


def test_a_failure_that_the_tests_do_not_explain_is_still_shown() -> None:
    data = (OUTPUTS / "pytest-passing.stdout").read_bytes() + b"a.py:1: error: bad type\n" + b"cleaning\n" * 50
    assert "a.py:1: error: bad type" in texts(picked(data))
    assert "a.py:1: error: bad type" not in texts(picked(data, failed=False))


def test_pytests_short_tracebacks_show_the_projects_frames_and_no_others() -> None:
    frames = ["test_tax.py:6: in test_tax", "shop.py:7: in tax", ".venv/lib/site-packages/rates.py:9: in get"]
    lines = ["."] * 20 + [*frames, "E   KeyError: 'CH'", "FAILED test_tax.py::test_tax", "1 failed in 0.10s"]
    assert texts(picked("\n".join(lines).encode())) == [*frames[:2], *lines[-3:-1]]


def test_a_flood_of_failures_or_one_huge_line_takes_bounded_memory() -> None:
    for data in (b"--- FAIL: TestX (0.00s)\n    x_test.go:1: error\n" * 20_000, b"error: " * 3_000_000):
        tracemalloc.start()
        try:
            picks = picked(data)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        assert texts(picks) and peak < 3 << 20
