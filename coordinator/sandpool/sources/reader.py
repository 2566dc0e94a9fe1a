"""Reads a job's sources as UTF-8, and finds its files, within its limits on input."""

import codecs
import fcntl
import os
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from sandpool.model.checked_job import CheckedJob, encoded
from sandpool.model.errors import RejectedError, SandpoolError, UnavailableError, invalid
from sandpool.model.failure import NO_SOURCE, Failure
from sandpool.model.job import OptionalFile, Output, Source
from sandpool.model.settings import Settings
from sandpool.model.user_folders import default_vault
from sandpool.sources import private
from sandpool.sources.files import NO_FILES, GivenFiles, HostFile
from sandpool.sources.text import REPLACE_BAD_BYTES, TooLargeError, decode, over_input_limit, read_text, unreadable

if TYPE_CHECKING:
    from sandpool.vault import Vault

_MAX_PATH_LENGTH = 4096


@dataclass(frozen=True, slots=True)
class RequestedPath(os.PathLike[str]):
    """A path that came in a request, and so may only lead under the owner's root."""

    path: str

    def __fspath__(self) -> str:
        return self.path


def _descriptor(path: str | Path, name: str) -> int:
    """Every file that a script reads from the host is opened here."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    try:
        private.check_open_file(descriptor, name)
    except BaseException:
        os.close(descriptor)
        raise
    return descriptor


def _open(path: str | Path) -> BinaryIO:
    """Opens a file for reading, without waiting for a writer if it is a named pipe."""
    return open(path, "rb", opener=lambda name, _: _descriptor(name, os.fspath(path)))


@contextmanager
def _reading(path: str) -> Iterator[None]:
    """Turns the system's refusal of a path into an error that names it."""
    try:
        yield
    except RejectedError:
        raise
    except (OSError, ValueError, RuntimeError) as error:
        # A zero byte in the path raises ValueError, and a loop of links raises RuntimeError.
        raise unreadable(f"{path:.300}", error) from None


