"""Run one script on each JSON record of a file or a pipe, and write its values in order, one a line.

  sandpool map --jq 'select(.level == "error") | {id, at}' events.jsonl
  tail -f events.jsonl | sandpool map --js 'readJson().total * args.rate' --argjson rate=1.2
  sandpool map --file clean.py --entry transform --errors failed.jsonl events.jsonl > clean.jsonl

Without --entry, the whole script runs for each record, which is its source `input`. In JavaScript and Python, no value
or null drops the record. Limits are for each record. docs/map.md is the manual.
Exit status: 0 every record succeeded, 1 some did not, 2 bad usage or input, or the script could not be loaded.
"""

import argparse
import dataclasses
import os
import re
import stat
import sys
from contextlib import ExitStack, closing, suppress
from io import FileIO
from pathlib import Path

from sandpool.cli.map_input import RecordReader
from sandpool.cli.map_output import ErrorsFile, MapOutput
from sandpool.cli.options import add_settings, read_settings
from sandpool.cli.script_options import add_script, script_job, with_packages_for
from sandpool.model.errors import error_for, invalid
from sandpool.model.job import Job
from sandpool.model.languages import engine_named
from sandpool.model.terminal import remark, show
from sandpool.service.coordinator import Coordinator
from sandpool.service.records import map_records
from sandpool.service.requests import Prepare
from sandpool.sessions.prepared import Prepared
from sandpool.sources.text import unreadable

INTERMIXED = True
# This finds a function at the top level of JavaScript or Python. It is only for a hint, so it need not be exact.
_DEFINITION = r"""(?mx) (?:^|;[ ]?) (?:
      (?:export[ ]default|module\.exports[ ]?=)
    | (?:export[ ])? (?:async[ ])? (?:function|def)[ ] (?P<declared>[\w$]{1,128})
    | (?:export[ ])? (?:const[ ]|let[ ]|var[ ])? (?P<assigned>[\w$]{1,128}) [ ]?=[ ]? (?:async[ ]?)?
      (?:function\b | lambda\b | (?:[\w$]{1,128}|\(.{0,200}?\)(?::.{1,100}?)?) [ ]?=>)
)"""


def configure(parser: argparse.ArgumentParser) -> None:
    about = "one JSON record a line; by default, or for -, standard input"
    parser.add_argument("input", nargs="?", default="-", metavar="IN.jsonl", help=about)
    about = "run the top level once, and call this function or export with each record; may be `default`"
    parser.add_argument("--entry", metavar="NAME", help=about)
    about = "write each failure here as JSON, with its line and its record, and not to standard error"
    parser.add_argument("--errors", type=Path, metavar="FILE", help=about)
    parser.add_argument("--fail-fast", action="store_true", help="stop after the first record that fails")
    add_script(parser)
    add_settings(
        parser, "pool", "packages", "sandbox", "files", "limits", without=("root", "max_queue", "max_queue_ms")
    )


def _identity(file: int | str | os.PathLike[str]) -> tuple[int, int] | None:
    """Returns a regular file's device and inode, or None for any other kind, which a write cannot destroy."""
    with suppress(OSError):
        if stat.S_ISREG((status := os.stat(file)).st_mode):  # noqa: PTH116 - it may be a descriptor
            return status.st_dev, status.st_ino
    return None


def _refuse_overwriting(options: argparse.Namespace, job: Job, records: FileIO) -> None:
    stdout = _identity(sys.stdout.fileno())
    if stdout and stdout == _identity(records.fileno()):
        raise invalid("the output goes to the input file, which would never end; write to another file")
    if str(options.errors) == "-":
        raise invalid("--errors takes a file; leave it out to have failures on standard error")
    if options.errors and (errors := _identity(options.errors)):
        given = (options.file, options.config, *(job.files or {}).values())
        paths = [path for path in given if isinstance(path, str | Path)]
        if errors in (stdout, _identity(records.fileno()), *map(_identity, paths)):
            raise invalid(
                f"--errors {options.errors} is one of this command's inputs, or its output; name another file"
            )


def _opened(place: str, name: str) -> FileIO:
    try:
        return FileIO(0, closefd=False) if place == "-" else FileIO(place)
    except OSError as error:
        raise unreadable(name, error) from None


def _prepared(coordinator: Coordinator, job: Job, entry: str | None) -> Prepared:
    result = coordinator.run(Prepare(dataclasses.replace(job, persist=False), script := Prepared(), entry))
    # Do not repeat a message that is already on stderr, as jq's are.
    is_repeated = result.failure is not None and result.failure.message.strip() == result.stderr.strip()
    show(result.stdout_bytes + (b"" if is_repeated else result.stderr_bytes), sys.stderr)
    if result.failure:
        raise error_for(result.failure)
    return script


def _entry_hint(job: Job) -> str | None:
    if not (engine_named(job.language).has_entries and (found := list(re.finditer(_DEFINITION, job.code)))):
        return None
    name = found[-1]["declared"] or found[-1]["assigned"] or "default"
    return f"no record gave a value; to call a function with each, name it, as in --entry {name}"


def _closing_words(options: argparse.Namespace, job: Job, reader: RecordReader, output: MapOutput) -> list[str | None]:
    words = [reader.hint(output.records)]
    if output.records and not (output.has_values or options.entry):
        words.append(_entry_hint(job))
    if output.failed:
        count = f"{output.failed:,} of {output.records:,} {'record' if output.records == 1 else 'records'} failed"
        stopped = ", and --fail-fast stopped there" if options.fail_fast else ""
        words.append(count + stopped + (f"; see {options.errors}" if options.errors else ""))
    return words


def run(options: argparse.Namespace) -> int:
    settings = read_settings(options)
    job = script_job(options, settings)
    assert job is not None
    enable = settings.enable if options.enable else (job.language,)
    settings = dataclasses.replace(with_packages_for(job, settings), enable=enable, vault=None)
    name = "standard input" if options.input == "-" else options.input
    with ExitStack() as cleanup:
        file = cleanup.enter_context(_opened(options.input, name))
        _refuse_overwriting(options, job, file)
        coordinator = Coordinator(settings)
        cleanup.callback(coordinator.close, cancel=True)
        script = _prepared(coordinator, job, options.entry)
        errors = cleanup.enter_context(closing(ErrorsFile(options.errors))) if options.errors else None
        reader = RecordReader(file, name, settings, is_json="-R" not in job.flags)
        output = MapOutput(errors, settings.encoding, options.fail_fast, sys.stderr.isatty() and not file.isatty())
        cleanup.callback(output.erase_progress)
        for turn in cleanup.enter_context(closing(map_records(coordinator, script, reader.blocks()))):
            if not output.write(turn):
                break
    for words in filter(None, _closing_words(options, job, reader, output)):
        remark(words)
    return int(output.failed > 0)
