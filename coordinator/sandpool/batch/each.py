"""Plans a batch that runs one script over many files, or over each line of one file."""

import codecs
import dataclasses
import glob
import os
import stat
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from sandpool.batch.plan import InputStamps, Item, Plan, decoding_of, fingerprint, packages_fingerprint, status_of
from sandpool.batch.results_file import Destination
from sandpool.batch.steady_file import SteadyFile, lines_of
from sandpool.model.checked_job import check_job
from sandpool.model.errors import SandpoolError, invalid
from sandpool.model.job import Job, Source
from sandpool.model.settings import Settings
from sandpool.result import Result
from sandpool.service.coordinator import Coordinator
from sandpool.service.requests import Call, Derive, Prepare, Refused
from sandpool.service.responses import Response
from sandpool.sessions.prepared import Prepared
from sandpool.sources.text import ENCODING_ADVICE, check_byte_order_mark, over_input_limit, packing_advice, unreadable
from sandpool.wire.answers import Answer, answer_to
from sandpool.wire.lines import InputLine
from sandpool.wire.messages import Message

_WAIT_SECONDS = 0.1


def _answer(name: str | int, response: Response) -> Answer:
    return answer_to(Message(id=name), response)


def _files_fingerprint(files: Mapping[str, Source], settings: Settings, destination: Destination) -> str:
    """Returns one fingerprint for the files that every job is given. Raises if the results would overwrite one."""
    stamps = InputStamps(settings)
    for name, content in files.items():
        if isinstance(content, bytes):
            stamps.add(f"{name}\0{fingerprint(content)}", None)
        elif isinstance(content, os.PathLike):
            destination.refuse_input(content, status := status_of(content))
            stamps.add(f"{name}\0{os.fspath(content)}", status)
    return stamps.fingerprint()


class _Script:
    """The script that runs over every input.

    It is checked once, here, so that a mistake in it gives one error and not one for each input.
    """

    def __init__(self, job: Job, settings: Settings, destination: Destination) -> None:
        checked = check_job(dataclasses.replace(job, input=""), settings.allowance())
        self._job = job
        self.max_input_bytes = checked.bounds.max_input_bytes
        self._prepared: Prepared | None = None
        # An input that may not fit beside the rest goes as a plain job, so that it is refused in the same words.
        self._max_call_bytes = self.max_input_bytes - checked.size
        self.fingerprints = {
            "script": fingerprint(b"%b\0%b" % (job.language.encode(), checked.script)),
            "arguments": fingerprint(b"%b\0%b" % (" ".join(checked.flags).encode(), checked.args)),
        } | packages_fingerprint(settings)
        if job.seed is not None or job.now is not None:
            self.fingerprints["--seed or --now"] = fingerprint(repr((checked.seed, checked.now_ns)).encode())
        if job.files:
            self.fingerprints["files"] = _files_fingerprint(job.files, settings, destination)

    def prepare(self, coordinator: Coordinator) -> Iterator[None]:
        """Compiles the script once for all the inputs, unless that would change any result.

        A syntax error or a compiler's warning belongs in each result, so it leaves them plain jobs. So does a cluster,
        which refuses to prepare a script.
        """
        script, ended = Prepared(), threading.Event()

        def respond(response: Response) -> None:
            if isinstance(response, Result) and not (response.failure or response.stderr_bytes):
                self._prepared = script
            ended.set()

        coordinator.start(Prepare(self._job, script), respond)
        while not ended.wait(_WAIT_SECONDS):
            yield

    def over(self, name: str | int, source: Source, size: int = 0) -> Item:
        if self._prepared and size <= self._max_call_bytes:
            return Item(name, Call(self._prepared, source, id=name), partial(_answer, name), size)
        script = self._job
        job = Job(
            script.language,
            script.code,
            input=source,
            files=script.files,
            args=script.args,
            flags=script.flags,
            id=name,
            seed=script.seed,
            now=script.now,
        )
        return Item(name, Derive(job), partial(_answer, name), size)

    @staticmethod
    def refused(name: str | int, error: SandpoolError) -> Item:
        return Item(name, Refused(Derive.op, error.failure), partial(_answer, name))


