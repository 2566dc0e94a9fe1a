"""A file system in memory, which lets the standard library's tests use their data files and temporary files.

It runs in the guest, and only under `run.py`. It replaces the functions of `os`, and opens files with `_pyio`, which is
written in terms of those functions. C code that opens a file by itself, as SQLite does, still finds none.
"""

import _pyio
import builtins
import contextlib
import errno
import io
import itertools
import os
import pathlib
import stat
import sys
import time
from dataclasses import dataclass, field


@dataclass
class Node:
    mode: int
    data: bytearray = field(default_factory=bytearray)
    modified: float = field(default_factory=time.time)

    def status(self):
        times = dict.fromkeys(("st_atime", "st_mtime", "st_ctime"), self.modified)
        fields = (self.mode, id(self), 1, 1, 0, 0, len(self.data), *[int(self.modified)] * 3)
        return os.stat_result(fields, times | {"st_mtime_ns": int(self.modified * 10**9), "st_blksize": 4096})


@dataclass
class OpenFile:
    node: Node
    flags: int
    position: int = 0


class DirectoryEntry:
    def __init__(self, folder, name):
        self.name, self.path = name, os.path.join(folder, name)  # noqa: PTH118

    def __fspath__(self):
        return self.path

    def is_dir(self, follow_symlinks=True):
        return pathlib.Path(self.path).is_dir()

    def is_symlink(self):
        return False

    is_junction = is_symlink


class Listing(contextlib.AbstractContextManager):
    """What `os.scandir` returns: an iterator that is also a context manager."""

    def __init__(self, entries):
        self._entries = iter(entries)

    def __iter__(self):
        return self

    def __next__(self):
        return next(self._entries)

    def __exit__(self, *error):
        pass


def _error(code, path=None):
    return OSError(code, os.strerror(code), path)


class FileSystem:
    """Each public method stands in for the function of the same name in `os`."""

    def __init__(self):
        self._nodes = {"/": Node(stat.S_IFDIR | 0o755)}
        self._open = {}
        self._descriptors = itertools.count(100)
        self._folder = "/"

    def _resolve(self, path):
        return os.path.normpath(os.path.join(self._folder, os.fsdecode(path)))  # noqa: PTH118

    def _file(self, descriptor):
        if descriptor not in self._open:
            raise _error(errno.EBADF)
        return self._open[descriptor]

    def _node(self, path):
        if isinstance(path, int):
            return self._file(path).node
        if not path or self._resolve(path) not in self._nodes:
            raise _error(errno.ENOENT, path)
        return self._nodes[self._resolve(path)]

    def _create(self, path, mode):
        if self._resolve(path) in self._nodes:
            raise _error(errno.EEXIST, path)
        if not stat.S_ISDIR(self._node(self._resolve(path).rpartition("/")[0] or "/").mode):
            raise _error(errno.ENOTDIR, path)
        self._nodes[self._resolve(path)] = Node(mode)

    def getcwd(self):
        return self._folder

    def chdir(self, path):
        self._node(path)
        self._folder = self._resolve(path)

    def mkdir(self, path, mode=0o777):
        self._create(path, stat.S_IFDIR | mode & 0o755)

    def listdir(self, path="."):
        self._node(path)
        prefix = self._resolve(path).rstrip("/") + "/"
        below = (name.removeprefix(prefix) for name in self._nodes if name.startswith(prefix))
        return [name for name in below if name and "/" not in name]

    def scandir(self, path="."):
        return Listing([DirectoryEntry(path, name) for name in self.listdir(path)])

    def unlink(self, path, dir_fd=None):
        self._node(path)
        del self._nodes[self._resolve(path)]

    remove = rmdir = unlink

    def rename(self, source, target):
        self._nodes[self._resolve(target)] = self._node(source)
        self.unlink(source)

    replace = rename

    def stat(self, path, dir_fd=None, follow_symlinks=True):
        return self._node(path).status()

    lstat = fstat = stat

    def access(self, path, mode, effective_ids=False):
        return self._resolve(path) in self._nodes

    def chmod(self, path, mode, follow_symlinks=True):
        node = self._node(path)
        node.mode = stat.S_IFMT(node.mode) | stat.S_IMODE(mode)

    def utime(self, path, times):
        self._node(path).modified = times[1]

    def open(self, path, flags, mode=0o777):
        if flags & os.O_CREAT and (flags & os.O_EXCL or self._resolve(path) not in self._nodes):
            self._create(path, stat.S_IFREG | mode & 0o644)
        node = self._node(path)
        if flags & os.O_TRUNC:
            node.data.clear()
        descriptor = next(self._descriptors)
        self._open[descriptor] = OpenFile(node, flags)
        return descriptor

    def close(self, descriptor):
        self._file(descriptor)
        del self._open[descriptor]

    def set_inheritable(self, descriptor, inheritable):
        self._file(descriptor)

    def lseek(self, descriptor, offset, whence):
        file = self._file(descriptor)
        position = offset + (0, file.position, len(file.node.data))[whence]
        if position < 0:
            raise _error(errno.EINVAL)
        file.position = position
        return position

    def read(self, descriptor, count):
        file = self._file(descriptor)
        data = bytes(file.node.data[file.position : file.position + count])
        file.position += len(data)
        return data

    def readinto(self, descriptor, buffer):
        with memoryview(buffer).cast("B") as view:
            data = self.read(descriptor, len(view))
            view[: len(data)] = data
        return len(data)

    def write(self, descriptor, data):
        file, data = self._file(descriptor), bytes(data)
        if file.flags & os.O_APPEND:
            file.position = len(file.node.data)
        file.node.data.extend(bytes(max(0, file.position - len(file.node.data))))
        file.node.data[file.position : file.position + len(data)] = data
        file.position += len(data)
        return len(data)

    def ftruncate(self, descriptor, size):
        node = self._node(descriptor)
        node.data = node.data[:size].ljust(size, b"\0")


def install(files):
    """Replace the guest's file functions, and create `files`, a dict of bytes by absolute path."""
    system = FileSystem()
    vars(os).update({name: getattr(system, name) for name in vars(FileSystem) if not name.startswith("_")})
    builtins.open = io.open = _pyio.open
    io.open_code = _pyio.open_code = lambda path: _pyio.open(path, "rb")
    # The import system keeps its own references to the built-in modules behind `os` and `io`.
    vars(sys.modules["importlib._bootstrap_external"]).update(_os=os, _io=_pyio)
    for name, content in files.items():
        path = pathlib.Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    os.makedirs("/tmp/work")  # noqa: PTH103
    os.chdir("/tmp/work")
