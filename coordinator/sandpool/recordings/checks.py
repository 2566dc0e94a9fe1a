"""Checks what a recording or a dump says, beyond the types of its fields, since anyone may have written it."""

from collections.abc import Iterator

from sandpool.model.files import name_problem
from sandpool.model.json_check import json_problem
from sandpool.model.languages import engine_named
from sandpool.model.limits import LIMITS
from sandpool.model.tool_names import are_spellings
from sandpool.recordings.container import refusal
from sandpool.recordings.format import Called, Dump, File, Recording, Reply, Run
from sandpool.recordings.tape import call_event
from sandpool_workers.wire.buffer import CLOCK_ENTRY, FIRST_FILE, FIRST_PACKAGE_FILE
from sandpool_workers.wire.files import MAX_FILES
from sandpool_workers.wire.messages import MAX_PATCH_BYTES

MAX_SESSION_FILES = FIRST_PACKAGE_FILE - FIRST_FILE
_MAX_NEW_FILES = 2 * MAX_FILES  # A cell may be the first to use its session's files, and bring its own too.


def check_recording(recording: Recording) -> None:
    """Raises RejectedError, with the cause."""
    for problem in _problems_of_recording(recording):
        raise refusal(Recording, f"it is malformed ({problem})")


def check_dump(dump: Dump, patch_bytes: int) -> None:
    """Raises RejectedError, with the cause."""
    for problem in _problems_of_dump(dump, patch_bytes):
        raise refusal(Dump, f"it is malformed ({problem})")


def _problems_of_recording(recording: Recording) -> Iterator[str]:
    if recording.run.cell or recording.run.variables is not None:
        yield "it is of a cell"
    if len(recording.files) > MAX_FILES:
        yield "it has too many files"
    yield from _problems_of_files(recording.files)
    yield from _problems_of_run(run := recording.run)
    if prepared := recording.prepared:
        if prepared.cell or prepared.variables is not None or prepared.ending.reason:
            yield "its script was not prepared"
        if prepared.entry and (not run.arguments.startswith(b"[") or json_problem(run.arguments)):
            yield "its arguments are not a JSON array"
        if list(run.sources) != ([] if prepared.entry else ["input"]):
            yield "its call has the wrong sources"
        yield from _problems_of_run(prepared)


def _problems_of_dump(dump: Dump, patch_bytes: int) -> Iterator[str]:
    sizes = dump.layer.patch_sizes if dump.layer else []
    if sum(sizes) != patch_bytes or not all(0 < size <= MAX_PATCH_BYTES for size in sizes):
        yield "the sizes of its patches are wrong"
    if bool(dump.cells) != bool(dump.layer):
        yield "it has cells without a layer, or a layer without cells"
    if any(cell.pending for cell in dump.cells) or (dump.suspended and not dump.suspended.pending):
        yield "a cell is suspended that should not be, or is not that should be"
    mounted = 0
    for cell in dump.cells:
        if not mounted <= cell.file_count <= mounted + _MAX_NEW_FILES:
            yield "a cell has the wrong number of files"
        mounted = cell.file_count
    file_count = dump.suspended.file_count if dump.suspended else dump.file_count
    if not mounted <= dump.file_count <= min(mounted + MAX_FILES, file_count):
        yield "the session has the wrong number of files"
    if dump.cells and dump.file_count != mounted:
        yield "it has files that no cell was given"
    if not file_count == len(dump.files) <= min(mounted + _MAX_NEW_FILES, MAX_SESSION_FILES):
        yield "it has the wrong number of files"
    yield from _problems_of_files(dump.files)
    for cell in (*dump.cells, dump.suspended) if dump.suspended else dump.cells:
        if engine_named(cell.language) is not engine_named(dump.language):
            yield "a cell is in another language"
        if not 0 < cell.cell <= dump.cells_run:
            yield "a cell has the wrong number"
        yield from _problems_of_run(cell)


def _problems_of_files(files: list[File]) -> Iterator[str]:
    for file in files:
        if problem := name_problem(file.name):
            yield f"the file name {file.name!r:.80} {problem}"
        if file.data is not None and len(file.data) != file.size:
            yield f"the file {file.name!r:.80} has the wrong size"


def _problems_of_run(run: Run) -> Iterator[str]:
    if len(run.clock) % CLOCK_ENTRY.size:
        yield "its clock is cut short"
    if any(name not in LIMITS or value < LIMITS[name].minimum for name, value in run.limits.items()):
        yield "it has a limit that cannot be"
    if not (are_spellings(run.tools) and are_spellings(run.functions) and set(run.functions) <= set(run.tools)):
        yield "it has too many tools, or one whose name cannot be"
    for text in (run.script, *run.sources.values()):
        try:
            text.decode()
        except UnicodeDecodeError:
            yield "its script or a source is not UTF-8"
    for text in (run.args, b"{}" if run.variables is None else run.variables):
        if not text.lstrip().startswith(b"{") or json_problem(text):
            yield "its args or variables are not a JSON object"
    yield from _problems_of_calls(run)


def _problems_of_calls(run: Run) -> Iterator[str]:
    """Each call is answered at most once, and after it was made. A suspended run accounts for all of them."""
    calls: list[Called] = []
    unanswered: set[int] = set()

    def answer(replies: list[Reply]) -> Iterator[str]:
        for reply in replies:
            if reply.call not in unanswered or (reply.value is not None and not reply.value.strip()):
                yield "it has a reply to no call, or an empty one"
            if reply.finishes and json_problem(reply.value or b""):
                yield "it was finished with a value that is not JSON"
            unanswered.remove(reply.call)

    for event in run.events:
        if isinstance(event, Called):
            unanswered.add(len(calls))
            calls.append(event)
        else:
            yield from answer(event.replies)
    yield from answer(run.held)
    if run.pending and sorted(unanswered) != [pending.call for pending in run.pending]:
        yield "its pending calls are not those that have no reply"
    if bool(run.pending) != (run.ending.reason == "suspended"):
        yield "it is suspended without pending calls, or the other way round"
    if (run.pending and run.ending.stopped_because is None) or (
        run.ending.stopped_because is not None and not run.ending.reason
    ):
        yield "its ending contradicts itself"
    for pending in run.pending:
        # Whoever approves a call must be shown the very arguments that the script will pass again.
        if call_event(pending.name, pending.args, pending.kwargs) != calls[pending.call]:
            yield "a pending call is not as it was made"
        is_shaped = (pending.args[:1], pending.kwargs[:1]) == (b"[", b"{")
        if not is_shaped or any(map(json_problem, (pending.args, pending.kwargs, pending.payload))):
            yield "a pending call is not JSON"
