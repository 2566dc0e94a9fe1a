"""Checks JSON that a script wrote, before it is handed on as a value or as a tool's arguments.

A parser holds the interpreter's lock until it is done, and builds objects that take up to thirty times the text's
size. So a large document is checked in small pieces, and other threads get to keep their jobs' deadlines in between.
"""

import hashlib
import itertools
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from sandpool.model.pacing import let_other_threads_run

MAX_DEPTH = 200
PIECE_BYTES = 16 << 10
# With more containers than this, each piece would set off the garbage collector, whose full passes hold the lock too.
_MAX_PIECE_CONTAINERS = 300

_TOO_DEEP = f"it is nested more than {MAX_DEPTH} deep"
_REPEATED_KEY = "two of its keys are the same in JSON"
_WHOLE_PAIR_OR_BACKSLASH = re.compile(rb"(?i)\\\\|\\ud[89ab]..\\ud[c-f]..")
_HALF_A_PAIR = re.compile(rb"(?i)\\ud[89a-f]")
# As much of a string's contents as does not end inside an escape or between the halves of a surrogate pair.
# The group's repeat must not be possessive, which early releases of Python 3.11, such as Debian 12's, get wrong.
_WHOLE_ESCAPES = re.compile(rb'(?s)(?:[^"\\]++|\\[^u]|\\u[dD][89abAB]..\\u....|\\u(?![dD][89abAB])....)*')
_AS_SQUARE = bytes.maketrans(b"{}", b"[]")
_AS_STEPS = bytes.maketrans(b"[]", b"\x01\xff")
_AS_CLOSERS = bytes.maketrans(b"[{", b"]}")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_OBJECT = ord("{")
_read_raw = msgspec.json.Decoder(msgspec.Raw).decode


class _Problem(Exception):
    """Its message says why the document cannot be handed on."""


def syntax_problem(data: bytes, error: Exception) -> str:
    """Says what is wrong with JSON that msgspec refused, which reports half of a surrogate pair as an early end."""
    if _HALF_A_PAIR.search(_WHOLE_PAIR_OR_BACKSLASH.sub(b"", data)):
        return "a string holds half of a surrogate pair, as when an emoji is cut; in JavaScript, use toWellFormed()"
    return str(error).removeprefix("JSON is malformed: ")


def too_deep(data: bytes) -> bool:
    """Whether valid JSON passes MAX_DEPTH. This counts brackets, since walking the values takes ten times as long."""
    if len(data) <= 2 * MAX_DEPTH:
        return False
    at = depth = in_string = 0
    while at < len(data):
        if at:
            let_other_threads_run()
        piece = data[at : at + PIECE_BYTES].replace(b"\\\\", b"")
        at += PIECE_BYTES + piece.endswith(b"\\")  # If the cut is inside an escape, the escaped character is skipped.
        parts = piece.replace(b'\\"', b"").translate(_AS_SQUARE, _NOT_STRUCTURE).replace(b'""', b"").split(b'"')
        brackets = b"".join(parts[in_string::2])
        # Most of them are the innermost pairs, which can be dropped far faster than they can be counted.
        outer = brackets.replace(b"[]", b"").replace(b"[]", b"")
        if depth + 2 + _deepest(outer) > MAX_DEPTH and depth + _deepest(brackets) > MAX_DEPTH:
            return True
        depth += 2 * outer.count(b"[") - len(outer)
        in_string = (in_string + len(parts) - 1) % 2
    return False


def _deepest(brackets: bytes) -> int:
    return max(itertools.accumulate(memoryview(brackets.translate(_AS_STEPS)).cast("b"), initial=0))


def json_problem(data: bytes) -> str | None:
    """Why these bytes cannot be handed on as one value on one line, or None if they can."""
    try:
        if len(data) <= PIECE_BYTES:
            _checked(data)
        else:
            _check_in_pieces(data)
    except _Problem as problem:
        return str(problem)
    return None


def _checked(data: bytes) -> Any:
    """The value of a document that is small enough to parse in one go."""
    try:
        value = msgspec.json.decode(data)
    except RecursionError:
        raise _Problem(_TOO_DEEP) from None
    except ValueError as error:
        raise _Problem(f"it has no JSON form ({syntax_problem(data, error)})") from None
    if too_deep(data):
        raise _Problem(_TOO_DEEP)
    if b"\n" in data or b"\r" in data:
        raise _Problem("it is not compact JSON")
    # Each member has one colon. A repeated key replaces a member, so the value has fewer when it is written again.
    colons = data.count(b":")
    if colons > 1 and b"\\u003" in data:  # An escaped colon is written again as a plain one.
        colons += data.replace(b"\\\\", b"").lower().count(b"\\u003a")
    if colons > 1 and colons > msgspec.json.encode(value).count(b":"):
        raise _Problem(_REPEATED_KEY)
    return value


def _check_in_pieces(data: bytes) -> None:
    """Makes each piece a whole document, by opening the containers that it begins in and closing those it ends in.

    A filler element stands for what was cut off on either side, so that the parser still checks the commas there.
    """
    before, after = (os.urandom(12).hex() for _ in range(2))  # keys that no script can have chosen
    opened = b""  # the opening bracket of each container that the next piece begins in, outermost first
    keys: list[_Keys] = []  # for each of those, the keys that earlier pieces gave it
    try:
        for piece, brackets, is_last in _pieces(data):
            kept, still_open = _open_after(opened, brackets)
            head = b"".join(b'{"%b":' % before.encode() if bracket == _OBJECT else b"[" for bracket in opened)
            tail = b""
            if not is_last:
                filler = b',"%b":0' % after.encode() if still_open.endswith(b"{") else b",0"
                tail = filler + still_open[::-1].translate(_AS_CLOSERS)
            value = _checked(b"".join((head, b"0," if opened else b"", piece, tail)))
            for seen, container in zip(keys, _edge(value, len(opened), iter), strict=True):
                seen.add(container, (before, after))
            while len(keys) > kept:
                keys.pop().clear()
            for container in itertools.islice(_edge(value, len(still_open), reversed), kept, None):
                keys.append(_Keys())
                keys[-1].add(container, (after,))
            opened = still_open
            let_other_threads_run()
    finally:
        for seen in keys:
            seen.clear()


