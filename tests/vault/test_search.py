import random
from typing import Any

import pytest

from sandpool.model.errors import RejectedError
from sandpool.vault import Hit, Vault
from sandpool.vault.chunks import CHUNK_BYTES, MAX_QUERY_CHARS
from tests.vault.tampering import numbered

LINES = {
    "POL-358": "see POL-358 for details",
    "don't": "DON'T panic",
    "a.b()": "call a.b() first",
    '"': 'a lone " quote',
    'say "hi" OR *': 'they say "hi" or * nothing',
    "erName": "getUserNameById",
    "qz": "two letters: qz",
    "数据": "无法连接数据库",
    "连接数据": "连接数据超时",
    "STRASSE": "Hauptstraße 5",
    "ÉCHEC": "un échec total",
    "100%_": "100%_done",
    "NEAR(x y)": "near(x y)",
}


@pytest.mark.parametrize(("query", "line"), LINES.items())
def test_a_query_is_plain_text_in_any_case(vault: Vault, query: str, line: str) -> None:
    vault.store("POL 358, a b, dont, 100 done\n")
    output_id = vault.store("noise\n", stderr=numbered(3000) + line.encode()).output_id
    assert vault.search(query).hits == (Hit(output_id, "stderr", 3001, line),)


def test_a_new_vault_finds_nothing(vault: Vault) -> None:
    matches = vault.search("anything")
    assert (matches.hits, matches.more, matches.warnings) == ((), False, ())


def test_search_finds_exactly_the_lines_that_a_plain_scan_does(vault: Vault) -> None:
    rng, alphabet = random.Random(5), "abAB ßİσΣς中\"'*\0\t😀"
    lines = ["".join(rng.choices(alphabet, k=rng.choice([0, 5, 60, 60, 40_000]))) for _ in range(30)]
    vault.store("\n".join(lines))
    for _ in range(60):
        line = rng.choice([line for line in lines if line])
        at = rng.randrange(len(line))
        query = line[at : at + rng.choice([1, 2, 3, 8, 200])].swapcase()
        hits = vault.search(query, limit=100).hits
        expected = [n for n, text in enumerate(lines, 1) if query.casefold() in text.casefold()]
        assert sorted(hit.line for hit in hits) == expected
        assert all(query.casefold() in hit.text.casefold() for hit in hits)


def test_the_longest_query_is_found_across_a_cut_in_a_long_line(vault: Vault) -> None:
    query = "😀" * (MAX_QUERY_CHARS - 1) + "🎯"
    ids = {vault.store("x" * (CHUNK_BYTES - back) + query + "y" * 50_000).output_id for back in (1, 4, 5, 1000, 2047)}
    assert {hit.output_id for hit in vault.search(query).hits} == ids


def test_whole_words_come_first_then_exact_case_then_the_newest_output(vault: Vault) -> None:
    vault.store("old Error\nErrorHandler\n")
    vault.store("terrors\nERROR!\nnew Error\nnew Error again\n")
    found = [hit.text for hit in vault.search("Error").hits]
    assert found == ["new Error", "new Error again", "old Error", "ERROR!", "ErrorHandler", "terrors"]


def test_copies_of_an_output_are_found_but_do_not_crowd_out_other_lines(vault: Vault) -> None:
    other = vault.store("timeout in b\n").output_id
    copies = [vault.store("timeout in a\n").output_id for _ in range(3)]
    assert [hit.output_id for hit in vault.search("timeout").hits] == [copies[2], other, copies[1], copies[0]]


@pytest.mark.parametrize("query", ["same", "sa"])
def test_a_search_can_be_held_to_some_outputs(vault: Vault, query: str) -> None:
    a, b, c = (vault.store(text).output_id for text in ("same\n", "same\n", "same again\n"))
    for scope, expected in [(a, {a}), ([a, c], {a, c}), ((b, b), {b}), ([], set())]:
        assert sorted(hit.output_id for hit in vault.search(query, output_id=scope).hits) == sorted(expected)


def test_more_is_true_only_when_a_line_was_left_out(vault: Vault) -> None:
    vault.store(numbered(2500))
    found = [vault.search("long", limit=limit) for limit in (3, 2499, 2500)]
    assert [(len(matches.hits), matches.more) for matches in found] == [(3, True), (2499, True), (2500, False)]


def test_a_hit_has_no_bom_or_line_ending(vault: Vault) -> None:
    vault.store(b"\xef\xbb\xbfhit one\r\n\r\nhit two")
    assert [(hit.line, hit.text) for hit in vault.search("hit").hits] == [(1, "hit one"), (3, "hit two")]


def test_outputs_that_are_not_text_are_searched_as_far_as_can_be_and_named(vault: Vault) -> None:
    clean = vault.store("disk failure\n").output_id
    wide = vault.store("disk failure\n".encode("utf-16")).output_id
    (warning,) = vault.search("failure").warnings
    assert warning.startswith(f"{wide} is not UTF-8")
    assert vault.search("failure", output_id=clean).warnings == ()
    for data in ("échec: disk failure".encode("cp1252"), random.Random(1).randbytes(9000) + b"\0disk failure\0"):
        matches = vault.search("failure", output_id=vault.store(data).output_id)
        assert (len(matches.hits), len(matches.warnings)) == (1, 1)


@pytest.mark.parametrize("query", ["", None, "two\nlines", "x" * (MAX_QUERY_CHARS + 1), "\ud800"])
def test_a_query_that_could_match_nothing_is_refused(vault: Vault, query: Any) -> None:
    with pytest.raises(RejectedError, match="query"):
        vault.search(query)