def _path_of(descriptor: int) -> Path:
    if sys.platform == "darwin":
        return Path(os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0")))
    return Path(f"/proc/self/fd/{descriptor}").readlink()


class Inputs(NamedTuple):
    sources: dict[str, bytes]  # Each as UTF-8, by alias.
    files: GivenFiles = NO_FILES


class SourceReader:
    def __init__(self, settings: Settings, vault: "Vault | None") -> None:
        self._settings, self._vault = settings, vault
        self._root = settings.root and settings.root.resolve()

    def read_all(self, job: CheckedJob, cancelled: Callable[[], bool] = bool) -> Inputs:
        """The sources, the args and the files that are not paths share the job's `max_input_bytes`."""
        max_bytes = job.bounds.max_input_bytes
        room = max_bytes - (len(job.args) if job.args != b"{}" else 0) - len(job.variables or b"")
        if room < 0:
            raise over_input_limit("variables" if job.variables else "args", max_bytes)
        texts = {}
        for alias, source in job.sources.items():
            try:
                texts[alias] = text = self._read(alias, source, room, cancelled)
                if (room := room - len(text)) < 0:
                    raise TooLargeError
            except TooLargeError:
                named = f" ({os.fspath(source)})" if isinstance(source, os.PathLike) else ""
                as_file = (
                    ", or give it in files (--with-file), where it is read on demand, and open it by name"
                    if named
                    else ""
                )
                raise over_input_limit(f"the source {alias}{named}", max_bytes, as_file) from None
        return Inputs(texts, GivenFiles(self._files(job, room).items())) if job.files else Inputs(texts)

    def _files(self, job: CheckedJob, room: int) -> dict[str, bytes | HostFile]:
        files: dict[str, bytes | HostFile] = {}
        room_for_paths = job.bounds.max_file_bytes
        for name, content in job.files.items():
            if isinstance(content, os.PathLike):
                try:
                    files[name] = self._host_file(name, content, room_for_paths, job.bounds.max_file_bytes)
                    room_for_paths -= len(files[name])
                except SandpoolError:
                    if not isinstance(content, OptionalFile):
                        raise
                continue
            try:
                files[name] = self._inline_file(name, content, room)
                if (room := room - len(files[name])) < 0:
                    raise TooLargeError
            except TooLargeError:
                what = f"the file {name!r} (which as a path would count against maxFileBytes instead)"
                raise over_input_limit(what, job.bounds.max_input_bytes) from None
        return files

    def _inline_file(self, name: str, content: str | bytes | Output, room: int) -> bytes:
        if isinstance(content, Output):
            return self._stored(content, room)
        if len(content) > room:
            raise TooLargeError
        return encoded(content, f"the file {name!r}") if isinstance(content, str) else content

    def _host_file(self, name: str, path: os.PathLike[str], room: int, max_bytes: int) -> HostFile:
        path = path.path if isinstance(path, OptionalFile) else path
        given = os.fspath(path)
        # The path is made absolute, since the owner's process may change its folder while the job runs.
        is_requested = isinstance(path, RequestedPath)
        opener = partial(self._open_under_root, given) if is_requested else partial(_open, Path(given).absolute())
        with _reading(given):
            file = HostFile(name, given, opener)
        if len(file) > room:
            advice = "the pool's owner can raise that with --max-file-bytes"
            raise invalid(f"the file {name!r} takes the files past maxFileBytes ({max_bytes}); {advice}", "input_limit")
        return file

    def _read(self, alias: str, source: Source, room: int, cancelled: Callable[[], bool]) -> bytes:
        if isinstance(source, str) and len(source) <= room and source.isascii():  # The usual source needs no checks.
            return source.encode()
        name, errors = f"the source {alias}", self._settings.encoding_errors
        if isinstance(source, (str, bytes)):
            if len(source) > room + len(codecs.BOM_UTF8):
                raise TooLargeError
            advice = f"decode it first, or {REPLACE_BAD_BYTES}"
            text = source if isinstance(source, str) else decode(source, name, "utf-8", errors, advice)
        elif isinstance(source, Output):
            advice = f"pipe `sandpool retrieve` into `sandpool derive` with an --encoding, or {REPLACE_BAD_BYTES}"
            text = decode(self._stored(source, room), f"{name} ({source.id})", "utf-8", errors, advice)
        else:
            text = self._file(source, room, cancelled)
        return encoded(text, name)

    def _stored(self, output: Output, room: int) -> bytes:
        if self._vault is None:
            raise no_vault()
        try:
            data = self._vault.retrieve(output.id, output.stream, max_bytes=room + len(codecs.BOM_UTF8)).data
        except RejectedError as error:
            raise TooLargeError if error.failure.reason == "input_limit" else error from None
        private.check_stored(data, output.id)
        return data

    def _file(self, path: os.PathLike[str], room: int, cancelled: Callable[[], bool]) -> str:
        name = os.fspath(path)
        with _reading(name), self._open_under_root(name) if isinstance(path, RequestedPath) else _open(name) as file:
            return read_text(file, name, self._settings, room, cancelled)

    def _open_under_root(self, name: str) -> BinaryIO:
        if self._root is None:
            raise invalid("a request may name a path only if the owner gives --root; send the text instead")
        if len(name) > _MAX_PATH_LENGTH:  # Resolving a path takes time that is quadratic in its length.
            raise invalid(f"the path {name!r:.100}... is longer than {_MAX_PATH_LENGTH} characters")
        # Check the path first, so that nothing outside the root is even opened. Then check the open descriptor, since a
        # link may have changed meanwhile.
        path = (self._root / name).resolve()
        self._check_place(path, name)
        descriptor = _descriptor(path, name)
        try:
            self._check_place(_path_of(descriptor), name)
            if not stat.S_ISREG(os.fstat(descriptor).st_mode):
                raise invalid(f"the path {name!r:.300} is not a regular file")
        except BaseException:
            os.close(descriptor)
            raise
        return os.fdopen(descriptor, "rb")

    def _check_place(self, path: Path, name: str) -> None:
        if not (self._root and path.is_relative_to(self._root)):
            raise invalid(f"the path {name!r:.300} leads outside the owner's --root")
        ours = (self._settings.cache_folder(), default_vault(), self._settings.vault)
        if any(folder and path.is_relative_to(folder.resolve()) for folder in ours):
            raise invalid(f"the path {name!r:.300} leads into the vault or the cache; use an outputId instead")


def no_vault() -> UnavailableError:
    message = "there is no vault; the pool's owner can name one with --vault DIR, or vault= in the library"
    return UnavailableError(Failure(NO_SOURCE, "no_vault", message))
