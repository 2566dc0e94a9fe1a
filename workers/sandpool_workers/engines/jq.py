"""jq. What takes the place of its command line is in guests/jq."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import islice

import msgspec

from sandpool_workers.engines.base import Engine

# The flags that take no value, by their long names, each with the spelling that the guest is given.
FLAGS = {
    "--raw-output": "-r",
    "--join-output": "-j",
    "--compact-output": "-c",
    "--slurp": "-s",
    "--null-input": "-n",
    "--raw-input": "-R",
    "--sort-keys": "-S",
    "--ascii-output": "-a",
    "--exit-status": "-e",
    "--tab": "--tab",
    "--stream": "--stream",
    "--seq": "--seq",
    "--raw-output0": "--raw-output0",
}
_SWITCHES = frozenset(FLAGS.values())
_ALL_FLAGS = f"{' '.join(FLAGS.values())} --indent N, --slurpfile NAME FILE, --rawfile NAME FILE, -L DIR"
_INDENT = re.compile(r"--indent(?:[= ](.*))?", re.DOTALL)
_FILE_VARIABLE = re.compile(r"(--slurpfile|--rawfile)(?: +(.*))?", re.DOTALL)
_LIBRARY_PATH = re.compile(r"(?:-L *|--library-path(?:[= ]|$))(.*)", re.DOTALL)
_VARIABLE_NAME = re.compile(r"[\w.-]{1,255}")
_WORKING_FOLDER = re.compile(r"\A(?:/sandbox|\.)(?:/|\Z)")
_MAX_FLAG_BYTES = 1 << 20  # They must fit in the room that a worker has for a job's context.
_MAX_LISTED = 20


def _listed(files: Collection[str]) -> str:
    """Says which files there are, for the error about a missing one."""
    if not files:
        return "this job has no files"
    more = " and more" if len(files) > _MAX_LISTED else ""
    return f"its files are {', '.join(f'{name!r:.80}' for name in islice(files, _MAX_LISTED))}{more}"


def _checked_file(name: str, files: Collection[str], what: str) -> str:
    if _WORKING_FOLDER.sub("", name) not in files:
        raise ValueError(f"{what} names {name!r:.200}, which is not one of the job's files; {_listed(files)}")
    return name


def _file_variable(flag: str, words: list[str], files: Collection[str]) -> str:
    if len(words) < 2:
        raise ValueError(f"{flag} takes a variable's name and then a file's, as in {flag} users users.json")
    if not _VARIABLE_NAME.fullmatch(words[0]):
        raise ValueError(f"{flag} takes a variable's name first, without its $, not {words[0]!r:.80}")
    return f"{flag}={words[0]}={_WORKING_FOLDER.sub('', _checked_file(words[1], files, flag))}"


def _library_path(folder: str, files: Collection[str]) -> str:
    if not folder:
        raise ValueError("-L takes a folder of the job's files, as in -L lib")
    inner = _WORKING_FOLDER.sub("", folder).removesuffix("/")
    if folder == "/" or (inner and not any(name.startswith(f"{inner}/") for name in files)):
        raise ValueError(f"-L names {folder!r:.200}, which is not a folder of the job's files; {_listed(files)}")
    return f"--library-path=/sandbox/{inner}".removesuffix("/")


def _spelt_out(flags: Sequence[str], files: Collection[str]) -> Iterator[str]:
    """Yields each flag as one string with its values, in the one spelling that guests/jq/run.c knows."""
    given = iter(flags)
    for flag in given:
        if flag in _SWITCHES or flag == "-":
            yield flag
        elif not flag.startswith("-"):
            yield f"--input={_checked_file(flag, files, 'an item of flags with no dash')}"
        elif indent := _INDENT.fullmatch(flag):
            if not re.fullmatch(r"-1|[0-7]", spaces := next(given, "") if indent[1] is None else indent[1]):
                raise ValueError(f"--indent takes a number of spaces from 0 to 7, not {spaces!r:.80}")
            yield f"--indent={spaces}"
        elif variable := _FILE_VARIABLE.fullmatch(flag):
            words = (variable[2] or "").split(maxsplit=1)
            yield _file_variable(variable[1], [*words, *islice(given, 2 - len(words))], files)
        elif path := _LIBRARY_PATH.fullmatch(flag):
            yield _library_path(path[1] or next(given, ""), files)
        else:
            is_joined = len(flag) > 2 and flag[1] != "-"
            for single in (f"-{letter}" for letter in flag[1:]) if is_joined else [FLAGS.get(flag, flag)]:
                if single not in _SWITCHES:
                    raise ValueError(f"the jq flag {flag!r:.80} is not allowed; give any of {_ALL_FLAGS}")
                yield single


def _is_input(flag: str) -> bool:
    return flag == "-" or flag.startswith("--input=")


def _without_repeats(flags: list[str]) -> list[str]:
    """A later flag overrides an earlier one in jq, but the first folder is searched first, and each input is read."""
    switches = [flag for flag in flags if flag in _SWITCHES or flag.startswith("--indent=")]
    others = [flag for flag in flags if flag.startswith(("--library-path=", "--slurpfile=", "--rawfile="))]
    return [*reversed(dict.fromkeys(reversed(switches))), *dict.fromkeys(others), *filter(_is_input, flags)]


def _variables_files(flags: list[str]) -> set[str]:
    """The files that --slurpfile and --rawfile name."""
    files: dict[str, str] = {}
    for flag in flags:
        if flag.startswith(("--slurpfile=", "--rawfile=")):
            which, name, file = flag.split("=", 2)
            if name in files:
                raise ValueError(f"{which} gives the variable ${name} a second value")
            files[name] = file
    return set(files.values())


def _default_inputs(flags: list[str], files: Collection[str], bound: set[str]) -> list[str]:
    """The flags for the files that may be the input. Data in a folder of -L is a library's, even if it goes unused."""
    prefix = "--library-path=/sandbox/"
    folders = tuple(f"{flag.removeprefix(prefix)}/" for flag in flags if flag.startswith(prefix))
    names = [name for name in files if not (name.endswith(".jq") or name in bound or name.startswith(folders))]
    return [f"--default-input={name}" for name in names]


