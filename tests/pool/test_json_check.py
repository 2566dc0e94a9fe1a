"""Checking a document in pieces gives the same verdict as checking it whole."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sandpool.model import json_check
from sandpool.model.json_check import json_problem

texts = st.text('ab,:"\\[]{}é😀\n', max_size=30)
values = st.recursive(
    st.none() | st.integers() | texts,
    lambda inner: st.lists(inner, max_size=6) | st.dictionaries(texts, inner, max_size=6),
    max_leaves=40,
)
documents = st.builds(
    lambda value, ascii: json.dumps(value, separators=",:", ensure_ascii=ascii), values, st.booleans()
)
piece_sizes = st.integers(16, 60)


def in_pieces(data, size):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_check, "PIECE_BYTES", size)
        patch.setattr(json_check, "let_other_threads_run", lambda: None)  # Such small pieces would mostly sleep.
        return json_problem(data)


@given(documents, piece_sizes)
def test_a_faithful_document_passes_wherever_it_is_cut(document, size):
    assert in_pieces(document.encode(), size) is None


@settings(max_examples=300)
@given(documents, piece_sizes, st.data())
def test_a_damaged_document_gets_the_same_verdict_in_pieces_as_whole(document, size, data):
    encoded = document.encode()
    at = data.draw(st.integers(0, len(encoded)))
    inserted = data.draw(
        st.sampled_from([b"", b",", b'"', b"]", b"[", b"}", b"{", b":", b"\\", b"\n", b"\\ud83d", b"1"])
    )
    damaged = encoded[:at] + inserted + encoded[at + data.draw(st.integers(0, 2)) :]
    assert (in_pieces(damaged, size) is None) == (json_problem(damaged) is None)


@given(texts, values, values, piece_sizes)
def test_a_repeated_key_is_found_however_far_apart_its_uses_are(key, first, between, size):
    members = [(key, first), (key + "x", between), (key, 1)]
    document = ",".join(f"{json.dumps(name)}:{json.dumps(value)}" for name, value in members)
    assert in_pieces(b"[0,{%b},1]" % document.encode(), size) == "two of its keys are the same in JSON"


@pytest.mark.parametrize(("depth", "problem"), [(200, None), (201, "it is nested more than 200 deep")])
def test_depth_is_counted_across_pieces(depth, problem):
    padding = b'"%b",' % (b"x" * 500)
    assert json_problem((b"[" + padding) * depth + b"0" + b"]" * depth) == problem


def test_the_parser_is_never_given_much_at_once(monkeypatch):
    sizes, real = [], json_check._checked
    monkeypatch.setattr(json_check, "_checked", lambda data: sizes.append(len(data)) or real(data))
    large = [[[]] * 100_000, {str(n): n for n in range(50_000)}, 'é"\\' * 200_000]
    assert json_problem(json.dumps(large, separators=",:").encode()) is None
    assert max(sizes) < 3 * json_check.PIECE_BYTES


@given(texts, st.integers(197, 203), piece_sizes)
def test_the_depth_of_args_is_exact_wherever_they_are_cut(text, depth, size):
    string = json.dumps(text).encode()
    document = (b"[%b," % string) * (depth - 1) + b"{%b:0}" % string + b"]" * (depth - 1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_check, "PIECE_BYTES", size)
        assert json_check.too_deep(document) == (depth > json_check.MAX_DEPTH)


def test_an_escaped_colon_neither_hides_a_repeated_key_nor_feigns_one():
    assert json_problem(rb'{"a":1,"a":"\u003A"}') == "two of its keys are the same in JSON"
    assert json_problem(rb'{"a":"\\u003a","b":"\u003a"}') is None
