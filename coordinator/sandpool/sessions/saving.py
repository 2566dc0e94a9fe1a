"""Opens a session, dumps it as bytes, and makes it again from those. Each of these may block."""

import time
from collections.abc import Iterator, Mapping
from itertools import accumulate, pairwise
from typing import NamedTuple

from sandpool.layers.account import Account, items
from sandpool.layers.chain import Change, flattened
from sandpool.model.checked_job import CheckedJob, check_job
from sandpool.model.errors import invalid
from sandpool.model.job import Job, Source
from sandpool.model.languages import engine_named
from sandpool.model.limits import Allowance, Limits
from sandpool.recordings import container
from sandpool.recordings.files import rebound, stored
from sandpool.recordings.format import Dump, Run, SavedLayer
from sandpool.recordings.replaying import lowered, replay_job
from sandpool.recordings.tape import Replay, memory_size
from sandpool.runners.local import LocalRunner
from sandpool.sessions.session import Session, SessionState, Suspended
from sandpool.sources.files import NO_FILES, GivenFiles
from sandpool_workers.wire.messages import Kept

# A rebuilt cell always runs under the recorded values of these limits, where those are lower. They decided the order of
# its tool calls, and how much of its value it returned.
_LIMITS_THAT_SHOW = ("max_concurrent_tool_calls", "max_output_bytes")
# A cell may have caught the error of meeting this limit, so the recorded value is used too. But the caller can name
# another, since a newer engine may need more.
_LIMITS_THAT_CAN_BE_CAUGHT = ("max_memory_bytes",)
_LONGEST_PAUSE_NS = 1 << 60


class Restoring(NamedTuple):
    """A session that is being restored. If `dump.cells` do not fit its image, they have yet to be replayed."""

    session: Session
    dump: Dump
    files: GivenFiles
    suspended: Suspended | None
    needs_replay: bool


def checked_opening(
    language: str, files: Mapping[str, Source] | None, limits: Limits | None, allowance: Allowance
) -> CheckedJob:
    """Checks what a session is opened with, as the job that would have the same."""
    if not engine_named(language).has_sessions:
        raise invalid(f"{language} keeps no state, so it has no sessions; use JavaScript or Python")
    return check_job(Job(language, "", files=files, limits=limits), allowance)


def opened(account: Account, dialect: str, limits: Limits | None, files: GivenFiles, can_be_dumped: bool) -> Session:
    state = SessionState(files, account.link(None, None, files.bytes_held()))
    return Session(account, dialect, limits, state, can_be_dumped=can_be_dumped)


def dumped(session: Session, runner: LocalRunner) -> bytes:
    if not session.can_be_dumped:
        raise invalid("this session keeps no recordings, so it cannot be dumped")
    state, image = session.state, runner.image(session.language)
    dump = Dump(session.dialect, state.cells_run, session.clock_ns, time.time_ns(), packages=image.packages)
    dump.cells, dump.file_count = list(filter(None, items(state.history))), len(state.files.entries)
    dump.suspended, files = state.suspended.item if state.suspended else (None, state.files)
    dump.files = stored(files)
    if state.layer is None:
        return container.pack(dump)
    layer = flattened(state.layer)
    dump.layer = SavedLayer(image.sha256, layer.kept.heap_pages, layer.kept.globals, list(map(len, layer.patches)))
    return container.pack(dump, layer.patches)


def begin_restoring(
    dump: Dump, patches: memoryview, opening: CheckedJob, limits: Limits | None, runner: LocalRunner, account: Account
) -> Restoring:
    """`opening` has the caller's files. Raises ScriptError if the pool's sessions have no room for this one."""
    image = runner.image(opening.language)
    every_file = GivenFiles(rebound(dump.files, runner.read_files(opening)), len(dump.files))
    mounted = dump.cells[-1].file_count if dump.cells else 0
    suspended = Suspended(dump.suspended, GivenFiles(every_file.entries, mounted)) if dump.suspended else None
    needs_replay = dump.layer is not None and dump.layer.image != image.sha256
    files = NO_FILES if needs_replay else GivenFiles(every_file.entries[: dump.file_count], mounted)
    state = SessionState(files, account.link(None, None, files.bytes_held()))
    if dump.layer and not needs_replay:
        history = state.history
        for run in dump.cells:
            history = account.link(history, run, memory_size(run))
        ends = accumulate(dump.layer.patch_sizes, initial=0)
        kept = Kept(dump.layer.heap_pages, dump.layer.globals)
        change = Change([bytes(patches[start:end]) for start, end in pairwise(ends)], kept)
        state = state._replace(history=history, layer=account.link(None, change, change.size))
    clock_ns = dump.clock_ns + min(max(0, time.time_ns() - dump.wall_ns), _LONGEST_PAUSE_NS)
    session = Session(account, opening.dialect, limits, state, clock_ns=clock_ns, packages=dump.packages)
    return Restoring(session, dump, every_file, suspended, needs_replay)


def cells_to_replay(restoring: Restoring, allowance: Allowance) -> Iterator[tuple[Run, CheckedJob, GivenFiles]]:
    """Yields each kept cell as a job, with the files that the session had once that cell had brought its own."""
    session, dump, files = restoring.session, restoring.dump, NO_FILES
    for run in dump.cells:
        job = replay_job(Replay(run, packages=dump.packages), allowance, session.limits, None)
        if run.file_count > len(files.entries):
            files = GivenFiles(restoring.files.entries[: run.file_count], len(files.entries))
        job = lowered(job, session.limits, _LIMITS_THAT_CAN_BE_CAUGHT)
        yield run, lowered(job, None, _LIMITS_THAT_SHOW), files
        files = files.all_mounted()
