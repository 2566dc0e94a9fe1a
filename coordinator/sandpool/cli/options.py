"""Reads settings from flags, SANDPOOL_* variables and the TOML file named by --config, in that order of priority."""

import argparse
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from sandpool.cli.values import byte_size, folder_path, name_list, package_entry, size_argument, switch, whole_number
from sandpool.model.errors import invalid
from sandpool.model.limits import LIMITS, MIB, Definition, Limits, flag_name
from sandpool.model.row_budget import DEFAULT_ROW_BYTES
from sandpool.model.settings import Settings, checked_packages


def add_row_budget(parser: argparse.ArgumentParser) -> None:
    about = f"the budget for rows ({DEFAULT_ROW_BYTES})"
    parser.add_argument("--max-row-bytes", type=size_argument, default=DEFAULT_ROW_BYTES, metavar="N", help=about)


class Option(NamedTuple):
    group: str
    read: Callable[[str], Any]
    metavar: str
    help: str


def _limit(name: str, limit: Definition) -> Option:
    read = byte_size if name.endswith("bytes") else whole_number
    return Option("tools" if limit.for_tools else "limits", read, "N", f"{limit.about} ({limit.default_text})")


_OPTIONS = {
    "enable": Option(
        "pool",
        name_list,
        "LANGUAGES",
        "languages that may run: javascript (or js; with it, typescript), jq, python, or all",
    ),
    "package": Option(
        "packages", package_entry, "LANGUAGE:NAME_OR_PATH", "a package that scripts may import; may be repeated"
    ),
    "workers": Option("pool", whole_number, "N", "jobs that run at once (one for each usable core)"),
    "max_queue": Option("pool", whole_number, "N", "jobs that may wait for a worker (256)"),
    "max_jobs_per_worker": Option("pool", whole_number, "N", "replace a worker after N jobs; 1 is a process a job"),
    "max_session_bytes": Option("sessions", byte_size, "N", "the memory that all sessions may hold together (1GiB)"),
    "max_session_bytes_per_tenant": Option(
        "sessions", byte_size, "N", "one tenant's part of that (as much as it leaves free)"
    ),
    "max_running_per_tenant": Option("tenants", whole_number, "N", "one tenant's jobs that have begun and not ended"),
    "max_queued_per_tenant": Option(
        "tenants", whole_number, "N", "one tenant's queued jobs (as many as it leaves free)"
    ),
    "isolate_tenants": Option("tenants", switch, "", "never let one worker process serve two tenants"),
    "require_confinement": Option("sandbox", switch, "", "refuse to run where seccomp cannot confine the workers"),
    "network": Option("sandbox", str, "off", "scripts never have a network; no other value exists"),
    "engines": Option("sandbox", folder_path, "DIR", "load the engines from here; they must match this build's hashes"),
    "cache": Option("sandbox", folder_path, "DIR", "where compiled engines and passed proofs are kept"),
    "root": Option("files", folder_path, "DIR", "requests may name files under this folder (otherwise none)"),
    "encoding": Option("files", str, "NAME", "the encoding of sources, such as utf-16 or cp1252 (utf-8)"),
    "encoding_errors": Option(
        "files", str, "strict|replace", "refuse a source that does not decode, or read its bad bytes as U+FFFD (strict)"
    ),
    "vault": Option("vault", folder_path, "DIR", "the vault that keeps outputs"),
    "vault_policy": Option("vault", str, "NAME", "dedupe (the default), store-everything, hybrid or hybrid-dedupe"),
    "max_vault_bytes": Option("vault", byte_size, "N", "the most that the vault may take on disk (1GiB)"),
    **{name: _limit(name, limit) for name, limit in LIMITS.items()},
}


