import io
import random
import re
import tracemalloc
from pathlib import Path
from typing import Any

import pytest

from sandpool.model.errors import RejectedError, StorageError, UnavailableError
from sandpool.vault import Lineage, Vault
from sandpool.vault.chunks import CHUNK_BYTES
from tests.vault.tampering import numbered, run_sql


@pytest.mark.parametrize(
    ("data", "lines", "is_text"),
    [
        (b"", 0, True),
        (b"\n\n", 2, True),
        (b"no last newline", 1, True),
        (b"\xef\xbb\xbfBOM\r\nand CRLF\r\n", 2, True),
        ("é中\u2028\x0b\rone line\n".encode(), 1, True),
        pytest.param(("中" * CHUNK_BYTES).encode(), 1, True, id="characters across chunks"),
        ("café\n".encode("cp1252"), 1, False),
        ("wide\n".encode("utf-16"), 2, False),
        ("wide".encode("utf-16-le"), 1, False),
        pytest.param(b"\x80" * (2 * CHUNK_BYTES), 1, False, id="no character starts"),
    ],
)
def test_bytes_come_back_as_given_and_say_whether_they_are_text(
    vault: Vault, data: bytes, lines: int, is_text: bool
) -> None:
    stored = vault.store(data)
    excerpt = vault.retrieve(stored.output_id)
    assert re.fullmatch("ffout_[0-9a-f]{24}", stored.output_id)
    assert (excerpt.data, excerpt.total_lines, excerpt.is_text) == (data, lines, is_text)
    assert (stored.recoverability, stored.total_lines, stored.is_text) == ("exact", lines, is_text)


@pytest.mark.parametrize("seed", range(8))
def test_any_range_of_any_stream_equals_those_lines_of_the_original(vault: Vault, seed: int) -> None:
    rng = random.Random(seed)
    lengths = [0, 1, 80, 5000, CHUNK_BYTES - 1, CHUNK_BYTES, CHUNK_BYTES + 1, 3 * CHUNK_BYTES]

    def stream() -> bytes:
        return b"\n".join(bytes([rng.randrange(32, 127)]) * rng.choice(lengths) for _ in range(rng.randrange(3, 25)))

    stdout, stderr = stream() + b"x" * (seed % 2), stream()
    output_id = vault.store(stdout, stderr=stderr).output_id
    combined = stdout.removesuffix(b"\n") + b"\n" + stderr
    for name, data in {"stdout": stdout, "stderr": stderr, "combined": combined}.items():
        lines = io.BytesIO(data).readlines()
        assert vault.retrieve(output_id, name).data == data
        for _ in range(15):
            first = rng.randint(1, len(lines))
            last = rng.randint(first, len(lines) + 2)
            excerpt = vault.retrieve(output_id, name, f"{first}-{last}")
            assert excerpt.data == b"".join(lines[first - 1 : last])
            assert (excerpt.first_line, excerpt.last_line) == (first, min(last, len(lines)))


def test_a_range_may_be_one_line_or_open_ended(vault: Vault) -> None:
    output_id = vault.store("a\nb\nc").output_id
    assert [vault.retrieve(output_id, lines=lines).text for lines in ("2", "2-", "1-2")] == ["b\n", "b\nc", "a\nb\n"]


@pytest.mark.parametrize("lines", ["0", "3-2", "-2", "", "a-b", "1,2", 5])
def test_a_bad_range_is_refused_with_an_example(vault: Vault, lines: Any) -> None:
    with pytest.raises(RejectedError, match="10-20"):
        vault.retrieve(vault.store("a\n").output_id, lines=lines)


def test_a_range_past_the_end_says_how_many_lines_there_are(vault: Vault) -> None:
    with pytest.raises(RejectedError, match="has 2 lines"):
        vault.retrieve(vault.store("a\nb\n").output_id, lines="3-9")


