"""Reads the `mcpServers` file that MCP clients share.

No error quotes a value from it, since any may be a secret. An entry that cannot be used costs only its own server.
"""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from sandpool.model.errors import invalid
from sandpool.model.limits import MIB
from sandpool.sources.private import PrivateFile, hidden
from sandpool.upstream.secrets import Secrets

_MAX_BYTES = 16 * MIB
_EXAMPLE = '{"mcpServers": {"git": {"command": "mcp-server-git"}}}'
_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+|input:[^}]*)(?::-([^}]*))?\}")
_HTTP_TYPES = ("http", "streamable-http", "streamable_http", "streamablehttp")

_Scalar = str | int | float | bool


class _Written(msgspec.Struct, rename="camel"):
    """An entry as clients write it. Each has more fields of its own, which are ignored."""

    command: str = ""
    args: list[_Scalar] = []
    env: dict[str, _Scalar | None] = {}
    env_file: str = ""
    cwd: str = ""
    url: str = ""
    server_url: str = ""
    http_url: str = ""
    headers: dict[str, _Scalar | None] = {}
    type: str = ""
    disabled: bool = False
    enabled: bool = True


@dataclass(frozen=True, slots=True, repr=False)
class Entry:
    """How to reach one server: by its `command`, or at its `url`. If neither will do, `problem` says why."""

    name: str
    command: tuple[str, ...] = ()  # The program, and then its arguments.
    env: Mapping[str, str] = field(default_factory=dict)
    cwd: Path | None = None
    url: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)
    is_enabled: bool = True
    problem: str | None = None


class ServersFile(NamedTuple):
    path: Path  # Its real path.
    entries: list[Entry]
    secrets: Secrets


class _Variables:
    """Replaces ${NAME}, ${env:NAME} and ${NAME:-default}, and notes those that have no value."""

    def __init__(self, workspace: Path) -> None:
        self._folders = {"workspaceFolder": str(workspace), "userHome": os.path.expanduser("~")}  # noqa: PTH111
        self.missing: list[str] = []
        self.used: dict[str, str] = {}

    def expand(self, value: _Scalar, except_for: Mapping[str, object] = {}) -> str:
        def replace(found: re.Match[str]) -> str:
            name, default = found.groups()
            if name in except_for:
                return found[0]
            if name in self._folders:
                return self._folders[name]
            if name in os.environ and (os.environ[name] or default is None):
                return self.used.setdefault(name, os.environ[name])
            if default is None:
                self.missing.append(name)
            return default or ""

        return _VARIABLE.sub(replace, value) if isinstance(value, str) else json.dumps(value)

    def expand_all(self, values: Mapping[str, _Scalar | None]) -> dict[str, str]:
        return {name: self.expand(value) for name, value in values.items() if value is not None}


def _problem(written: _Written, url: str, headers: Mapping[str, str], missing: list[str]) -> str | None:
    if missing:
        return f"its entry uses ${{{missing[0]:.80}}}, which is not a variable in sandpool's environment"
    if written.env_file:
        return "its entry has an envFile, which is not read; put those variables in its env"
    if written.type.lower() not in ("", "stdio", *_HTTP_TYPES):
        return "its type is neither stdio nor http; the older sse transport is not supported"
    if bool(written.command) == bool(url):
        return "its entry must have either a command or a url"
    if url and not url.lower().startswith(("http://", "https://")):
        return "its url must start with http:// or https://"
    for name, value in headers.items():
        if not re.fullmatch(r"[\t -~]*", value):
            return f"its header {name!r:.80} is not printable ASCII; look for a line break or a no-break space"
    return None


def _entry(name: str, given: Any, folder: Path, secrets: Secrets) -> Entry:
    try:
        present = {key: value for key, value in given.items() if value is not None} if type(given) is dict else given
        written = msgspec.convert(present, _Written)
    except ValueError as error:  # msgspec names types and fields, and no value.
        return Entry(name, problem=f"its entry is malformed: {error}")
    variables = _Variables(folder.parent if folder.name in (".vscode", ".cursor") else folder)
    env, headers = variables.expand_all(written.env), variables.expand_all(written.headers)
    url = variables.expand(written.url or written.server_url or written.http_url).strip()
    # An argument that names one of the entry's own variables is for the server to expand, as mcp-remote does.
    args = [variables.expand(argument, except_for=env) for argument in written.args]
    program = os.path.expanduser(variables.expand(written.command).strip())  # noqa: PTH111 - a Path loses ./
    cwd = folder / os.path.expanduser(variables.expand(written.cwd)) if written.cwd else None  # noqa: PTH111
    secrets.add(name, [*env.items(), *variables.used.items()], headers, url, args)
    headers = {header: value.strip() for header, value in headers.items()}
    problem, is_enabled = _problem(written, url, headers, variables.missing), written.enabled and not written.disabled
    return Entry(name, (program, *args) if program else (), env, cwd, url, headers, is_enabled, problem)


def _servers_in(content: bytes, path: Path) -> dict[str, Any]:
    if len(content) > _MAX_BYTES:
        raise invalid(f"{path} is larger than {_MAX_BYTES // MIB} MiB, which no file of MCP servers is")
    try:
        document = json.loads(content)  # Given bytes, this reads UTF-8 and UTF-16, with or without a byte order mark.
    except UnicodeDecodeError as error:
        raise invalid(f"{path} is not UTF-8 (at byte {error.start}); save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        raise invalid(f"{path} is not valid JSON, which has no comments or trailing commas: {error}") from None
    servers = document.get("mcpServers", document.get("servers")) if isinstance(document, dict) else None
    if not isinstance(servers, dict):
        raise invalid(f"{path} has no object called mcpServers or servers; it should be like {_EXAMPLE}")
    return servers


@contextmanager
def servers_file(path: Path) -> Iterator[ServersFile]:
    """Reads the file, and keeps it from scripts until the block ends. Raises RejectedError."""
    with ExitStack() as stack:
        try:
            path = path.expanduser().absolute()
            file = stack.enter_context(path.open("rb"))
            content = file.read(_MAX_BYTES + 1)
        except (OSError, ValueError, RuntimeError) as error:
            why = getattr(error, "strerror", None) or error
            raise invalid(f"cannot read the MCP servers in {path}: {why}") from None
        secrets = Secrets()
        entries = [_entry(name, given, path.parent, secrets) for name, given in _servers_in(content, path).items()]
        stack.enter_context(hidden(PrivateFile(path, file.fileno(), content, secrets.found_in)))
        yield ServersFile(path.resolve(), entries, secrets)
