"""Parses the text of one setting. Each parser raises a ValueError that says what the text should have been."""

import argparse
import re
from pathlib import Path

from sandpool.model.errors import RejectedError
from sandpool.model.languages import engine_named

_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30}


def whole_number(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", text):
        raise ValueError("a whole number")
    return int(text)


def byte_size(text: str) -> int:
    if not (found := re.fullmatch(r"([0-9]{1,18}) ?(?:([kmg])(?:ib)?)?", text.lower())):
        raise ValueError("a number of bytes, such as 4096, 64KiB or 2GiB")
    return int(found[1]) * _UNITS[found[2] or ""]


def size_argument(text: str) -> int:
    """The same as `byte_size`, with the error that argparse shows."""
    try:
        return byte_size(text)
    except ValueError as expected:
        raise argparse.ArgumentTypeError(f"{text!r} is not {expected}") from None


def switch(text: str) -> bool:
    if text.lower() not in ("1", "true", "yes", "on", "0", "false", "no", "off"):
        raise ValueError("true or false")
    return text.lower() in ("1", "true", "yes", "on")


def name_list(text: str) -> tuple[str, ...]:
    return tuple(text.replace(",", " ").split())


def folder_path(text: str) -> Path:
    if not text:
        raise ValueError("the path of a folder")
    try:
        return Path(text).expanduser()
    except RuntimeError:
        raise ValueError("a path without ~, since that user has no home folder") from None


def package_entry(text: str) -> tuple[str, str | Path]:
    """Parses LANGUAGE:NAME_OR_PATH. Only Python has names, and no file in the working folder changes what one means."""
    name, _, entry = text.partition(":")
    expected = "LANGUAGE:NAME_OR_PATH, such as python:pyyaml, js:node_modules/lodash or jq:lib"
    if not entry:
        raise ValueError(expected)
    try:
        language = engine_named(name).language
    except RejectedError:
        raise ValueError(expected) from None
    looks_like_a_path = "/" in entry or entry.startswith((".", "~")) or entry.endswith((".py", ".whl"))
    return language, entry if language == "python" and not looks_like_a_path else folder_path(entry)
