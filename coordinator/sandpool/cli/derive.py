"""Run one script over files, stored outputs or piped input.

  curl -s https://example.com/items.json | sandpool derive --jq '.items[].id'
  sandpool derive --js 'readLines("log").filter(l => l.includes(args.level)).length' log=app.log --arg level=ERROR
  sandpool derive --python 'import csv, sys; sum(1 for _ in csv.DictReader(sys.stdin))' people.csv
  sandpool derive --file report.py --with-file sales.xlsx --out-dir reports

A source without an alias is called `input`, as is piped input when no source is named. A source that is a file can
also be opened by its base name.
Exit status: 0 success, 1 the script failed or a file was too large to save, 2 bad usage or input, 124 timeout.
"""

import argparse
import dataclasses
import os
import re
import stat
import sys
from collections.abc import Collection
from contextlib import ExitStack, closing
from pathlib import Path

from sandpool.cli.file_options import STORED_OUTPUT
from sandpool.cli.options import add_row_budget, add_settings, read_settings
from sandpool.cli.out_dir import OutDir
from sandpool.cli.script_options import add_script, script_job, with_packages_for
from sandpool.model.checked_job import ALIAS
from sandpool.model.errors import SandpoolError, invalid
from sandpool.model.job import EmptyPipe, Job, Output, Source
from sandpool.model.json_text import value_text
from sandpool.model.languages import engine_named
from sandpool.model.row_budget import check_budget
from sandpool.model.terminal import remark, show
from sandpool.result import Result
from sandpool.service.coordinator import Coordinator
from sandpool.service.requests import Derive
from sandpool.sources.base_names import with_sources_as_files
from sandpool.sources.text import TooLargeError, over_input_limit, read_text, unreadable

INTERMIXED = True
_NAMES_SHOWN = 5
_LIMIT_FLAGS = {
    "timeout": "--timeout-ms",
    "cpu_limit": "--max-cpu-ms",
    "memory_limit": "--max-memory-bytes",
    "output_limit": "--max-output-bytes",
}
# This finds the usual ways to read the source called `input`. It is only for a warning, so it need not be exact.
_READS_STDIN = r"\bstdin\b|\bfileinput\b|\breadFileSync\(\s*0\b|\bopen\(\s*0\b"
_EXIT_STATUS = {"success": 0, "failed": 1, "cancelled": 1, "timed_out": 124, "rejected": 2, "unavailable": 2}


def configure(parser: argparse.ArgumentParser) -> None:
    about = "a file, an OUTPUT_ID[:STREAM] from the vault, or - for standard input"
    parser.add_argument("sources", nargs="*", metavar="[ALIAS=]SOURCE", help=about)
    parser.add_argument("--no-stdin", action="store_true", help="do not read piped input")
    parser.add_argument(
        "--format", choices=("text", "json", "rows"), default="text", help="how to show the result (text)"
    )
    add_row_budget(parser)
    parser.add_argument("--out-dir", metavar="DIR", help="save the files that the script writes in this folder")
    parser.add_argument("--overwrite", action="store_true", help="let those replace files that are in --out-dir")
    add_script(parser)
    unused = ("root", "workers", "max_queue", "max_queue_ms", "max_jobs_per_worker")
    add_settings(parser, "pool", "packages", "sandbox", "files", "vault", "limits", without=unused)


def _named(words: list[str]) -> dict[str, str]:
    """Parses each `[ALIAS=]SOURCE` argument, and returns the sources by alias."""
    places: dict[str, str] = {}
    for word in words:
        alias, equals, place = word.partition("=")
        if not (equals and ALIAS.fullmatch(alias)):
            alias, place = "input", word
        elif os.path.lexists(word):
            raise invalid(f"{word} is a file, but reads as ALIAS=FILE; write ./{word} for that file")
        if alias in places:
            aliases = f"give each its own alias, as in a={places[alias]} b={place}"
            files = "or give each with --with-file, whose files jq reads as one stream"
            raise invalid(f"two sources are called {alias}; {aliases}, {files}")
        if place == "-" and place in places.values():
            raise invalid("standard input can be read only once; name - for one source, and use that alias twice")
        places[alias] = place
    return places


def _piped(coordinator: Coordinator) -> str:
    max_bytes = coordinator.allowance.defaults.max_input_bytes
    try:
        return read_text(sys.stdin.buffer, "standard input", coordinator.settings, max_bytes) if sys.stdin else ""
    except TooLargeError:
        raise over_input_limit("standard input", max_bytes) from None
    except OSError as error:
        raise unreadable("standard input", error) from None


def _implied_sources(coordinator: Coordinator) -> dict[str, Source]:
    """Returns the sources of a command that names none: whatever is piped to it."""
    if not sys.stdin or sys.stdin.isatty():
        return {}
    if text := _piped(coordinator):
        return {"input": text}
    # An empty device is /dev/null, which is how a job runner says that it pipes nothing.
    return {} if stat.S_ISCHR(os.fstat(sys.stdin.fileno()).st_mode) else {"input": EmptyPipe()}


