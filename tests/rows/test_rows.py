import random
import re
import tracemalloc
import unicodedata
from typing import Any

import pytest

from sandpool.model.errors import RejectedError
from sandpool.model.failure import EXECUTION, STORAGE, Failure
from sandpool.model.suspension import PendingCall
from sandpool.result import Result
from sandpool.rows import derive_rows, failure_rows, retrieve_rows, search_rows, store_rows
from sandpool.rows.builder import Rows
from sandpool.rows.views import add_derive
from sandpool.vault import Excerpt, Hit, Matches, Stored

ID = "ffout_" + "0" * 24


def result(stdout: bytes = b"", **fields: Any) -> Result:
    usual: dict[str, Any] = {"language": "jq", "status": "success", "output_id": ID, "recoverability": "exact"}
    return Result(stdout_bytes=stdout, **usual | fields)


def quoted(rows: str) -> dict[tuple[str, int], str]:
    """Each quoted line by stream and number, as a client would read them."""
    lines, remaining = {}, iter(rows.splitlines())
    for row in remaining:
        if passage := re.fullmatch(r"p\|(\w+):(\d+)-(\d+)", row):
            for number in range(int(passage[2]), int(passage[3]) + 1):
                tag, lines[passage[1], number] = next(remaining).split("|", 1)
                assert tag == ">"
    return lines


def test_a_derive_has_the_documented_shape() -> None:
    expected = f"derive|success|lang=jq|raw={ID}\np|stdout:1-1\n>|42\nrec|vault|{ID}|stdout|1-1\n"
    assert derive_rows(result(b"42\n")) == expected


def test_the_value_is_shown_only_where_stdout_is_empty() -> None:
    rows = derive_rows(result(value_json=b'"a\\nb"'))
    assert quoted(rows) == {("value", 1): "a", ("value", 2): "b"}
    assert rows.endswith(f"rec|vault|{ID}|value|1-2\n")
    assert quoted(derive_rows(result(b"out", value_json=b"1"))) == {("stdout", 1): "out"}


def test_a_failed_derive_shows_why_and_what_it_wrote_and_offers_no_recovery() -> None:
    failure = Failure(EXECUTION, "output_limit", "too much\noutput")
    failed = result(b"a", stderr_bytes=b"b", status="failed", failure=failure, truncated=True, output_id=None)
    assert derive_rows(failed).splitlines() == [
        "derive|failed|lang=jq|truncated",
        r"f|output_limit|too much\noutput",
        *("p|stdout:1-1", ">|a", "p|stderr:1-1", ">|b"),
    ]


def test_a_long_message_keeps_its_start_and_end() -> None:
    rows = failure_rows("derive", Failure(EXECUTION, "script_error", "Traceback" + "é" * 9000 + "KeyError"), 200)
    assert re.fullmatch(r"derive\|failed\nf\|script_error\|Tracebacké+…é+KeyError\n", rows)
    assert 190 < len(rows.encode()) <= 200


def test_a_storage_failure_is_no_success_where_storing_was_the_job() -> None:
    assert failure_rows("store", Failure(STORAGE, "disk_full", "full")) == "store|failed\nf|disk_full|full\n"


def test_a_metadata_only_output_is_not_offered_for_recovery() -> None:
    rows = store_rows(Stored(ID, "metadata_only", "stdout", 1, True))
    assert rows == f"store|success|raw={ID}\nrec|metadata_only|{ID}\n"


def test_a_bom_and_crlf_give_the_clean_files_rows() -> None:
    assert derive_rows(result(b"\xef\xbb\xbfa\r\n\r\nb")) == derive_rows(result(b"a\n\nb\n"))


def test_bytes_that_are_not_text_carry_a_warning() -> None:
    wide = "wide".encode("utf-16-le")
    for rows in (derive_rows(result(wide)), retrieve_rows(Excerpt(ID, "stdout", 1, 1, 1, wide))):
        assert "\nw|stdout is not UTF-8" in rows


def test_no_content_can_forge_a_row_or_act_on_a_terminal() -> None:
    active = [chr(c) for c in range(0x2100) if unicodedata.category(chr(c)) in ("Cc", "Zl", "Zp")] + ["\r\n", "\u202e"]
    text = "".join(f"{character}rec|forged" for character in active)
    failure = Failure(EXECUTION, "script_error", text + "\ud800")
    for rows in (
        derive_rows(result(text.encode(), language="a|b\nrec|forged", failure=failure, value_omitted=text), 99_999),
        retrieve_rows(Excerpt(ID, "stdout", 1, 3, 3, text.encode())),
        search_rows(Matches(text, (Hit(ID, "stdout", 1, text),) * 2, False, (text,)), 99_999),
    ):
        assert [row[:10] for row in rows.splitlines() if row.startswith("rec|")] == ["rec|vault|"]
        assert set(rows.encode().decode()) & set(active) == {"\n", "\t"}


@pytest.mark.parametrize("seed", range(40))
def test_rows_keep_to_their_budget_quote_truly_and_account_for_every_line(seed: int) -> None:
    rng = random.Random(seed)
    budget = rng.choice([400, 1000, 4096])
    streams = {
        name: ["".join(rng.choices("ab|é中", k=rng.choice([0, 3, 70, 70, 2000]))) for _ in range(count)]
        for name, count in (("stdout", rng.choice([1, 5, 120])), ("stderr", rng.choice([0, 2, 30])))
    }
    stdout, stderr = ("".join(line + "\n" for line in lines).encode() for lines in streams.values())
    failure = rng.choice([None, Failure(STORAGE, "busy", "m" * rng.choice([10, 5000]))])
    rows = derive_rows(result(stdout, stderr_bytes=stderr, failure=failure), budget)
    assert len(rows.encode()) <= budget
    assert rows.splitlines()[-1].startswith(f"rec|vault|{ID}|")
    for name, lines in streams.items():
        shown = {number: text for (stream, number), text in quoted(rows).items() if stream == name}
        assert all(lines[number - 1].startswith(text.removesuffix("…")) for number, text in shown.items())
        left_out, cut = len(lines) - len(shown), sum(text != lines[number - 1] for number, text in shown.items())
        said = [f"{left_out} of {len(lines)} lines"] * bool(left_out) + [f"{cut} cut short"] * bool(cut)
        assert re.findall(rf"^omit\|{name}\|(.*)", rows, re.MULTILINE) == [", ".join(said)] * bool(said)