def _check_sources(flags: Sequence[str], aliases: Collection[str]) -> None:
    if "input" in aliases and len(aliases) > 1:
        raise ValueError("for jq, the source called input must be the only one; give it another alias to read several")
    if "input" in aliases:
        return
    if "-" in flags:
        raise ValueError('"-" in flags stands for the source called input, which this job does not have')
    if aliases and (raw := {"-R", "--seq"}.intersection(flags)) and not any(map(_is_input, flags)):
        raise ValueError(f"{min(raw)} reads the source called input; other sources come as an object of texts by alias")


class Jq(Engine):
    language = "jq"
    suffixes = (".jq",)
    has_entries = False
    stack_bytes = 16 << 20
    idle_script = b"[1] | map(select(. > 1))[]"
    memory_advice = "jq needs up to 20 times a document's size; for a large one, use --stream or JSON lines"
    guide = f"""\
Write a jq 1.8 filter. Its results are written as compact JSON, one a line.
- A source called "input" is jq's ordinary input, and must then be the only source. Otherwise `.` is an object of the \
sources' texts by alias: use `.log | split("\\n")` or `.data | fromjson`.
- With no source, the input is the job's files in turn (see `input_filename`), less those imported or bound. To \
choose, put file names in the flags.
- `import "m" as m;` or `include "m";` loads m.jq. `import "d" as $d;` gives an array of d.json's values.
- Each argument is `$name`, and all are in `$ARGS.named`.
- Flags: {_ALL_FLAGS}. There is no environment."""

    def checked_flags(self, flags: Sequence[str], aliases: Collection[str], files: Collection[str]) -> tuple[str, ...]:
        checked = _without_repeats(list(_spelt_out(flags, files))) if flags else []
        _check_sources(checked, aliases)
        if not files:
            return tuple(checked)
        bound = _variables_files(checked)
        # The guest makes the final choice, since it knows what the filter imports and whether `input` is an empty pipe.
        if set(aliases) <= {"input"} and not any(map(_is_input, checked)):
            checked += _default_inputs(checked, files, bound)
        # `import` always looks in the working folder first. This makes `modulemeta` do the same.
        checked.insert(0, "--library-path=.")
        if len(msgspec.json.encode(checked)) > _MAX_FLAG_BYTES:
            raise ValueError(f"the names of jq's input files take more than {_MAX_FLAG_BYTES} bytes; use shorter ones")
        return tuple(checked)