def _edge(value: Any, depth: int, direction: Any) -> Iterator[Any]:
    """This many nested containers, each the first element of the one before, or the last if `reversed` is given."""
    for _ in range(depth):
        if not (value and isinstance(value, dict | list)):  # Only a repeated key can have replaced it.
            raise _Problem(_REPEATED_KEY)
        yield value
        value = next(direction(value.values() if isinstance(value, dict) else value))


def _open_after(opened: bytes, brackets: bytes) -> tuple[int, bytes]:
    """How many of the open containers outlast these brackets, and all the containers that are open afterwards."""
    for _ in range(MAX_DEPTH + 1):
        unmatched = brackets.replace(b"[]", b"").replace(b"{}", b"")
        if len(unmatched) == len(brackets):
            # If the document is well formed, closers are followed by openers. If it is not, the parser says so.
            openers = brackets.lstrip(b"]}")
            kept = max(0, len(opened) - (len(brackets) - len(openers)))
            return kept, opened[:kept] + openers
        brackets = unmatched
    raise _Problem(_TOO_DEEP)


def _pieces(data: bytes) -> Iterator[tuple[bytes, bytes, bool]]:
    """Cuts the document at commas. Gives each piece without its comma, its brackets, and whether it is the last."""
    at = 0
    text: list[bytes] = []  # What has been read of the current piece.
    structure: list[bytes] = []  # The parts of that which are outside strings.
    while True:
        window = data[at : at + PIECE_BYTES]
        while (containers := window.count(b"[") + window.count(b"{")) > _MAX_PIECE_CONTAINERS:
            window = window[: len(window) * _MAX_PIECE_CONTAINERS // containers]
        # Every window begins outside a string, so once escapes are masked, every other part is outside one too.
        parts = window.replace(b"\\\\", b"__").replace(b'\\"', b"__").split(b'"')
        if at + len(window) == len(data):
            yield b"".join([*text, window]), _brackets_in([*structure, *parts[::2]]), True
            return
        outside = range((len(parts) - 1) // 2 * 2, -1, -2)
        if (last := next((index for index in outside if b"," in parts[index]), None)) is not None:
            parts[last:] = [parts[last].rpartition(b",")[0]]
            length = sum(map(len, parts)) + last
            yield b"".join([*text, window[:length]]), _brackets_in([*structure, *parts[::2]]), False
            at, text, structure = at + length + 1, [], []
            continue
        structure += parts[::2]
        if len(parts) % 2:
            text.append(window)
            at += len(window)
        else:  # The window ends inside a string.
            quote = len(window) - len(parts[-1]) - 1
            string, at = _long_string(data, at + quote)
            text += (window[:quote], string)
        # Without a comma, valid JSON can only go deeper or shallower, and MAX_DEPTH containers hold this many keys.
        if sum(map(len, text)) > 2 * (MAX_DEPTH + 2) * PIECE_BYTES:
            raise _Problem("it is not compact JSON")


def _brackets_in(parts: list[bytes]) -> bytes:
    return b"".join(parts).translate(None, _NOT_STRUCTURE)


def _long_string(data: bytes, quote: int) -> tuple[bytes, int]:
    """Checks the string that opens here. Gives it, or its hash if it is longer than a piece, and where it ends."""
    at, digest = quote + 1, hashlib.sha256()
    while data[at : at + 1] != b'"':
        end = min(len(data), at + PIECE_BYTES)
        for _ in range(3):
            if end < len(data) and data[end] & 0xC0 == 0x80:  # This is the middle of a UTF-8 character.
                end -= 1
        found = _WHOLE_ESCAPES.match(data, at, end)
        if found is None or found.end() == at:
            _checked(b'"' + data[at : at + 12])  # The parser can say what is wrong here.
            raise _Problem("it has no JSON form (a string does not end)")
        digest.update(_checked(b'"%b"' % found[0]).encode())
        at = found.end()
        let_other_threads_run()
    return data[quote : at + 1] if at - quote <= PIECE_BYTES else b'"%b"' % digest.hexdigest().encode(), at + 1


class _Keys:
    """One object's keys, in many small sets, since growing or freeing a huge set would hold the lock for long."""

    def __init__(self) -> None:
        self._sets: defaultdict[int, set[str]] = defaultdict(set)

    def add(self, container: object, fillers: Iterable[str]) -> None:
        if isinstance(container, dict):
            for key in container.keys() - fillers:
                if key in (similar := self._sets[hash(key) >> 8 & 255]):
                    raise _Problem(_REPEATED_KEY)
                similar.add(key)

    def clear(self) -> None:
        while self._sets:
            if len(self._sets.popitem()[1]) > 256:
                let_other_threads_run()


def record_problem(data: bytes) -> str | None:
    """Why a line of input is not one JSON value, or None if it is. Nothing is built from it, so this is quick."""
    try:
        _read_raw(data)
    except RecursionError:
        return _TOO_DEEP
    except ValueError as error:
        return syntax_problem(data, error)
    return _TOO_DEEP if too_deep(data) else None