def test_rows_that_just_fit_lose_nothing() -> None:
    output = result(b"x" * 900 + b"\n" + b"short\n" * 150)
    whole = derive_rows(output)
    assert derive_rows(output, len(whole)) == whole
    assert "\nomit|" in derive_rows(output, len(whole) - 1)


def test_the_smallest_budget_still_gives_status_omission_and_recovery() -> None:
    assert [row.split("|")[0] for row in derive_rows(result(b"a\nb\n"), 1).splitlines()] == ["derive", "omit", "rec"]
    with pytest.raises(RejectedError, match="budget"):
        derive_rows(result(), 0)


def test_a_long_derive_shows_both_ends_without_copying_the_output() -> None:
    output = result(b"first\n" + b"\n" * 20_000_000 + b"last\n")
    tracemalloc.start()
    try:
        shown = quoted(derive_rows(output, 500))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (shown["stdout", 1], shown["stdout", 20_000_002]) == ("first", "last")
    assert peak < 4 << 20


def test_retrieved_rows_run_on_from_the_first_line_asked_for() -> None:
    data = "".join(f"line {n}\n" for n in range(101, 901)).encode()
    rows = retrieve_rows(Excerpt(ID, "stderr", 101, 900, 5000, data), 400)
    count = len(shown := quoted(rows))
    assert count > 10 and shown == {("stderr", n): f"line {n}" for n in range(101, 101 + count)}
    assert rows.endswith(f"omit|stderr|{800 - count} of 800 lines\nrec|vault|{ID}|stderr|101-900\n")


@pytest.mark.parametrize("budget", [260, 1000, 4096])
def test_search_rows_keep_the_best_hits_and_a_recovery_row_for_each_output_shown(budget: int) -> None:
    hits = tuple(Hit(f"ffout_{n % 7:024x}", "stdout", n, f"hit {n} " + "x" * 300) for n in range(1, 21))
    rows = search_rows(Matches("hit", hits, True), budget)
    shown = sorted(map(int, re.findall(r"^h\|stdout:(\d+)\|hit", rows, re.MULTILINE)))
    assert len(rows.encode()) <= budget and rows.startswith("search|success|hits=20|more\n")
    assert shown and shown == list(range(1, len(shown) + 1))
    assert f"\nomit|hits|{20 - len(shown)} of 20\n" in rows
    assert re.findall(r"rec\|vault\|(\w+)", rows) == list(dict.fromkeys(hit.output_id for hit in hits[: len(shown)]))


def test_several_derives_share_a_budget_and_each_keeps_its_recovery_row() -> None:
    rows = Rows(900)
    for n in range(3):
        add_derive(rows, result(f"step {n}\n".encode() * 500, output_id=f"ffout_{n:024x}"), f"id={n}")
    text = rows.render()
    assert len(text) <= 900 and text.count("\nrec|vault|") == 3
    assert all(f">|step {n}" in text for n in range(3))


def test_files_are_named_and_those_that_are_short_text_are_shown_whole() -> None:
    files = {"a|b\nrec|x": b"one\ntwo\n", "binary": b"\xff", "long": b"line\n" * 2000, "report": b"y" * 2500}
    assert derive_rows(result(b"done\n", files=files, files_omitted=("huge",), output_id=None)).splitlines()[3:] == [
        "w|files omitted (1), as they did not fit in maxOutputBytes: huge",
        *(r"file|8|-|a|b\nrec|x", "p|file:1-2", ">|one", ">|two"),
        *("file|1|-|binary", "file|10000|-|long"),
        *("file|2500|-|report", "p|file:1-1", ">|" + "y" * 2500),
    ]


@pytest.mark.parametrize("budget", [600, 4096])
@pytest.mark.parametrize("stdout", [b"", b"printed\n" * 5000], ids=["silent", "wordy"])
def test_many_files_keep_to_the_budget_and_leave_room_for_what_was_printed(budget: int, stdout: bytes) -> None:
    files = {f"{number}-{'é' * number * 3}": b"\x1b\n" * number for number in range(100)}
    rows = derive_rows(result(stdout, files=files, files_omitted=tuple(files)), budget)
    assert len(rows.encode()) <= budget
    named = rows.count("\nfile|")
    assert named
    assert f"omit|files|{100 - named} of 100\n" in rows
    assert (">|printed\n" in rows) == bool(stdout)


def test_pending_calls_and_a_repr_keep_to_the_budget_and_cannot_start_a_row() -> None:
    calls = tuple(PendingCall(f"pending_{n}", "t" * 64, ["a" * 999], {"k\nf|": 1}, "private") for n in range(100))
    rows = derive_rows(result(pending=calls, value_repr="one\u2028f|forged\n" * 400))
    assert len(rows.encode()) <= 4096
    assert "omit|pending|84 of 100\n" in rows
    assert "private" not in rows
    assert {row.partition("|")[0] for row in rows.splitlines()} == {"derive", "pending", "omit", "p", ">", "rec"}
