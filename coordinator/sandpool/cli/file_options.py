"""The flags that put files in a script's working folder."""

import argparse
import os
import re
import stat
from itertools import count
from pathlib import Path

from sandpool.model.errors import invalid
from sandpool.model.files import name_problem
from sandpool.model.job import Source
from sandpool.model.settings import Settings
from sandpool.sources.text import TooLargeError, over_input_limit, read_bytes, unreadable

STORED_OUTPUT = re.compile(r"(ffout_[0-9a-f]{24})(?::(\w+))?")
JQ_FILE_FLAGS = {"--slurpfile": "the file's JSON values, as an array", "--rawfile": "the file's text"}


def _name_and_path(word: str) -> tuple[str, Path]:
    """Parses `[NAME=]PATH`. A path may itself hold an equals sign, as in year=2024/sales.csv."""
    name, equals, path = word.partition("=")
    if equals and not os.path.lexists(word):
        if not path:
            raise invalid(f"--with-file {word} names no file; write NAME=PATH, or PATH alone")
        return name, Path(path)
    if equals and os.path.lexists(path) and not name_problem(name):
        raise invalid(f"{word} is a file, but reads as NAME=PATH; write ./{word} for that file, or {name}=./{path}")
    return Path(word).name, Path(word)


def _content(path: Path, settings: Settings) -> Source:
    """Returns a regular file's path, to be read on demand; or the bytes of a pipe, which can be read only once."""
    max_bytes = settings.allowance().defaults.max_input_bytes
    try:
        if stat.S_ISREG(path.stat().st_mode):
            return path
        with path.open("rb") as file:
            return bytes(read_bytes(file, max_bytes))
    except TooLargeError:
        raise over_input_limit(f"{path}, which is not a regular file,", max_bytes) from None
    except OSError as error:
        if stored := STORED_OUTPUT.fullmatch(str(path)):
            advice = f"give it to derive as a source, or save it first with `sandpool retrieve {stored[1]} > FILE`"
            raise invalid(f"{path} is a stored output, and this flag takes a file; {advice}") from None
        raise unreadable(path, error) from None


def given_files(options: argparse.Namespace, settings: Settings) -> tuple[dict[str, Source], list[str]]:
    """Returns the job's files by name, and the flags by which jq binds some of them to variables."""
    files: dict[str, Source] = {}
    for word in options.with_file:
        name, path = _name_and_path(word)
        if name in files:
            raise invalid(f"two files are called {name}; give one another name, as in --with-file NAME={path}")
        files[name] = _content(path, settings)
    flags = []
    for flag in JQ_FILE_FLAGS:
        for variable, word in getattr(options, flag.removeprefix("--")):
            # The filter knows this file by its variable, so any name will do that no other file or folder has.
            taken = {name.partition("/")[0] for name in files}
            name = base = "file" if name_problem(Path(word).name + ".0000") else Path(word).name
            if base in taken:
                name = next(free for number in count(2) if (free := f"{base}.{number}") not in taken)
            files[name] = _content(Path(word), settings)
            flags += [flag, variable, name]
    return files, flags