def add_settings(parser: argparse.ArgumentParser, *groups: str, without: tuple[str, ...] = ()) -> None:
    """Adds the flags of these groups: pool, sessions, tenants, packages, sandbox, files, vault, limits, tools.

    A setting's own name stands for a group of that one.
    """
    section = parser.add_argument_group("settings", "Each is also a variable (SANDPOOL_VAULT) and a key in --config.")
    section.add_argument("--config", metavar="FILE", help="a TOML file of settings")
    for name, option in _OPTIONS.items():
        if not (option.group in groups or name in groups) or name in without:
            continue
        if option.read is switch:
            section.add_argument(flag_name(name), action="store_const", const="true", help=option.help)
        elif option.read is package_entry:
            section.add_argument(flag_name(name), action="append", metavar=option.metavar, help=option.help)
        else:
            section.add_argument(flag_name(name), metavar=option.metavar, help=option.help)


def _read(name: str, given: object, origin: str) -> Any:
    text = ",".join(map(str, given)) if isinstance(given, list) else str(given)
    try:
        return _OPTIONS[name].read(text.strip())
    except ValueError as expected:
        raise invalid(f"{origin} is {given!r}; it must be {expected}") from None


def _read_packages(given: object, origin: str, folder: Path) -> dict[str, tuple[str | Path, ...]]:
    """Reads a list of entries, or one text with commas between them. A relative path starts at `folder`."""
    packages: dict[str, list[str | Path]] = {}
    for text in given if isinstance(given, list) else filter(str.strip, str(given).split(",")):
        language, entry = _read("package", text, origin)
        packages.setdefault(language, []).append(folder / entry if isinstance(entry, Path) else entry)
    return checked_packages(packages)


def _read_setting(name: str, given: object, origin: str, folder: Path = Path()) -> Any:
    return _read_packages(given, origin, folder) if name == "package" else _read(name, given, origin)


def _read_table(table: dict[str, Any], known: tuple[str, ...], path: Path) -> dict[str, Any]:
    values = {}
    for key, given in table.items():
        if (name := key.replace("-", "_")) not in known:
            raise invalid(f"{path}: {key!r} is not a setting; the settings are {', '.join(known)}")
        value = _read_setting(name, given, f"{path}: {key}", path.parent)
        values[name] = path.parent / value if isinstance(value, Path) else value
    return values


def _read_config(path: Path) -> dict[str, Any]:
    import tomllib

    try:
        with path.open("rb") as file:
            if len(content := file.read(MIB + 1)) > MIB:
                raise invalid(f"{path} is larger than 1 MiB, which no file of settings is")
        table = tomllib.loads(content.decode("utf-8-sig"))
    except OSError as error:
        raise invalid(f"cannot read the settings in {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise invalid(f"{path} is not UTF-8 (at byte {error.start}); save it as UTF-8, as TOML requires") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise invalid(f"{path} is not valid TOML: {error}") from None
    tables = {name: table.pop(name, {}) for name in ("limits", "max_limits")}
    if not all(isinstance(inner, dict) for inner in tables.values()):
        raise invalid(f"{path}: limits and max_limits must be tables, such as [limits] and then timeout_ms = 1000")
    limits, ceiling = (_read_table(inner, tuple(LIMITS), path) for inner in tables.values())
    return _read_table(table, tuple(_OPTIONS), path) | limits | {"max_limits": Limits(**ceiling)}


def read_settings(options: argparse.Namespace) -> Settings:
    values = _read_config(Path(options.config)) if options.config else {}
    for name in _OPTIONS:
        if (given := getattr(options, name, None)) is not None:
            values[name] = _read_setting(name, given, flag_name(name))
        elif given := os.environ.get(variable := f"SANDPOOL_{name.upper()}"):
            values[name] = _read_setting(name, given, variable)
    limits = Limits(**{name: values.pop(name) for name in LIMITS if name in values})
    packages = values.pop("package", {})
    # A command without the flag, such as `proofs`, runs none of the owner's scripts.
    return Settings(limits=limits, packages=packages if hasattr(options, "package") else {}, **values)
