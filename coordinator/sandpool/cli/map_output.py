"""Writes what `sandpool map` has made: values to stdout, failures to a file or stderr, and progress to a terminal."""

import dataclasses
import select
import sys
import time
from binascii import b2a_base64
from contextlib import suppress
from pathlib import Path
from typing import Any

from sandpool.model.errors import RejectedError, invalid
from sandpool.model.failure import Failure
from sandpool.model.terminal import printable, show
from sandpool.service.records import NOT_UTF8, Done
from sandpool.sources.text import ENCODING_ADVICE

_REDRAW_SECONDS = 0.2


class ErrorsFile:
    """Has a line of JSON for each record that failed."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._file = path.open("wb")
        except OSError as error:
            raise self._unwritable(error) from None

    def _unwritable(self, error: OSError) -> RejectedError:
        return invalid(f"cannot write to --errors {self.path}: {error.strerror}")

    def add(self, line: int, failure: Failure, record: bytes) -> None:
        from sandpool.wire.answers import as_line, failure_fields

        entry: dict[str, Any] = {"line": line, "failure": failure_fields(failure)}
        if record:
            entry["record"] = text = record.decode(errors="replace")
            if text.encode() != record:
                entry["recordBase64"] = b2a_base64(record, newline=False).decode()
        try:
            self._file.write(as_line(entry))
            self._file.flush()
        except OSError as error:
            raise self._unwritable(error) from None

    def close(self) -> None:
        with suppress(OSError):  # Each line was flushed, so this can only repeat an error that has been raised.
            self._file.close()


class MapOutput:
    """Counts the records as it writes what came of them."""

    def __init__(self, errors: ErrorsFile | None, encoding: str, fail_fast: bool, shows_progress: bool) -> None:
        self._errors, self._encoding, self._fail_fast = errors, encoding, fail_fast
        self.records = self.failed = 0
        self.has_values = False
        self._shows_progress, self._shares_terminal = shows_progress, sys.stdout.isatty()
        self._began = self._drawn_at = time.monotonic()
        self._drawn = ""
        self._reader_errors = select.poll()
        self._reader_errors.register(sys.stdout, 0)

    def write(self, turn: list[Done]) -> bool:
        """Returns whether to go on. Raises BrokenPipeError if the reader has gone, even with nothing to write."""
        values: list[bytes] = []
        had_output = False
        for done in turn:
            self.records += done.records
            if done.output:
                values.append(done.output)
                had_output = self.has_values = True
            if done.printed or done.failure:
                self._write_values(values)  # These go first, so that one terminal or file has both streams in order.
                self._tell_of(done)
                if done.failure and self._fail_fast:
                    return False
        self._write_values(values)
        if not had_output and self._reader_errors.poll(0):
            raise BrokenPipeError
        self._draw()
        return True

    def _write_values(self, values: list[bytes]) -> None:
        if values:
            if self._shares_terminal:
                self.erase_progress()
            show(b"".join(values), sys.stdout)
            values.clear()

    def _tell_of(self, done: Done) -> None:
        if done.printed:
            self.erase_progress()
            show(done.printed.removesuffix(b"\n") + b"\n", sys.stderr)
        if (failure := done.failure) is None:
            return
        self.failed += 1
        if failure.message == NOT_UTF8:  # In any other encoding, the reader has spoilt a line that did not decode.
            message = f"the record is not {self._encoding.upper()}; {ENCODING_ADVICE}"
            failure = dataclasses.replace(failure, message=message)
        if self._errors:
            self._errors.add(done.line, failure, done.record)
        else:
            self.erase_progress()
            message = printable(failure.message.strip()).replace("\n", "\n  ")
            print(f"sandpool: line {done.line}: {message}", file=sys.stderr)

    def _draw(self) -> None:
        if self._shows_progress and (now := time.monotonic()) - self._drawn_at >= _REDRAW_SECONDS:
            rate = self.records / (now - self._began)
            text = f"{self.records:,} records, {rate:,.0f} a second, {self.failed:,} failed".ljust(len(self._drawn))
            self._drawn, self._drawn_at = text, now
            print(f"\r{text}", end="", file=sys.stderr, flush=True)

    def erase_progress(self) -> None:
        if self._drawn:
            print(f"\r{' ' * len(self._drawn)}\r", end="", file=sys.stderr, flush=True)
            self._drawn = ""