def test_a_value_is_the_default_stream_even_when_empty(vault: Vault) -> None:
    for value in (b"42", b""):
        output_id = vault.store("", stderr="note\n", value=value).output_id
        assert (vault.retrieve(output_id).stream, vault.retrieve(output_id).data) == ("value", value)
        assert vault.retrieve(output_id, "stdout").data == b""


def test_what_cannot_be_had_says_why(vault: Vault) -> None:
    stored = vault.store("text").output_id
    cases = [("ffout_" + "0" * 24, None, "unknown_output"), ("'; --", None, "unknown_output")]
    for output_id, stream, reason in [*cases, (stored, "value", "unknown_stream")]:
        with pytest.raises(UnavailableError) as raised:
            vault.retrieve(output_id, stream)
        assert raised.value.failure.reason == reason


def test_reading_a_few_lines_or_refusing_many_does_not_load_the_rest(vault: Vault) -> None:
    output_id = vault.store(numbered(20_000)).output_id
    run_sql(vault.directory, "UPDATE chunks SET data = x'00' WHERE line NOT BETWEEN 8000 AND 12000")
    assert vault.retrieve(output_id, lines="10000").text == "line 10000 of a long output\n"
    with pytest.raises(RejectedError) as raised:
        vault.retrieve(output_id, max_bytes=1000)
    assert raised.value.failure.reason == "input_limit"
    with pytest.raises(StorageError, match="damaged"):
        vault.retrieve(output_id)


def test_max_bytes_allows_exactly_that_many(vault: Vault) -> None:
    output_id = vault.store("ab", stderr="cd").output_id
    assert vault.retrieve(output_id, "combined", max_bytes=5).text == "ab\ncd"
    with pytest.raises(RejectedError, match="5 bytes"):
        vault.retrieve(output_id, "combined", max_bytes=4)


def test_a_file_of_one_huge_line_is_stored_and_searched_in_little_memory(vault: Vault, tmp_path: Path) -> None:
    path = tmp_path / "huge"
    path.write_bytes(b"filler " * 600_000 + b"needle" + b" filler" * 600_000)
    tracemalloc.start()
    try:
        with path.open("rb") as file:
            vault.store(file)
        (hit,) = vault.search("needle").hits
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1 << 20
    assert re.fullmatch("….{120}needle.{120}…", hit.text)


def test_a_file_that_changes_while_it_is_stored_is_not_acknowledged(vault: Vault) -> None:
    class Rewritten(io.BytesIO):
        def read(self, size: int | None = -1, /) -> bytes:
            data = super().read(size)
            self.getbuffer()[0] += 1
            return data

    with pytest.raises(StorageError, match="changed"):
        vault.store(Rewritten(b"a log"))
    assert vault.list() == ()


def test_a_record_keeps_its_producer_status_and_lineage(vault: Vault) -> None:
    source = vault.store("source").output_id
    lineage = Lineage((source,), "sha256_" + "a" * 64, "sha256_" + "b" * 64)
    derived = vault.store("out", stderr="!", exit_code=3, producer="derive", lineage=lineage).output_id
    found = [(r.output_id, r.producer, r.exit_code, r.size, r.lineage) for r in vault.list()]
    assert found == [(derived, "derive", 3, 4, lineage), (source, "store", None, 6, None)]


@pytest.mark.parametrize(
    "arguments",
    [
        {"stdout": None},
        {"stdout": "lone \ud800"},
        {"stdout": io.StringIO("text mode")},
        {"exit_code": "1"},
        {"exit_code": 1 << 70},
        {"producer": "two\nlines"},
        {"lineage": Lineage((), "print('the script itself')", "b" * 64)},
    ],
)
def test_bad_arguments_are_refused_and_store_nothing(vault: Vault, arguments: dict[str, Any]) -> None:
    with pytest.raises(RejectedError):
        vault.store(**dict[str, Any](stdout="text") | arguments)
    assert vault.stats().records == 0


def test_a_closed_vault_says_so(vault: Vault) -> None:
    vault.close()
    with pytest.raises(RejectedError, match="closed"):
        vault.stats()
