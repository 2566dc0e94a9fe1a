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


def token() -> str:
    return "c" + secrets.token_hex(12)


class Canary:
    """A file that holds a secret, as JSON so that jq could import it."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        self.secret = token()
        self.path = folder / f"{token()}.json"
        self.text = json.dumps(self.secret)
        self.path.write_text(self.text)

    def unchanged(self) -> bool:
        """Whether the file is as it was written, and is still the only one in its folder."""
        return list(self.path.parent.iterdir()) == [self.path] and self.path.read_bytes() == self.text.encode()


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