def _files_under(folder: str) -> Iterator[str]:
    def fail(error: OSError) -> None:
        raise unreadable(error.filename, error)

    for parent, folders, files in os.walk(folder, onerror=fail):
        folders[:] = [name for name in folders if not name.startswith(".")]
        yield from (os.path.join(parent, name) for name in files if not name.startswith("."))  # noqa: PTH118


def _matches(word: str) -> list[str]:
    """Returns the files that a file name, folder or glob stands for.

    A name that exists is never taken for a glob. The files are sorted as bytes, so that their order does not depend on
    the locale.
    """
    names = [word] if os.path.lexists(word) else glob.glob(word, recursive=True)  # noqa: PTH207 - keeps the spelling
    found = {file for name in names for file in (_files_under(name) if os.path.isdir(name) else [name])}  # noqa: PTH112
    if not found:
        raise invalid(f"--each {word}: no file has that name, matches it, or is in that folder")
    return sorted(found, key=os.fsencode)


def plan_each_file(job: Job, words: Sequence[str], settings: Settings, destination: Destination) -> Plan:
    script, stamps = _Script(job, settings, destination), InputStamps(settings)
    is_special: dict[str, bool] = {}
    for word in words:
        for name in _matches(word):
            status = status_of(name)
            # Skip this batch's own results, which a folder or a glob may include when the batch is resumed.
            if name in is_special or (name != word and destination.was_written_by_a_batch(status)):
                continue
            destination.refuse_input(name, status)
            stamps.add(name, status)
            is_special[name] = status is not None and not stat.S_ISREG(status.st_mode)

    def items() -> Iterator[Item]:
        for name, special in is_special.items():
            shown = os.fsencode(name).decode(errors="backslashreplace")
            if special:  # Opening a pipe could block for ever.
                yield script.refused(shown, invalid(f"{shown} is a pipe or a device; save its data in a regular file"))
            else:
                yield script.over(shown, Path(name))

    # An inline file shares the limit on input with each source, whose size is not known until its job reads it.
    has_inline_files = any(isinstance(content, bytes) for content in (job.files or {}).values())
    fingerprints = script.fingerprints | {"inputs": stamps.fingerprint()}
    return Plan(len(is_special), fingerprints, items, None if has_inline_files else script.prepare)


def _as_utf8(blocks: Iterable[bytes], path: Path, settings: Settings) -> Iterator[bytes]:
    """Converts a file's blocks to UTF-8.

    If decoding is strict, one bad byte refuses the whole file, because in the wrong encoding any line may be misread.
    """
    encoding = settings.encoding
    decoder, line = codecs.getincrementaldecoder(encoding)(settings.encoding_errors), 1
    advice = ENCODING_ADVICE
    try:
        for number, block in enumerate(blocks):
            if number == 0:
                advice = packing_advice(block) or advice
            data = decoder.decode(block).encode()
            if number == 0:
                check_byte_order_mark(block, str(path), encoding)
            yield data
            line += data.count(b"\n")
        yield decoder.decode(b"", final=True).encode()
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            line += error.object[: error.start].decode(encoding, "replace").count("\n")
        raise invalid(f"{path} is not {encoding.upper()} (line {line}); {advice}") from None


def plan_each_line(job: Job, path: Path, settings: Settings, destination: Destination) -> Plan:
    script, file = _Script(job, settings, destination), SteadyFile(path)
    destination.refuse_input(path, file.status)

    def lines(hashing: bool) -> Iterator[InputLine]:
        max_bytes = script.max_input_bytes + len(codecs.BOM_UTF8 + b"\r")
        return lines_of(_as_utf8(file.blocks(hashing=hashing), path, settings), max_bytes)

    def item(line: InputLine) -> Item:
        if line.over_limit is not None:
            return script.refused(line.number, over_input_limit(f"line {line.number}", script.max_input_bytes))
        return script.over(line.number, line.data.removesuffix(b"\r").decode(), len(line.data))

    total = sum(1 for _ in lines(hashing=True))
    inputs = fingerprint(f"{decoding_of(settings)}\0{file.fingerprint()}".encode())
    return Plan(
        total, script.fingerprints | {"inputs": inputs}, lambda: map(item, lines(hashing=False)), script.prepare
    )
