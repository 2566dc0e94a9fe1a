"""The flags that give a script, its arguments, its files and jq's flags on the command line."""

import argparse
import dataclasses
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

from sandpool.cli.file_options import JQ_FILE_FLAGS, given_files
from sandpool.model.checked_job import encoded, over_script_limit
from sandpool.model.errors import invalid
from sandpool.model.job import Job
from sandpool.model.languages import engine_named, full_name, language_of
from sandpool.model.settings import Settings
from sandpool.sources.text import TooLargeError, decode, read_bytes, unreadable
from sandpool_workers.engines import ENGINES
from sandpool_workers.engines.jq import FLAGS

_EXAMPLE_TIME = "2030-01-02T09:30:00Z"
# The short names of each language and dialect, by its full name.
_LANGUAGES = {engine.language: engine.short_names for engine in ENGINES.values()} | {
    dialect.name: dialect.short_names for engine in ENGINES.values() for dialect in engine.dialects
}


def add_script(parser: argparse.ArgumentParser, required: bool = True) -> None:
    section = parser.add_argument_group("the script", "Giving one enables its language.")
    choice = section.add_mutually_exclusive_group(required=required)
    for language, short_names in _LANGUAGES.items():
        names = [f"--{name}" for name in (*short_names, language)]
        choice.add_argument(*names, dest=language, metavar="CODE", help=f"a {language} script")
    choice.add_argument("--file", metavar="SCRIPT", type=Path, help="a script file, whose name tells its language")
    section.add_argument("--language", metavar="NAME", help="the language of --file, if its name does not tell")
    section.add_argument("--arg", action="append", default=[], metavar="NAME=TEXT", help="a text argument")
    section.add_argument("--argjson", action="append", default=[], metavar="NAME=JSON", help="a JSON argument")
    about = "put a file in the script's working folder, by default under its base name; may be repeated"
    section.add_argument("--with-file", action="append", default=[], metavar="[NAME=]PATH", help=about)
    section.add_argument("--seed", type=int, metavar="N", help="a whole number that decides all its random numbers")
    section.add_argument("--now", metavar="TIME", help=f"where its clock starts, such as {_EXAMPLE_TIME}")
    section = parser.add_argument_group("jq's own flags")
    for long, short in FLAGS.items():
        section.add_argument(*dict.fromkeys((short, long)), dest="flags", action="append_const", const=short)
    section.add_argument("--indent", dest="flags", action="append", type="--indent={}".format, metavar="N")
    for flag, value in JQ_FILE_FLAGS.items():
        about = f"$NAME is {value}"
        section.add_argument(flag, action="append", default=[], nargs=2, metavar=("NAME", "PATH"), help=about)


def _args(options: argparse.Namespace) -> Any:
    """Returns --arg and --argjson as one JSON object.

    It stays as JSON text, so that a number reaches the script with the digits that it was given.
    """
    args: dict[str, str | msgspec.Raw] = {}
    for flag, pairs in (("--arg", options.arg), ("--argjson", options.argjson)):
        for pair in pairs:
            name, equals, text = encoded(pair, flag).decode().partition("=")
            if not (name and equals):
                raise invalid(f"{flag} takes NAME=VALUE as one word, not {pair!r:.80}")
            try:
                args[name] = text if flag == "--arg" else msgspec.json.decode(text, type=msgspec.Raw)
            except (ValueError, RecursionError) as error:
                raise invalid(f"--argjson {name} is not JSON ({error}); for text, use --arg") from None
    return msgspec.Raw(msgspec.json.encode(args))


def _now(text: str | None) -> datetime | None:
    try:
        return None if text is None else datetime.fromisoformat(text.upper())  # RFC 3339 allows a small t and z.
    except ValueError:
        raise invalid(f"--now is {text!r:.80}; it must be a date or a time, such as {_EXAMPLE_TIME}") from None


def _read_script(path: Path, settings: Settings) -> str:
    max_bytes = settings.allowance().defaults.max_script_bytes
    try:
        with path.open("rb") as file:
            # A script is always read as UTF-8. --encoding describes the data, and applying it here would silently
            # change the script's own strings.
            advice = "save it as UTF-8, whatever --encoding says"
            return decode(read_bytes(file, max_bytes + 3), str(path), "utf-8", "strict", advice)
    except TooLargeError:
        raise over_script_limit(max_bytes) from None
    except OSError as error:
        raise unreadable(path, error) from None


def script_job(options: argparse.Namespace, settings: Settings) -> Job | None:
    """Returns the job that the flags describe, without its sources, or None if they give no script."""
    if options.file is not None:
        language = full_name(options.language) if options.language else language_of(options.file)
        code = _read_script(options.file, settings)
    elif given := [language for language in _LANGUAGES if getattr(options, language) is not None]:
        language, code = given[0], getattr(options, given[0])
    else:
        return None
    files, file_flags = given_files(options, settings)
    flags, args = (*(options.flags or ()), *file_flags), _args(options)
    return Job(language, code, files=files or None, args=args, flags=flags, seed=options.seed, now=_now(options.now))


def with_packages_for(job: Job, settings: Settings) -> Settings:
    """Drops the packages of other languages, so that one variable or file of settings can serve every script."""
    language = engine_named(job.language).language
    packages = {name: entries for name, entries in settings.packages.items() if name == language}
    return dataclasses.replace(settings, packages=packages)
