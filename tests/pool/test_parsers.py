"""Properties of the frame parser, the line splitter and the output cap."""

import struct
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandpool import Limits
from sandpool.wire.lines import LineSplitter
from sandpool_workers.wire import frames, messages
from tests.drivers import LANGUAGES

ALLOWED = {messages.DONE: 40, messages.CALL: 300}
HEAD_BYTES = len(frames.pack(messages.DONE))
cuts = st.lists(st.integers(0, 400))
good_frames = st.lists(
    st.sampled_from(list(ALLOWED)).flatmap(lambda kind: st.tuples(st.just(kind), st.binary(max_size=ALLOWED[kind])))
)


def pieces(data, places):
    return [data[start:end] for start, end in pairwise([0, *sorted(places), None])]


def read_frames(chunks):
    """The frames, and whether the rest was refused."""
    reader, found = frames.FrameReader(), []
    try:
        for chunk in chunks:
            reader.feed(chunk)
            while frame := reader.take(ALLOWED):
                found.append((frame.kind, frame.payload))
            assert len(reader._pending) < HEAD_BYTES + max(ALLOWED.values())
    except frames.FrameError:
        return found, True
    return found, False


def packed(sent):
    return b"".join(frames.pack(*frame) for frame in sent)


@given(good_frames, cuts)
def test_frames_come_out_as_they_went_in_however_they_are_cut(sent, places):
    assert read_frames(pieces(packed(sent), places)) == (sent, False)


@given(good_frames.filter(len), st.integers(1, HEAD_BYTES))
def test_part_of_a_frame_is_never_given(sent, missing):
    assert read_frames([packed(sent)[:-missing]]) == (sent[:-1], False)


@given(good_frames, st.integers(0, 255), st.integers(301, (1 << 64) - 1), cuts)
def test_a_wrong_kind_or_length_is_refused_from_its_head_alone(sent, kind, size, places):
    assert read_frames(pieces(packed(sent) + struct.pack("<BQ", kind, size), places)) == (sent, True)


@given(st.lists(st.one_of(good_frames.map(packed), st.binary(), st.just(b"\x04"))).map(b"".join), cuts)
def test_any_bytes_give_allowed_frames_or_a_refusal(data, places):
    found, refused = read_frames(pieces(data, places))
    assert (found, refused) == read_frames([data])
    assert data.startswith(packed(found))
    assert all(len(payload) <= ALLOWED[kind] for kind, payload in found)


@given(
    st.lists(st.sampled_from([b"\n", b"\r\n", b" ", b"{}", b"\xff", "\u2028".encode(), b"x" * 25])).map(b"".join),
    cuts,
    st.integers(1, 60),
)
def test_lines_and_their_numbers_do_not_depend_on_how_the_input_is_cut(data, places, most):
    splitter = LineSplitter(most)
    found = [line for chunk in pieces(data, places) for line in splitter.feed(chunk)] + list(splitter.finish())
    assert [tuple(line) for line in found] == [
        (number, line, most if len(line) > most else None)
        for number, line in enumerate(data.split(b"\n"), 1)
        if line.strip() or len(line) > most
    ]


@given(st.integers(10_000, 50_000), st.lists(st.integers(5_000, 70_000), min_size=11, max_size=20))
def test_a_line_past_the_limit_is_not_buffered_and_harms_no_other(most, sizes):
    splitter = LineSplitter(most)
    assert list(splitter.feed(b"start")) == []
    for size in sizes:
        assert list(splitter.feed(b"x" * size)) == []
        assert len(splitter._pending) <= most
    long, short = splitter.feed(b"end\n{}\n")
    assert (long.number, long.over_limit, long.data[:5], long.data[-3:]) == (1, most, b"start", b"end")
    assert tuple(short) == (2, b"{}", None)


WRITE_EACH = {
    "javascript": "for (const [err, text] of args.writes) try { err ? console.error(text) : writeText(text + '\\n') } "
    "catch {}",
    "jq": '$writes[] | try (if .[0] then (.[1] + "\\n" | stderr | empty) else .[1] end)',
    "python": "import contextlib, sys\nfor err, text in args['writes']:\n"
    "    with contextlib.suppress(BaseException):\n"
    "        print(text, file=sys.stderr if err else sys.stdout, flush=True)",
}


@pytest.mark.parametrize("language", LANGUAGES)
@given(writes=st.lists(st.tuples(st.booleans(), st.text("aé€😀", max_size=12)), max_size=8), cap=st.integers(0, 60))
def test_output_is_the_longest_run_of_whole_characters_within_the_cap(pool, language, writes, cap):
    written = [(err, character) for err, text in writes for character in text + "\n"]
    kept = list(written)
    while len("".join(character for _, character in kept).encode()) > cap:
        kept.pop()
    flags = ["-r"] if language == "jq" else []
    limits = Limits(max_output_bytes=cap)
    result = pool.run(language, WRITE_EACH[language], args={"writes": writes}, flags=flags, limits=limits)
    assert result.stdout == "".join(character for err, character in kept if not err)
    assert result.stderr == "".join(character for err, character in kept if err)
    assert (result.failure and result.failure.reason) == (None if kept == written else "output_limit")
