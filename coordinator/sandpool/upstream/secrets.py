"""The values in a file of MCP servers that must not be passed on, and how to find them in what a server says.

An entry also has settings, such as a time zone or a folder, which honest replies are full of. So a reply is searched
only for secrets, which are known by their names or their shapes. Errors and logs lose the settings too.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

# A shorter value would be found by chance.
_MIN_SECRET_LENGTH, _MIN_SETTING_LENGTH = 6, 8
_SECRET_NAME = re.compile(
    r"secret|token(?!s|iz)|passw|passphrase|credential|cookie|authorization|bearer|keys?$"
    r"|(^|_)(key|pass|pwd|pat|auth|session|sig|signature)(_|$)"
)
_SETTING_NAME = re.compile(
    r"(^|_)((?<!session_)id|name|user|username|email|mode|type|method|model|region|version|host|dir|path|file|level"
    r"|accept|agent|language|encoding|project_key|space_key)$"
)
_URL = re.compile(r"[a-z][a-z0-9+.:-]*://", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"://([^/:@\s]*):([^/\s]*)@")
_ASSIGNMENT = re.compile(r"""(?<![\w-])([\w-]+)(?:=|["']?: |":)["']?((?:Bearer |Basic )?[^\s&;,"']+)""")
_SCHEME = re.compile(r"^(?:bearer|basic|token) +", re.IGNORECASE)
_WORD = re.compile(r"[\w-]{20,}", re.ASCII)
_UNBROKEN = re.compile(r"[A-Za-z0-9]{16,}")


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|\W+", "_", name).lower().strip("_")


def _is_path(value: str) -> bool:
    try:
        return value.startswith(("~/", "./", "../")) or (value[:1] == "/" and Path(*Path(value).parts[:2]).is_dir())
    except OSError:
        return False


def _random_words(text: str) -> Iterator[str]:
    """Yields the words that look like keys: each has a long run that mixes letters and digits."""
    for word in _WORD.findall(text):
        if any(not run.isalpha() and not run.isdigit() for run in _UNBROKEN.findall(word)):
            yield word


def _named(name: str, value: str, *, is_header: bool = False) -> Iterator[str]:
    """Yields the value if its name says that it is a secret, and each line of it, since a key may have several."""
    name = _snake_case(name)
    is_secret = (is_header or _SECRET_NAME.search(name)) and not _SETTING_NAME.search(name)
    if is_secret and not (_is_path(value) or _URL.match(value) or value.startswith("${")):
        yield _SCHEME.sub("", value.strip())
        yield from (line.strip() for line in value.splitlines() if len(line) >= 32 and not line.startswith("-----"))


def _inside(text: str) -> Iterator[str]:
    """Yields the passwords of URLs, and what is assigned to a secret's name, as in `?token=...` or `--key=...`."""
    for user, password in _URL_PASSWORD.findall(text):
        if password != user:  # As in postgres:postgres, which is also a word in every reply of that server.
            yield from (password, unquote(password))
    for name, value in _ASSIGNMENT.findall(text):
        yield from _named(name, value)
        yield from _named(name, unquote(value))


def _in_setting(name: str, value: str, *, is_header: bool = False) -> Iterator[str]:
    yield from _named(name, value, is_header=is_header)
    yield from _inside(value)
    if not (_is_path(value) or _SETTING_NAME.search(_snake_case(name))):
        yield from _random_words(value)


def _forms(value: str) -> set[str]:
    """The value as it is, inside JSON, and inside a URL."""
    return {
        value,
        json.dumps(value)[1:-1],
        json.dumps(value, ensure_ascii=False)[1:-1],
        quote(value, "", errors="replace"),
    }


def _replaced(text: str, origins: Mapping[str, str]) -> str:
    if not (present := sorted((value for value in origins if value in text), key=len, reverse=True)):
        return text
    # A value's newlines stay, so that the lines after it keep their numbers.
    pattern = "|".join(map(re.escape, present))
    return re.sub(pattern, lambda found: f"[{origins[found[0]]}]" + "\n" * found[0].count("\n"), text)


class Secrets:
    """Those of all the servers in a file, since one server may well be able to read another's."""

    def __init__(self) -> None:
        # Each maps a text to where it came from, which is safe to show.
        self._secrets: dict[str, str] = {}
        self._settings: dict[str, str] = {}

    def add(
        self, server: str, env: Iterable[tuple[str, str]], headers: Mapping[str, str], url: str, args: Sequence[str]
    ) -> None:
        for is_header, settings in ((False, env), (True, [*headers.items()]), (False, [("url", url)])):
            for name, value in settings:
                self._add_secrets(_in_setting(name, value, is_header=is_header), origin := f"{name} of {server}")
                if len(value) >= _MIN_SETTING_LENGTH:
                    self._settings |= dict.fromkeys(_forms(value), origin)
        for before, argument in pairwise(["", *args]):
            is_flags_value = re.fullmatch(r"--[\w-]+", before) and not argument.startswith("-")
            named = _named(before, argument) if is_flags_value else ()
            self._add_secrets([*named, *_inside(argument)], f"args of {server}")

    def _add_secrets(self, values: Iterable[str], origin: str) -> None:
        for value in values:
            if len(value) >= _MIN_SECRET_LENGTH:
                self._secrets |= dict.fromkeys(_forms(value), origin)

    def found_in(self, text: str) -> str | None:
        """Returns where a secret in the text came from, such as "GITHUB_TOKEN of github", or None if it has none."""
        return next((origin for secret, origin in self._secrets.items() if secret in text), None)

    def without_secrets(self, value: Any) -> Any:
        """Returns a text or other JSON value, with the origin of each secret in its place."""
        if isinstance(value, dict):
            return {self.without_secrets(key): self.without_secrets(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.without_secrets(item) for item in value]
        return _replaced(value, self._secrets) if isinstance(value, str) else value

    def without_settings(self, text: str) -> str:
        """For an error or a log: the text with neither secrets nor any other value of an environment or a header."""
        return _replaced(text, self._settings | self._secrets)
