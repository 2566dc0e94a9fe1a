"""The results file, which holds only answers, and the sidecar file that says which batch they belong to.

The sidecar is written once, while the results file is empty. Progress is recorded only by the results file itself, so
there is no moment at which a kill could leave the two inconsistent.
"""

import fcntl
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import msgspec

from sandpool.batch.plan import Item, Plan, status_of
from sandpool.batch.tally import Tally, Verdict, verdict
from sandpool.model.errors import StorageError, invalid
from sandpool.model.failure import STORAGE, Failure

FORMAT = 1
_MAX_SIDECAR_BYTES = 1 << 16
_START_AGAIN = "start again with --overwrite, or name another --out"


class _Versioned(msgspec.Struct):
    format: int


class _Sidecar(_Versioned):
    fingerprints: dict[str, str]


class _Execution(msgspec.Struct, rename="camel"):
    status: str
    duration_ms: float


class _Failure(msgspec.Struct):
    kind: str
    reason: str
    message: str


class _Step(msgspec.Struct, rename="camel", kw_only=True):
    value_omitted: str | None = None
    files_omitted: tuple[str, ...] = ()


class _Recorded(_Step):
    """As much of an answer in the results file as a resume needs."""

    id: str | int | None
    tool_status: str
    derive_execution: _Execution | None = None
    failure: _Failure | None = None
    failed: int = 0
    steps: tuple[_Step, ...] = ()

    def verdict(self) -> Verdict:
        failure = Failure(self.failure.kind, self.failure.reason, self.failure.message) if self.failure else None
        duration_ms = self.derive_execution.duration_ms if self.derive_execution else None
        omitted = tuple(part.value_omitted for part in (self, *self.steps) if part.value_omitted)
        omitted_files = sum(len(part.files_omitted) for part in (self, *self.steps))
        return verdict(failure, duration_ms, self.failed, omitted, omitted_files)


_read_recorded = msgspec.json.Decoder(_Recorded).decode


