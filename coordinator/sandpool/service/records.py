"""Calls a prepared script on each line of a stream of JSON records, and gives what they made in order.

JavaScript and Python have a call for each record. That would be far too slow beside native jq, so jq is given a whole
block of lines in one call, under the limits of one record. It stops at the first line that fails, prints to stderr or
meets a limit. That line then has a call of its own, which decides its fate, and the rest of the block goes on.
"""

import queue
import threading
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from sandpool.model.errors import invalid
from sandpool.model.failure import Failure, execution_failure
from sandpool.model.json_check import record_problem
from sandpool.result import Result
from sandpool.service.coordinator import Coordinator
from sandpool.service.requests import Call, JobRequest
from sandpool.service.window import Window
from sandpool.sessions.prepared import Prepared
from sandpool_workers.engines import ENGINES

BLOCK_BYTES = 64 << 10  # A block of about this size keeps a worker busy for some milliseconds.
NOT_UTF8 = "the record is not UTF-8"
_TURN_SECONDS, _TURN_RECORDS, _TURN_BYTES = 0.1, 1024, 1 << 20
# If a block stops within this many lines, its records fail too often for blocks to pay, so the next few go one by one.
_FEW_LINES, _LINES_ONE_BY_ONE = 16, 256
_SPACE = b" \t\r"


class Done(NamedTuple):
    """What came of one record or, if all of them succeeded, of several in a row."""

    line: int  # The number of the first, from 1.
    records: int
    output: bytes  # Whole lines, unless jq's flags say otherwise.
    printed: bytes = b""  # Anything else that the script wrote, which is for stderr.
    failure: Failure | None = None
    record: bytes = b""  # The line, if it failed.


class _Lines(NamedTuple):
    number: int
    data: bytes
    is_block: bool = False


_Item = tuple[JobRequest | Result, _Lines]


def _refusal(failure: Failure) -> Result:
    return Result(language="", status=failure.status, failure=failure)


def _count_records(block: bytes) -> int:
    if block.startswith(b"{") + block.count(b"\n{") == (lines := block.count(b"\n")):  # Usually each is an object.
        return lines
    return sum(1 for line in block.split(b"\n") if line.strip(_SPACE))


def _is_utf8(data: bytes) -> bool:
    try:
        return data.isascii() or bool(data.decode())
    except UnicodeDecodeError:
        return False


class _Mapper:
    def __init__(self, coordinator: Coordinator, script: Prepared) -> None:
        self.window: Window[_Lines] = Window(coordinator)
        self._script, self._prints_values = script, not ENGINES[script.language].has_entries
        self._max_block_bytes = min(script.max_records_bytes, 4 * BLOCK_BYTES)
        self._next_line = 1

    def items(self, block: bytes | Failure) -> Iterable[_Item]:
        number = self._next_line
        if isinstance(block, Failure):
            self._next_line += 1
            return [(_refusal(block), _Lines(number, b""))]
        self._next_line += block.count(b"\n")
        if len(block) <= self._max_block_bytes and _is_utf8(block):
            return [self._as_block(number, block)]
        return self._one_by_one(number, block.split(b"\n"))

    def _as_block(self, number: int, block: bytes) -> _Item:
        return Call(self._script, block, has_records=True), _Lines(number, block, True)

    def _one_by_one(self, first: int, lines: list[bytes]) -> Iterator[_Item]:
        script = self._script
        for number, line in enumerate(lines, first):
            if not (record := line.removesuffix(b"\r")).strip(_SPACE):
                continue
            # jq reads the line itself, as it would natively. For the others it must be one value, and no more.
            if problem := _record_problem(record, self._prints_values):
                yield _refusal(invalid(problem, "invalid_record").failure), _Lines(number, record)
            else:
                yield Call(script, b"[%b]" % record if script.entry else record), _Lines(number, record)

    def take(self) -> Done:
        result, lines = self.window.take()
        if lines.is_block:
            return self._block_done(result, lines)
        failure, printed = result.failure, result.stderr_bytes
        if self._prints_values:
            # Native jq keeps what a record wrote before its error. What was cut off by a limit may be half a value.
            is_whole = failure is None or failure.reason == "script_error"
            output, printed = result.stdout_bytes if is_whole else b"", printed if failure is None else b""
        else:
            if failure is None and result.value_omitted:
                failure = execution_failure("script_error", f"the value cannot be returned: {result.value_omitted}")
            value = result.value_json
            output, printed = b"" if value in (None, b"null") else b"%b\n" % value, result.stdout_bytes + printed
        return Done(lines.number, 1, output, printed, failure, lines.data if failure else b"")

    def _block_done(self, result: Result, block: _Lines) -> Done:
        done_bytes = 0 if result.failure else int(result.value_json or 0)
        done, rest = block.data[:done_bytes], block.data[done_bytes:]
        if rest:
            lines_done = done.count(b"\n")
            count, number = _LINES_ONE_BY_ONE if lines_done < _FEW_LINES else 1, block.number + lines_done
            *lines, rest = rest.split(b"\n", count)
            following = list(self._one_by_one(number, lines))
            self.window.add_next([*following, self._as_block(number + len(lines), rest)] if rest else following)
        return Done(block.number, _count_records(done), result.stdout_bytes if done else b"")


def _record_problem(record: bytes, is_for_jq: bool) -> str | None:
    if not _is_utf8(record):
        return NOT_UTF8
    if is_for_jq:
        return None
    problem = record_problem(record)
    return problem and f"the record is not JSON: {problem}"


def _read_ahead(
    blocks: Iterable[bytes | Failure],
    ahead: "queue.Queue[bytes | Failure | BaseException | None]",
    window: Window[_Lines],
) -> None:
    """This has a thread of its own, so that a slow pipe does not hold back the answers to what it has sent."""
    try:
        for block in blocks:
            ahead.put(block)
            window.wake()
        ahead.put(None)
    except BaseException as error:
        ahead.put(error)
    window.wake()


def map_records(
    coordinator: Coordinator, script: Prepared, blocks: Iterable[bytes | Failure]
) -> Generator[list[Done], None, None]:
    """Yields what has been done since it last did, which may be nothing, at least ten times a second.

    Args:
        blocks: Whole lines of UTF-8, each with its newline, about BLOCK_BYTES at a time. A `Failure` stands for one
            line that could not be had. Whatever it raises is raised here, once the lines before that are done.
    """
    mapper, ahead = _Mapper(coordinator, script), queue.Queue[bytes | Failure | BaseException | None](2)
    window, items, ending = mapper.window, iter(list[_Item]()), list[BaseException | None]()
    threading.Thread(target=_read_ahead, args=(blocks, ahead, window), name="sandpool-records", daemon=True).start()

    def fill() -> None:
        nonlocal items
        with suppress(queue.Empty):
            while not window.is_full:
                if item := next(items, None):
                    window.add(*item)
                elif ending:
                    return
                elif isinstance(block := ahead.get_nowait(), bytes | Failure):
                    items = iter(mapper.items(block))
                else:
                    ending.append(block)

    try:
        while True:
            fill()
            if ending and not window:
                break
            window.wait(_TURN_SECONDS)
            turn, size = list[Done](), 0
            while window.has_result and len(turn) < _TURN_RECORDS and size < _TURN_BYTES:
                turn.append(done := mapper.take())
                size += len(done.output) + len(done.printed) + len(done.record)
            yield turn
    finally:
        window.close()
    if ending[0]:
        raise ending[0]