def _source(place: str, coordinator: Coordinator) -> Source:
    if stored := STORED_OUTPUT.fullmatch(place):
        return Output(stored[1], stored[2])
    return _piped(coordinator) if place == "-" else Path(place)


def _show_text(result: Result) -> None:
    value = value_text(result.value_json, result.stdout_bytes)
    show(result.stdout_bytes if value is None else value.removesuffix(b"\n") + b"\n", sys.stdout)
    show(result.stderr_bytes, sys.stderr)
    # Do not repeat a message that is already on stderr, as jq's are.
    if result.failure and result.failure.message.strip() not in result.stderr:
        remark(result.failure.message)
    if result.failure and (flag := _LIMIT_FLAGS.get(result.failure.reason)):
        remark(f"to allow more, raise {flag}")
    if result.output_id:
        remark(f"stored as {result.output_id}")


def _show(result: Result, form: str, max_row_bytes: int) -> None:
    if form == "json":
        from sandpool.wire.answers import as_line, derive_answer

        show(as_line(derive_answer(result)), sys.stdout)
    elif form == "rows":
        show(result.rows(max_row_bytes).removesuffix("\n").encode() + b"\n", sys.stdout)
    else:
        _show_text(result)
    if result.value_omitted and form != "rows":  # Rows hold this warning themselves.
        remark(f"the script's value was left out: {result.value_omitted}")


def _tell_of_files(names: Collection[str], what: str, advice: str = "") -> None:
    """Says on stderr what became of these files. The script chose their names, so each is quoted and escaped."""
    if names:
        count = "1 file was" if len(names) == 1 else f"{len(names)} files were"
        shown = [repr(name[:200]) for name in list(names)[:_NAMES_SHOWN]] + ["..."] * (len(names) > _NAMES_SHOWN)
        remark(f"{count} {what} ({', '.join(shown)}){advice}")


def _deliver(result: Result, form: str, max_row_bytes: int, out_dir: OutDir | None) -> int:
    """Saves the result's files, shows the rest of it, and returns the exit status."""
    try:
        if out_dir:  # This comes first, since showing the result ends the command if its reader has left.
            out_dir.save(result.files)
    except SandpoolError:
        _show(result, form, max_row_bytes)
        raise
    _show(result, form, max_row_bytes)
    if out_dir:
        _tell_of_files(result.files, f"saved in {out_dir.path}")
    elif form != "json":  # JSON holds the files themselves.
        _tell_of_files(result.files, "made but not saved", "; to save files, give --out-dir DIR")
    _tell_of_files(result.files_omitted, "too large to return", "; raise --max-output-bytes")
    return 1 if out_dir and result.files_omitted else _EXIT_STATUS[result.status]


def _warn_of_empty_stdin(job: Job) -> None:
    """A script that reads standard input when its data is in a file gets nothing, and may well succeed."""
    has_input = not isinstance((job.sources or {}).get("input", EmptyPipe()), EmptyPipe)
    if job.files and not has_input and job.language != "jq" and re.search(_READS_STDIN, job.code):
        name = next(iter(job.files))
        remark(f"the script's standard input is empty; to read a file, open it by its name, such as {name!r}")


def run(options: argparse.Namespace) -> int:
    settings = read_settings(options)
    job, places = script_job(options, settings), _named(options.sources)
    assert job is not None
    check_budget(options.max_row_bytes)
    if options.overwrite and options.out_dir is None:
        raise invalid("--overwrite is for the files in --out-dir; give that too")
    if settings.vault is None and any(map(STORED_OUTPUT.fullmatch, places.values())):
        from sandpool.vault import default_directory

        settings = dataclasses.replace(settings, vault=default_directory())
    enable = settings.enable if options.enable else (job.language,)
    with ExitStack() as cleanup:
        coordinator = Coordinator(dataclasses.replace(with_packages_for(job, settings), enable=enable, workers=1))
        cleanup.callback(coordinator.close, cancel=True)
        # Start now, so that the engine loads while the input is read.
        coordinator.prepare(engine_named(job.language).language)
        out_dir = None
        if options.out_dir is not None:
            out_dir = cleanup.enter_context(closing(OutDir(options.out_dir, options.overwrite)))
        sources = {alias: _source(place, coordinator) for alias, place in places.items()}
        if not (sources or options.no_stdin):
            sources = _implied_sources(coordinator)
        job = with_sources_as_files(dataclasses.replace(job, sources=sources), coordinator.packages)
        _warn_of_empty_stdin(job)
        result = coordinator.run(Derive(job))
        return _deliver(result, options.format, options.max_row_bytes, out_dir)