class Destination:
    """Where results are to go. Nothing is touched until `open`, so that a plan can first check its inputs."""

    def __init__(self, path: Path, *, resume: bool = False, overwrite: bool = False) -> None:
        if resume and overwrite:
            raise invalid("resume keeps the results so far and overwrite drops them; choose one")
        self.path, self._sidecar = path, Path(f"{path}.resume")
        self._resume, self._overwrite = resume, overwrite
        results, sidecar = status_of(self.path), status_of(self._sidecar)
        for name, status in ((self.path, results), (self._sidecar, sidecar)):
            if status and not stat.S_ISREG(status.st_mode):
                raise invalid(f"{name} is not a regular file, which a batch needs to resume; name another --out")
        if results and not (resume or overwrite):
            raise self._exists()
        self._own = {(status.st_dev, status.st_ino) for status in (results, sidecar) if status}
        self._written_by_a_batch = bool(results and (sidecar or not results.st_size))

    def _exists(self) -> Exception:
        return invalid(f"{self.path} exists; go on with --resume, {_START_AGAIN}")

    def _is_own(self, status: os.stat_result | None) -> bool:
        return status is not None and (status.st_dev, status.st_ino) in self._own

    def was_written_by_a_batch(self, status: os.stat_result | None) -> bool:
        """Whether this file is the results file or sidecar that an earlier run left at the destination."""
        return self._written_by_a_batch and self._is_own(status)

    def refuse_input(self, name: object, status: os.stat_result | None) -> None:
        """Raises if this input is the results file or its sidecar.

        Files are compared by device and inode, so that a link or another spelling of the path is caught too.
        """
        if self._is_own(status):
            raise invalid(f"{name} is an input, and --out {self.path} would write over it; name another --out")

    @contextmanager
    def open(self, plan: Plan, items: Iterator[Item], tally: Tally) -> Iterator["Appender"]:
        """Opens and locks the results file.

        When resuming, it consumes the `items` that already have a result, and counts those results in `tally`.
        """
        exclusive = 0 if self._resume or self._overwrite else os.O_EXCL
        with _storing(self.path):
            try:
                descriptor = os.open(self.path, os.O_RDWR | os.O_CREAT | os.O_APPEND | exclusive, 0o666)
            except FileExistsError:
                raise self._exists() from None
        with os.fdopen(descriptor, "rb") as file:
            with _storing(self.path):
                self._lock(descriptor)
                if self._resume and os.fstat(descriptor).st_size:
                    self._check_sidecar(plan)
                    os.ftruncate(descriptor, self._count_results(file, items, tally))
                else:
                    self._begin(descriptor, plan)
            yield Appender(self.path, descriptor)
            with _storing(self.path):
                os.fsync(descriptor)

    def _lock(self, descriptor: int) -> None:
        try:
            # The kernel releases this lock however the process ends.
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise invalid(f"another batch is writing {self.path}; wait for it, or name another --out") from None

    def _begin(self, descriptor: int, plan: Plan) -> None:
        """Empties the results file, and then writes the sidecar for this plan."""
        # Open the sidecar first, so that old results are not dropped for a batch that cannot start.
        with _storing(self._sidecar), self._sidecar.open("ab") as sidecar:
            os.ftruncate(descriptor, 0)
            os.fsync(descriptor)
            sidecar.truncate(0)
            sidecar.write(msgspec.json.format(msgspec.json.encode(_Sidecar(FORMAT, plan.fingerprints))) + b"\n")
            sidecar.flush()
            os.fsync(sidecar.fileno())

    def _check_sidecar(self, plan: Plan) -> None:
        """Raises unless the sidecar shows that the existing results came from this same plan."""
        try:
            with self._sidecar.open("rb") as file:
                data = file.read(_MAX_SIDECAR_BYTES)
            version = msgspec.json.decode(data, type=_Versioned).format
            then = msgspec.json.decode(data, type=_Sidecar).fingerprints if version == FORMAT else None
        except (OSError, ValueError, RecursionError) as error:
            why = f"{self._sidecar}, which says what batch it is from, cannot be read"
            raise self._cannot_resume(f"{why} ({getattr(error, 'strerror', error)})") from None
        if then is None:
            raise self._cannot_resume(f"it has format {version}, which needs a later sandpool than this one")
        if ("jobs file" in then) != ("jobs file" in plan.fingerprints):
            raise self._cannot_resume(f"it came from {'a jobs file' if 'jobs file' in then else 'a single script'}")
        if changed := [name for name in plan.fingerprints | then if then.get(name) != plan.fingerprints.get(name)]:
            raise self._cannot_resume(f"the {' and the '.join(changed)} changed since it was begun")

    def _count_results(self, file: BinaryIO, items: Iterator[Item], tally: Tally) -> int:
        """Counts the results already in the file, and returns the length in bytes of its whole lines.

        A last line without a newline was only partly written, so its job runs again.
        """
        length = 0
        for number, line in enumerate(file, 1):
            if not line.endswith(b"\n"):
                break
            try:
                answer = _read_recorded(line)
            except (ValueError, RecursionError):
                answer = None
            if answer is None or (item := next(items, None)) is None or item.id != answer.id:
                mend = "remove that line and all after it, to run those jobs again"
                raise self._cannot_resume(f"its line {number} is not the answer to job {number}", f"{mend}; or ")
            tally.add(answer.verdict())
            length += len(line)
        return length

    def _cannot_resume(self, why: str, advice: str = "") -> Exception:
        return invalid(f"cannot resume {self.path}: {why}; {advice}{_START_AGAIN}")


class Appender:
    def __init__(self, path: Path, descriptor: int) -> None:
        self._path, self._descriptor = path, descriptor

    def write(self, data: bytes) -> None:
        left = memoryview(data)
        with _storing(self._path, "; mend that, then go on with --resume"):
            while left:
                left = left[os.write(self._descriptor, left) :]


@contextmanager
def _storing(path: Path, advice: str = "") -> Iterator[None]:
    """Turns an OSError into a StorageError that names `path`."""
    try:
        yield
    except OSError as error:
        raise StorageError(
            Failure(STORAGE, "unwritable_file", f"cannot write {path}: {error.strerror}{advice}")
        ) from None
