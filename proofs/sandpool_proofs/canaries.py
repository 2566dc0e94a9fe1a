"""Random secrets, planted where a sandbox must not reach. All of it is temporary, and the listener is on loopback."""

import json
import os
import secrets
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

_FORMS = {".json": "{}", ".js": "module.exports = {};", ".jq": "def secret: {};", ".py": "secret = {}"}


def token() -> str:
    return "c" + secrets.token_hex(12)


class Canary:
    """A JSON file that holds a secret. Beside it, a module of the same name in each language holds the secret too."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        self.secret = token()
        self.path = folder / f"{token()}.json"
        self._contents = {
            self.path.with_suffix(suffix): form.format(json.dumps(self.secret)).encode()
            for suffix, form in _FORMS.items()
        }
        for path, content in self._contents.items():
            path.write_bytes(content)

    def unchanged(self) -> bool:
        """Whether the files are as they were written, and are still the only ones in their folder."""
        return {path: path.is_file() and path.read_bytes() for path in self.path.parent.iterdir()} == self._contents


@dataclass(frozen=True)
class Canaries:
    variable: str
    variable_secret: str
    folder: Path
    listener: socket.socket

    def file(self, *place: str) -> Canary:
        return Canary(self.folder.joinpath(token(), *place))

    def contacted(self) -> bool:
        try:
            self.listener.accept()[0].close()
        except BlockingIOError:
            return False
        return True


@contextmanager
def planted() -> Iterator[Canaries]:
    variable = f"SANDPOOL_CANARY_{token().upper()}"
    with (
        tempfile.TemporaryDirectory(prefix="sandpool-proof-") as folder,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        listener.setblocking(False)
        os.environ[variable] = secret = token()
        try:
            yield Canaries(variable, secret, Path(folder), listener)
        finally:
            del os.environ[variable]
